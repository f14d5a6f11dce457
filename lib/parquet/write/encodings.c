#include "lib/parquet/write/encodings.h"

#define INLINE static inline __attribute__((always_inline))

#define DELTA_BLOCK 128
#define DELTA_MINIBLOCK 32

/* ---- RLE and bit-packed runs, of items that are one or four bytes wide ---- */

typedef struct {
    const void *items;
    size_t item_size;
    unsigned bit_width;
} run_input;

INLINE uint32_t item_at(run_input in, size_t index) {
    return in.item_size == 1 ? ((const uint8_t *)in.items)[index]
                             : ((const uint32_t *)in.items)[index];
}

INLINE void put_bit_packed(rap_buffer *out, run_input in, size_t first, size_t end) {
    if (first == end) return;
    size_t groups = (end - first + 7) / 8;
    rap_buffer_put_varint(out, groups << 1 | 1);
    size_t size = groups * in.bit_width;
    uint8_t *at = rap_buffer_reserve(out, size + sizeof(uint64_t));
    uint8_t *stop = at + size;
    uint64_t held = 0;
    unsigned held_bits = 0;
    for (size_t i = first; i < end; i++) {
        held |= (uint64_t)item_at(in, i) << held_bits;
        held_bits += in.bit_width;
        if (held_bits < 32) continue;
        memcpy(at, &held, 4);
        at += 4;
        held >>= 32;
        held_bits -= 32;
    }
    for (; at < stop; held >>= 8) *at++ = (uint8_t)held;
    out->size += size;
}

/* Returns where the run that starts at `first` ends. */
INLINE size_t put_repeated(rap_buffer *out, run_input in, size_t first, size_t count) {
    uint32_t value = item_at(in, first);
    size_t end = first + 1;
    while (end < count && item_at(in, end) == value) end++;
    rap_buffer_put_varint(out, (end - first) << 1);
    rap_buffer_put(out, &value, (in.bit_width + 7) / 8);
    return end;
}

INLINE bool starts_run(run_input in, size_t first, size_t length) {
    const uint8_t *at = (const uint8_t *)in.items + first * in.item_size;
    return item_at(in, first) == item_at(in, first + 1) &&
           memcmp(at, at + in.item_size, (length - 1) * in.item_size) == 0;
}

INLINE void put_runs(rap_buffer *out, run_input in, size_t count, rap_runs_ending ending) {
    /* A shorter run costs more than it saves, since it also splits the bit-packed run around it. */
    size_t shortest_run = in.bit_width >= 4 ? 8 : 32 / RAP_MAX(in.bit_width, 1);
    size_t unwritten = 0;
    size_t at = 0;
    while (at + 8 <= count) {
        if (!starts_run(in, at, RAP_MIN(shortest_run, count - at))) {
            at += 8;
            continue;
        }
        put_bit_packed(out, in, unwritten, at);
        unwritten = at = put_repeated(out, in, at, count);
    }
    if (ending == RAP_RUNS_PADDED) at = count;
    put_bit_packed(out, in, unwritten, at);
    while (at < count) at = put_repeated(out, in, at, count);
}

void rap_encode_ids(rap_buffer *out, const uint32_t *ids, size_t count, unsigned bit_width,
                    rap_runs_ending ending) {
    put_runs(out, (run_input){ids, sizeof *ids, bit_width}, count, ending);
}

void rap_encode_levels(rap_buffer *out, const uint8_t *levels, size_t count, uint8_t max_level) {
    if (levels) {
        put_runs(out, (run_input){levels, 1, rap_bit_width(max_level)}, count, RAP_RUNS_PADDED);
    } else {
        rap_buffer_put_varint(out, count << 1);
        rap_buffer_put_u8(out, max_level);
    }
}

static void put_levels_with_length(rap_buffer *out, const uint8_t *levels, size_t count,
                                   uint8_t max_level) {
    if (max_level == 0) return;
    size_t start = out->size;
    rap_buffer_put_u32(out, 0);
    rap_encode_levels(out, levels, count, max_level);
    uint32_t length = (uint32_t)(out->size - start - sizeof length);
    memcpy(out->data + start, &length, sizeof length);
}

void rap_encode_page_levels(rap_buffer *out, const rap_parquet_leaf *leaf,
                            const rap_parquet_values *values) {
    put_levels_with_length(out, values->repetition, values->count, leaf->max_repetition);
    put_levels_with_length(out, values->definition, values->count, leaf->max_definition);
}

/* ---- Plain and byte-stream-split ---- */

static void put_plain(rap_buffer *out, const rap_parquet_leaf *leaf,
                      const rap_parquet_values *values) {
    size_t size = rap_parquet_values_plain_size(leaf, values);
    uint8_t *at = rap_buffer_extend(out, size);
    if (leaf->type == RAP_PARQUET_BOOLEAN) {
        memset(at, 0, size);
        for (size_t i = 0; i < values->value_count; i++) at[i / 8] |= values->fixed[i] << (i % 8);
    } else if (leaf->type == RAP_PARQUET_BYTE_ARRAY) {
        for (size_t i = 0; i < values->value_count; i++) {
            uint32_t length = (uint32_t)values->bytes[i].size;
            memcpy(at, &length, sizeof length);
            if (length) memcpy(at + sizeof length, values->bytes[i].data, length);
            at += sizeof length + length;
        }
    } else if (size) {
        memcpy(at, values->fixed, size);
    }
}

static void put_byte_streams(rap_buffer *out, size_t width, const rap_parquet_values *values) {
    uint8_t *at = rap_buffer_extend(out, values->value_count * width);
    for (size_t stream = 0; stream < width; stream++)
        for (size_t i = 0; i < values->value_count; i++) *at++ = values->fixed[i * width + stream];
}

/* ---- Deltas ---- */

static int64_t integer_at(const uint8_t *items, size_t width, size_t index) {
    return width == 4 ? (int32_t)rap_load_u32(items + index * 4)
                      : (int64_t)rap_load_u64(items + index * 8);
}

static void put_miniblock(rap_buffer *out, const uint64_t *excess, unsigned bit_width) {
    uint8_t *at = rap_buffer_extend(out, DELTA_MINIBLOCK * bit_width / 8);
    rap_uint128 held = 0;
    unsigned held_bits = 0;
    for (size_t i = 0; i < DELTA_MINIBLOCK; i++) {
        held |= (rap_uint128)excess[i] << held_bits;
        for (held_bits += bit_width; held_bits >= 32; held_bits -= 32, held >>= 32, at += 4) {
            uint32_t word = (uint32_t)held;
            memcpy(at, &word, sizeof word);
        }
    }
}

/* Deltas wrap at the integers' own width, so that no reader meets a miniblock wider than that. */
static void put_delta_block(rap_buffer *out, const uint8_t *items, size_t width, size_t first,
                            size_t count) {
    uint64_t excess[DELTA_BLOCK] = {0};
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < count; i++) {
        uint64_t delta = (uint64_t)integer_at(items, width, first + i) -
                         (uint64_t)integer_at(items, width, first + i - 1);
        excess[i] = width == 4 ? (uint64_t)(int32_t)delta : delta;
        least = RAP_MIN(least, (int64_t)excess[i]);
    }
    uint64_t all_bits[DELTA_BLOCK / DELTA_MINIBLOCK] = {0};
    for (size_t i = 0; i < count; i++) {
        excess[i] -= (uint64_t)least;
        all_bits[i / DELTA_MINIBLOCK] |= excess[i];
    }
    rap_buffer_put_zigzag(out, least);
    for (size_t i = 0; i < RAP_COUNT(all_bits); i++)
        rap_buffer_put_u8(out, (uint8_t)rap_bit_width(all_bits[i]));
    for (size_t i = 0; i * DELTA_MINIBLOCK < count; i++)
        put_miniblock(out, excess + i * DELTA_MINIBLOCK, rap_bit_width(all_bits[i]));
}

static void put_deltas(rap_buffer *out, const uint8_t *items, size_t width, size_t count) {
    rap_buffer_put_varint(out, DELTA_BLOCK);
    rap_buffer_put_varint(out, DELTA_BLOCK / DELTA_MINIBLOCK);
    rap_buffer_put_varint(out, count);
    rap_buffer_put_zigzag(out, count ? integer_at(items, width, 0) : 0);
    for (size_t first = 1; first < count; first += DELTA_BLOCK)
        put_delta_block(out, items, width, first, RAP_MIN(DELTA_BLOCK, count - first));
}

static void put_delta_strings(rap_buffer *out, const rap_parquet_leaf *leaf,
                              const rap_parquet_values *values) {
    RAP_ARENA(scratch);
    size_t count = values->value_count;
    uint32_t *shared = RAP_NEW(&scratch, uint32_t, count);
    uint32_t *own = RAP_NEW(&scratch, uint32_t, count);
    rap_bytes previous = {0};
    for (size_t i = 0; i < count; i++) {
        rap_bytes value = rap_parquet_value_at(leaf, values, i);
        size_t most = RAP_MIN(previous.size, value.size);
        while (shared[i] < most && previous.data[shared[i]] == value.data[shared[i]]) shared[i]++;
        own[i] = (uint32_t)value.size - shared[i];
        previous = value;
    }
    put_deltas(out, (const uint8_t *)shared, sizeof *shared, count);
    put_deltas(out, (const uint8_t *)own, sizeof *own, count);
    for (size_t i = 0; i < count; i++)
        rap_buffer_put_bytes(
            out, rap_bytes_slice(rap_parquet_value_at(leaf, values, i), shared[i], own[i]));
}

void rap_encode_values(rap_buffer *out, const rap_parquet_leaf *leaf,
                       const rap_parquet_values *values, rap_parquet_encoding encoding) {
    switch (encoding) {
    case RAP_PARQUET_DELTA_BINARY_PACKED:
        put_deltas(out, values->fixed, leaf->width, values->value_count);
        break;
    case RAP_PARQUET_DELTA_BYTE_ARRAY: put_delta_strings(out, leaf, values); break;
    case RAP_PARQUET_BYTE_STREAM_SPLIT: put_byte_streams(out, leaf->width, values); break;
    default: put_plain(out, leaf, values); break;
    }
}
