#include "lib/parquet/write/values.h"

#include <math.h>

#define NANOSECONDS_PER_DAY ((int64_t)86400 * 1000000000)
#define JULIAN_DAY_OF_1970 2440588

static rap_status fail_range(const rap_parquet_leaf *leaf) {
    return rap_fail(RAP_OUT_OF_RANGE, "column %s has a value that Parquet's %s cannot hold",
                    leaf->name, rap_parquet_type_name(leaf->type));
}

/* Rounds to the nearest, and keeps a NaN's sign and payload. */
static uint16_t half_of_double(double value) {
    uint64_t bits = rap_load_u64(&value);
    uint16_t sign = (bits >> 48) & 0x8000;
    if (isnan(value)) return sign | 0x7e00 | ((bits >> 42) & 0x3ff);
    value = fabs(value);
    if (value >= 65520) return sign | 0x7c00;
    int exponent = value < 0x1p-14 ? -14 : ilogb(value);
    return sign | (((exponent + 14) << 10) + (int)rint(ldexp(value, 10 - exponent)));
}

static const void *narrow_doubles(const rap_parquet_leaf *leaf, const double *in, size_t count,
                                  rap_arena *arena) {
    if (leaf->type == RAP_PARQUET_DOUBLE) return in;
    if (leaf->type == RAP_PARQUET_FLOAT) {
        float *out = RAP_NEW_RAW(arena, float, count);
        for (size_t i = 0; i < count; i++) out[i] = (float)in[i];
        return out;
    }
    uint16_t *out = RAP_NEW_RAW(arena, uint16_t, count);
    for (size_t i = 0; i < count; i++) out[i] = half_of_double(in[i]);
    return out;
}

static const void *narrow_int64s(const rap_parquet_leaf *leaf, const int64_t *in, size_t count,
                                 rap_arena *arena) {
    if (leaf->type == RAP_PARQUET_INT64) return in;
    if (leaf->type == RAP_PARQUET_BOOLEAN) {
        uint8_t *out = RAP_NEW_RAW(arena, uint8_t, count);
        for (size_t i = 0; i < count; i++) out[i] = in[i] != 0;
        return out;
    }
    uint32_t *out = RAP_NEW_RAW(arena, uint32_t, count);
    for (size_t i = 0; i < count; i++) out[i] = (uint32_t)in[i];
    return out;
}

static bool fits_in_bytes(rap_int128 value, size_t size) {
    if (size >= sizeof value) return true;
    rap_int128 high = value >> (size * 8 - 1);
    return high == 0 || high == -1;
}

static void put_big_endian(rap_int128 value, uint8_t *into, size_t size) {
    for (size_t i = size; i > 0; i--, value >>= 8) into[i - 1] = (uint8_t)value;
}

static bool put_int96(rap_int128 nanoseconds, uint8_t *into) {
    rap_int128 day = nanoseconds / NANOSECONDS_PER_DAY + JULIAN_DAY_OF_1970;
    int64_t in_day = (int64_t)(nanoseconds % NANOSECONDS_PER_DAY);
    if (in_day < 0) {
        in_day += NANOSECONDS_PER_DAY;
        day--;
    }
    memcpy(into, &in_day, 8);
    memcpy(into + 8, &day, 4);
    return fits_in_bytes(day, 4);
}

static rap_status narrow_int128s(const rap_parquet_leaf *leaf, const rap_int128 *in, size_t count,
                                 rap_arena *arena, const uint8_t **out) {
    uint8_t *into = rap_arena_allocate(arena, rap_array_size(count, leaf->width));
    *out = into;
    for (size_t i = 0; i < count; i++, into += leaf->width) {
        if (leaf->type == RAP_PARQUET_INT96) {
            if (!put_int96(in[i], into)) return fail_range(leaf);
        } else if (!fits_in_bytes(in[i], leaf->width)) {
            return fail_range(leaf);
        } else if (leaf->type == RAP_PARQUET_FIXED_LEN_BYTE_ARRAY) {
            put_big_endian(in[i], into, leaf->width);
        } else {
            memcpy(into, &in[i], leaf->width);
        }
    }
    return RAP_OK;
}

static const rap_bytes *shortest_decimals(const rap_int128 *in, size_t count, rap_arena *arena) {
    rap_bytes *out = RAP_NEW_RAW(arena, rap_bytes, count);
    uint8_t *into = (uint8_t *)RAP_NEW_RAW(arena, rap_int128, count);
    for (size_t i = 0; i < count; i++) {
        size_t size = 1;
        while (!fits_in_bytes(in[i], size)) size++;
        put_big_endian(in[i], into, size);
        out[i] = rap_bytes_of(into, size);
        into += size;
    }
    return out;
}

/* A long decimal may come with fewer or more sign bytes than the leaf's width. */
static bool put_resized_decimal(rap_bytes value, uint8_t *into, size_t width) {
    uint8_t sign = value.size && value.data[0] >= 0x80 ? 0xff : 0;
    while (value.size > width && value.data[0] == sign && (value.data[1] ^ sign) < 0x80)
        value = rap_bytes_slice(value, 1, value.size - 1);
    if (value.size > width) return false;
    memset(into, sign, width - value.size);
    if (value.size) memcpy(into + width - value.size, value.data, value.size);
    return true;
}

static rap_status join_fixed_bytes(const rap_parquet_leaf *leaf, const rap_bytes *in, size_t count,
                                   rap_arena *arena, const uint8_t **out) {
    uint8_t *into = rap_arena_allocate(arena, rap_array_size(count, leaf->width));
    *out = into;
    for (size_t i = 0; i < count; i++, into += leaf->width) {
        if (in[i].size == leaf->width)
            memcpy(into, in[i].data, leaf->width);
        else if (leaf->field->kind != RAP_KIND_DECIMAL ||
                 !put_resized_decimal(in[i], into, leaf->width))
            return fail_range(leaf);
    }
    return RAP_OK;
}

rap_status rap_parquet_values_of_leaf(const rap_parquet_leaf *leaf,
                                      const rap_parquet_leaf_data *data, rap_arena *arena,
                                      rap_parquet_values *out) {
    size_t count = data->value_count;
    *out = (rap_parquet_values){data->count, data->repetition, data->definition, count,
                                .fixed = (const uint8_t *)""};
    if (count == 0) return RAP_OK;
    bool is_variable = leaf->type == RAP_PARQUET_BYTE_ARRAY;
    switch (rap_field_slot(leaf->field)) {
    case RAP_SLOT_INT64: out->fixed = narrow_int64s(leaf, data->values, count, arena); break;
    case RAP_SLOT_DOUBLE: out->fixed = narrow_doubles(leaf, data->values, count, arena); break;
    case RAP_SLOT_INT128:
        if (!is_variable) return narrow_int128s(leaf, data->values, count, arena, &out->fixed);
        out->bytes = shortest_decimals(data->values, count, arena);
        break;
    case RAP_SLOT_BYTES:
        if (!is_variable) return join_fixed_bytes(leaf, data->values, count, arena, &out->fixed);
        out->bytes = data->values;
        break;
    case RAP_SLOT_NONE:
        out->fixed = rap_arena_zeroed(arena, count, rap_parquet_value_stride(leaf));
        break;
    }
    return RAP_OK;
}

static size_t count_equal(const uint8_t *levels, size_t count, uint8_t level) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++) found += levels[i] == level;
    return found;
}

size_t rap_parquet_values_row_count(const rap_parquet_values *values) {
    return values->repetition ? count_equal(values->repetition, values->count, 0) : values->count;
}

static size_t entries_of_rows(const rap_parquet_values *values, size_t rows) {
    if (!values->repetition) return RAP_MIN(rows, values->count);
    size_t count = 0;
    for (; count < values->count; count++)
        if (values->repetition[count] == 0 && rows-- == 0) break;
    return count;
}

rap_parquet_values rap_parquet_values_take(const rap_parquet_leaf *leaf, rap_parquet_values *rest,
                                           size_t rows) {
    rap_parquet_values taken = *rest;
    taken.count = entries_of_rows(rest, rows);
    taken.value_count = rest->definition
                            ? count_equal(rest->definition, taken.count, leaf->max_definition)
                            : taken.count;
    rest->count -= taken.count;
    rest->value_count -= taken.value_count;
    if (rest->repetition) rest->repetition += taken.count;
    if (rest->definition) rest->definition += taken.count;
    if (taken.value_count) rest->fixed += taken.value_count * rap_parquet_value_stride(leaf);
    return taken;
}

size_t rap_parquet_values_plain_size(const rap_parquet_leaf *leaf,
                                     const rap_parquet_values *values) {
    if (leaf->type == RAP_PARQUET_BOOLEAN) return (values->value_count + 7) / 8;
    if (leaf->type != RAP_PARQUET_BYTE_ARRAY) return values->value_count * leaf->width;
    size_t size = values->value_count * sizeof(uint32_t);
    for (size_t i = 0; i < values->value_count; i++) size += values->bytes[i].size;
    return size;
}
