#include "lib/parquet/decode/delta.h"

bool rap_parquet_delta_start(rap_parquet_delta *delta, rap_bytes bytes) {
    *delta = (rap_parquet_delta){.input = rap_parquet_input_of(bytes),
                                 .reader = rap_reader_of(bytes),
                                 .widths = rap_reader_of((rap_bytes){0})};
    uint64_t block_size = rap_reader_varint(&delta->reader);
    delta->miniblock_count = rap_reader_varint(&delta->reader);
    delta->left = rap_reader_varint(&delta->reader);
    delta->value = (uint64_t)rap_reader_zigzag(&delta->reader);
    delta->is_at_first = delta->left > 0;
    if (delta->reader.failed || block_size > UINT32_MAX || !delta->miniblock_count) return false;
    delta->miniblock_size = block_size / delta->miniblock_count;
    return delta->miniblock_size > 0 && delta->miniblock_size % 8 == 0 &&
           block_size % delta->miniblock_count == 0;
}

static bool start_miniblock(rap_parquet_delta *delta) {
    rap_reader *reader = &delta->reader;
    if (!rap_reader_left(&delta->widths)) {
        delta->least_delta = (uint64_t)rap_reader_zigzag(reader);
        delta->widths = rap_reader_of(rap_reader_take(reader, delta->miniblock_count));
    }
    delta->width = rap_reader_u8(&delta->widths);
    delta->miniblock_left = RAP_MIN(delta->miniblock_size, delta->left);
    delta->bit = (uint64_t)(reader->at - delta->input.data) * 8;
    /* The last miniblock may lack its padding. */
    size_t room = rap_reader_left(reader);
    rap_reader_take(reader, RAP_MIN(delta->miniblock_size / 8 * delta->width, room));
    return !reader->failed && delta->width <= 64 &&
           delta->miniblock_left * delta->width <= room * 8;
}

bool rap_parquet_delta_read(rap_parquet_delta *delta, size_t count, uint64_t *out) {
    if (count > delta->left) return false;
    if (count && delta->is_at_first) {
        *out++ = delta->value;
        delta->is_at_first = false;
        delta->left--;
        count--;
    }
    for (size_t step; count; count -= step, out += step) {
        if (!delta->miniblock_left && !start_miniblock(delta)) return false;
        step = RAP_MIN(count, delta->miniblock_left);
        const rap_parquet_input input = delta->input;
        uint64_t value = delta->value, bit = delta->bit, least = delta->least_delta;
        unsigned width = delta->width;
        for (size_t i = 0; i < step; i++, bit += width) {
            out[i] = value += least + rap_parquet_input_bits(&input, bit, width);
        }
        delta->value = value;
        delta->bit = bit;
        delta->miniblock_left -= step;
        delta->left -= step;
    }
    return true;
}

bool rap_parquet_delta_rest(const rap_parquet_delta *delta, rap_bytes *rest) {
    rap_parquet_delta ahead = *delta;
    for (ahead.left -= ahead.is_at_first; ahead.left; ahead.left -= ahead.miniblock_left) {
        if (!start_miniblock(&ahead)) return false;
    }
    *rest = rap_reader_rest(&ahead.reader);
    return true;
}
