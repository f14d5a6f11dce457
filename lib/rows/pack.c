/* The packed form. Its holder carries the format version.
 *
 *   packed = length:varint column
 *   column = nothing, for the null type
 *          | has_nulls:u8 [a bit for each row, set if it is null] body
 *   body   = boolean           a bit for each row
 *          | other scalar      a scalar for each row that is not null
 *          | list, map         an item count:varint for each row, then the items' column
 *          | struct, variant   a column for each child
 *   scalar = zigzag difference from the last integer | float32 or float64 | sized bytes
 *   value  = is_null:u8 [scalar]
 *
 * Every row that is allocated for takes at least a bit, which bounds what bad bytes can cost. */
#include "lib/rows/pack.h"

#include "lib/base/vector.h"
#include "lib/rows/number.h"
#include "lib/rows/value.h"

/* Either the listed rows or, with no list, those from `first`. */
typedef struct {
    const uint32_t *list;
    size_t first;
    size_t count;
} selection;

static inline size_t row_at(selection rows, size_t i) {
    return rows.list ? rows.list[i] : rows.first + i;
}

static inline void put_scalar(rap_buffer *out, const rap_field *field, rap_slot slot,
                              rap_value value, rap_uint128 *last) {
    switch (slot) {
    case RAP_SLOT_INT64:
        rap_buffer_put_zigzag(out, (int64_t)((uint64_t)value.int64 - (uint64_t)*last));
        *last = (uint64_t)value.int64;
        break;
    case RAP_SLOT_INT128:
        rap_int128_pack(out, (rap_int128)((rap_uint128)value.int128 - *last));
        *last = (rap_uint128)value.int128;
        break;
    case RAP_SLOT_DOUBLE:
        if (field->bits == 64)
            rap_buffer_put(out, &value.real, sizeof value.real);
        else
            rap_buffer_put(out, &(float){(float)value.real}, sizeof(float));
        break;
    case RAP_SLOT_BYTES: rap_buffer_put_sized(out, value.bytes); break;
    case RAP_SLOT_NONE: break;
    }
}

static inline double read_float(rap_reader *reader, uint32_t bits) {
    if (bits == 64)
        return (union {
                   uint64_t bits;
                   double real;
               }){rap_reader_u64(reader)}
            .real;
    return (union {
               uint32_t bits;
               float real;
           }){rap_reader_u32(reader)}
        .real;
}

static inline rap_bytes read_bytes(rap_reader *reader, const rap_field *field) {
    rap_bytes bytes = rap_reader_sized(reader);
    if (field->kind == RAP_KIND_UUID && bytes.size != 16) rap_reader_fail(reader);
    return bytes;
}

static uint8_t *put_zero_bits(rap_buffer *out, size_t count) {
    return memset(rap_buffer_extend(out, (count + 7) / 8), 0, (count + 7) / 8);
}

static void put_nulls(rap_buffer *out, const rap_column *column, selection rows) {
    bool has_nulls = false;
    for (size_t i = 0; column->nulls && !has_nulls && i < rows.count; i++)
        has_nulls = column->nulls[row_at(rows, i)];
    rap_buffer_put_u8(out, has_nulls);
    if (!has_nulls) return;
    uint8_t *bits = put_zero_bits(out, rows.count);
    for (size_t i = 0; i < rows.count; i++)
        bits[i / 8] |= (uint8_t)(column->nulls[row_at(rows, i)] << i % 8);
}

static void put_scalars(rap_buffer *out, const rap_column *column, selection rows) {
    const rap_field *field = column->field;
    if (field->kind == RAP_KIND_BOOL) {
        uint8_t *bits = put_zero_bits(out, rows.count);
        for (size_t i = 0; i < rows.count; i++)
            bits[i / 8] |= (uint8_t)((column->int64s[row_at(rows, i)] & 1) << i % 8);
        return;
    }
    rap_slot slot = rap_field_slot(field);
    bool is_narrow = rap_slot_size(slot) == sizeof(int64_t);
    rap_uint128 last = 0;
    for (size_t i = 0; i < rows.count; i++) {
        size_t row = row_at(rows, i);
        if (column->nulls && column->nulls[row]) continue;
        rap_value value = {.int128 = 0};
        if (is_narrow)
            memcpy(&value.int64, &column->int64s[row], sizeof value.int64);
        else
            memcpy(&value.bytes, &column->bytes[row], sizeof value.bytes);
        put_scalar(out, field, slot, value, &last);
    }
}

static void put_column(rap_buffer *out, const rap_column *column, selection rows);

static void put_items(rap_buffer *out, const rap_column *column, selection rows) {
    RAP_VECTOR(uint32_t) list = {0};
    selection items = {.first = rows.count ? column->offsets[row_at(rows, 0)] : 0};
    for (size_t i = 0; i < rows.count; i++) {
        const uint32_t *range = &column->offsets[row_at(rows, i)];
        rap_buffer_put_varint(out, range[1] - range[0]);
        items.count += range[1] - range[0];
        for (uint32_t item = range[0]; rows.list && item < range[1]; item++)
            *RAP_PUSH(NULL, &list) = item;
    }
    items.list = list.items;
    put_column(out, column->children, items);
    free(list.items);
}

static void put_column(rap_buffer *out, const rap_column *column, selection rows) {
    const rap_field *field = column->field;
    if (field->kind == RAP_KIND_NULL) return;
    put_nulls(out, column, rows);
    if (!rap_field_is_nested(field))
        put_scalars(out, column, rows);
    else if (field->kind == RAP_KIND_LIST || field->kind == RAP_KIND_MAP)
        put_items(out, column, rows);
    else
        for (size_t i = 0; i < field->child_count; i++) put_column(out, &column->children[i], rows);
}

void rap_column_pack(rap_buffer *out, const rap_column *column) {
    rap_column_pack_range(out, column, 0, column->length);
}

void rap_column_pack_range(rap_buffer *out, const rap_column *column, size_t first, size_t count) {
    rap_buffer_put_varint(out, count);
    put_column(out, column, (selection){.first = first, .count = count});
}

void rap_column_pack_rows(rap_buffer *out, const rap_column *column, const uint32_t *rows,
                          size_t count) {
    rap_buffer_put_varint(out, count);
    put_column(out, column, (selection){.list = rows, .count = count});
}

static bool read_nulls(rap_arena *arena, rap_reader *reader, rap_column *column) {
    if (!rap_reader_u8(reader)) return !reader->failed;
    rap_bytes bits = rap_reader_take(reader, (column->length + 7) / 8);
    if (reader->failed) return false;
    column->nulls = RAP_NEW_RAW(arena, uint8_t, column->length);
    for (size_t i = 0; i < column->length; i++) column->nulls[i] = bits.data[i / 8] >> i % 8 & 1;
    return true;
}

static bool read_booleans(rap_arena *arena, rap_reader *reader, rap_column *column) {
    rap_bytes bits = rap_reader_take(reader, (column->length + 7) / 8);
    if (reader->failed) return false;
    column->int64s = RAP_NEW_RAW(arena, int64_t, column->length);
    for (size_t i = 0; i < column->length; i++) column->int64s[i] = bits.data[i / 8] >> i % 8 & 1;
    return true;
}

static bool read_scalars(rap_arena *arena, rap_reader *reader, rap_column *column) {
    const rap_field *field = column->field;
    const uint8_t *nulls = column->nulls;
    size_t length = column->length;
    if (!nulls && length > rap_reader_left(reader)) return false;
    rap_slot slot = rap_field_slot(field);
    column->values = rap_arena_zeroed(arena, length, rap_slot_size(slot));
    rap_reader input = *reader;
    rap_uint128 last = 0;
    for (size_t i = 0; i < length; i++) {
        if (nulls && nulls[i]) continue;
        switch (slot) {
        case RAP_SLOT_INT64:
            column->int64s[i] = (int64_t)(last += (uint64_t)rap_reader_zigzag(&input));
            break;
        case RAP_SLOT_INT128:
            column->int128s[i] = (rap_int128)(last += (rap_uint128)rap_int128_unpack(&input));
            break;
        case RAP_SLOT_DOUBLE: column->doubles[i] = read_float(&input, field->bits); break;
        default: column->bytes[i] = read_bytes(&input, field);
        }
    }
    *reader = input;
    return !reader->failed;
}

static bool read_offsets(rap_arena *arena, rap_reader *reader, rap_column *column) {
    if (column->length > rap_reader_left(reader)) return false;
    uint32_t *offsets = column->offsets = RAP_NEW_RAW(arena, uint32_t, column->length + 1);
    offsets[0] = 0;
    for (size_t i = 0; i < column->length; i++)
        if (__builtin_add_overflow(offsets[i], rap_reader_varint(reader), &offsets[i + 1]))
            return false;
    return !reader->failed;
}

static bool read_column(rap_arena *arena, const rap_field *field, size_t length, rap_reader *reader,
                        rap_column *out) {
    *out = (rap_column){.field = field, .length = length};
    if (field->kind == RAP_KIND_NULL) return true;
    if (!read_nulls(arena, reader, out)) return false;
    if (field->kind == RAP_KIND_BOOL) return read_booleans(arena, reader, out);
    if (!rap_field_is_nested(field)) return read_scalars(arena, reader, out);
    if (field->kind == RAP_KIND_LIST || field->kind == RAP_KIND_MAP) {
        if (!read_offsets(arena, reader, out)) return false;
        length = out->offsets[length];
    }
    out->children = RAP_NEW_RAW(arena, rap_column, field->child_count);
    for (size_t i = 0; i < field->child_count; i++)
        if (!read_column(arena, &field->children[i], length, reader, &out->children[i]))
            return false;
    return true;
}

rap_status rap_column_unpack(rap_arena *arena, const rap_field *field, rap_reader *reader,
                             rap_column *out) {
    uint64_t length = rap_reader_varint(reader);
    if (!reader->failed && length <= UINT32_MAX && read_column(arena, field, length, reader, out))
        return RAP_OK;
    rap_reader_fail(reader);
    return rap_fail(RAP_DATA_LOSS, "packed values are corrupt");
}

void rap_value_pack(rap_buffer *out, const rap_field *field, rap_value value) {
    rap_buffer_put_u8(out, value.is_null);
    if (!value.is_null) put_scalar(out, field, rap_field_slot(field), value, &(rap_uint128){0});
}

rap_value rap_value_unpack(const rap_field *field, rap_reader *reader) {
    if (rap_reader_u8(reader)) return RAP_NULL_VALUE;
    rap_value value = {.int128 = 0};
    switch (rap_field_slot(field)) {
    case RAP_SLOT_INT64: value.int64 = rap_reader_zigzag(reader); break;
    case RAP_SLOT_INT128: value.int128 = rap_int128_unpack(reader); break;
    case RAP_SLOT_DOUBLE: value.real = read_float(reader, field->bits); break;
    case RAP_SLOT_BYTES: value.bytes = read_bytes(reader, field); break;
    case RAP_SLOT_NONE: return RAP_NULL_VALUE;
    }
    return value;
}
