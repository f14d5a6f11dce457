/* rap.v1.Row on the wire, written straight from columns. protobuf-c would need a message in memory
 * for every value, and would walk each twice. */
#include "lib/rows/number.h"
#include "lib/rows/utf8.h"
#include "lib/rows/variant.h"
#include "lib/rows/wire.h"

enum { VARINT = 0, FIXED64 = 1, SIZED = 2 };
enum { ITEMS = 1 };              /* The one field of a Row or a List. */
enum { SECONDS = 1, NANOS = 2 }; /* The fields of a Timestamp. */

static inline void put_tag(rap_buffer *out, uint32_t number, unsigned type) {
    rap_buffer_put_varint(out, number << 3 | type);
}

/* Starts a field whose length is not known yet, and returns where its contents start. */
static inline size_t open_field(rap_buffer *out, uint32_t number) {
    put_tag(out, number, SIZED);
    rap_buffer_put_u8(out, 0);
    return out->size;
}

static inline void close_field(rap_buffer *out, size_t start) {
    size_t length = out->size - start, more = 0;
    for (size_t rest = length >> 7; rest; rest >>= 7) more++;
    if (more) {
        rap_buffer_extend(out, more);
        memmove(out->data + start + more, out->data + start, length);
    }
    uint8_t *at = out->data + start - 1;
    for (; length >= 0x80; length >>= 7) *at++ = (uint8_t)(length | 0x80);
    *at = (uint8_t)length;
}

static inline void put_varint(rap_buffer *out, uint32_t number, uint64_t value) {
    put_tag(out, number, VARINT);
    rap_buffer_put_varint(out, value);
}

static void put_spelling(rap_buffer *out, uint32_t number, const rap_column *column, size_t row) {
    size_t start = open_field(out, number);
    rap_value_format(out, column->field, rap_column_value(column, row));
    close_field(out, start);
}

static inline rap_int128 integer_at(const rap_column *column, size_t row) {
    if (column->field->bits == 128) return column->int128s[row];
    return column->field->is_unsigned ? (rap_int128)(uint64_t)column->int64s[row]
                                      : column->int64s[row];
}

static void put_integer(rap_buffer *out, const rap_column *column, size_t row) {
    rap_int128 number = integer_at(column, row);
    if (number == (int64_t)number) {
        put_tag(out, RAP__V1__VALUE__KIND_INTEGER, VARINT);
        rap_buffer_put_zigzag(out, (int64_t)number);
    } else if (number == (uint64_t)number) {
        put_varint(out, RAP__V1__VALUE__KIND_UNSIGNED_INTEGER, (uint64_t)number);
    } else {
        put_spelling(out, RAP__V1__VALUE__KIND_DECIMAL, column, row);
    }
}

static void put_timestamp(rap_buffer *out, const rap_column *column, size_t row) {
    rap_int128 ticks = integer_at(column, row);
    int64_t per_second = rap_unit_per_second(column->field->unit);
    uint64_t seconds = (uint64_t)rap_floor_divide(ticks, per_second);
    uint64_t fraction = (uint64_t)ticks - seconds * (uint64_t)per_second;
    size_t start = open_field(out, RAP__V1__VALUE__KIND_TIMESTAMP);
    put_varint(out, SECONDS, seconds);
    if (fraction) put_varint(out, NANOS, fraction * (uint64_t)(1000000000 / per_second));
    close_field(out, start);
}

/* Those that write_short leaves. */
static void put_scalar(rap_buffer *out, const rap_column *column, size_t row) {
    const rap_field *field = column->field;
    switch (field->kind) {
    case RAP_KIND_INT: put_integer(out, column, row); break;
    case RAP_KIND_DECIMAL: put_spelling(out, RAP__V1__VALUE__KIND_DECIMAL, column, row); break;
    case RAP_KIND_UUID: put_spelling(out, RAP__V1__VALUE__KIND_UUID, column, row); break;
    case RAP_KIND_TIME:
        put_varint(out, RAP__V1__VALUE__KIND_TIME,
                   (uint64_t)column->int64s[row] *
                       (uint64_t)(1000000000 / rap_unit_per_second(field->unit)));
        break;
    case RAP_KIND_TIMESTAMP: put_timestamp(out, column, row); break;
    default: {
        bool is_text = field->kind == RAP_KIND_TEXT && rap_is_utf8(column->bytes[row]);
        put_tag(out, is_text ? RAP__V1__VALUE__KIND_TEXT : RAP__V1__VALUE__KIND_BINARY, SIZED);
        rap_buffer_put_sized(out, column->bytes[row]);
    }
    }
}

/* ---- Short values, which nearly all are: every length in them takes one byte ---- */

enum { SHORT_VALUE = 127, SHORT_TEXT = SHORT_VALUE - 2, SHORT_FIELD = SHORT_VALUE + 2 };

#define TAG(kind, type) (uint8_t)(RAP__V1__VALUE__KIND_##kind << 3 | (type))

static inline uint8_t *write_varint(uint8_t *at, uint8_t tag, uint64_t value) {
    *at++ = tag;
    for (; value >= 0x80; value >>= 7) *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

static inline uint64_t zigzag(int64_t value) {
    return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}

/* Inlined for each unit, so that the divisions are by constants. */
static inline uint8_t *write_timestamp(uint8_t *at, int64_t ticks, int64_t per_second) {
    int64_t fraction = ticks % per_second, seconds = ticks / per_second - (fraction < 0);
    if (fraction < 0) fraction += per_second;
    uint8_t *end = write_varint(at + 2, SECONDS << 3, (uint64_t)seconds);
    if (fraction)
        end = write_varint(end, NANOS << 3, (uint64_t)(fraction * (1000000000 / per_second)));
    at[0] = TAG(TIMESTAMP, SIZED);
    at[1] = (uint8_t)(end - at - 2);
    return end;
}

/* Writes a Value's contents and returns their end, or returns NULL if it is not a short one. */
static inline uint8_t *write_short(uint8_t *at, const rap_column *column, size_t row) {
    const rap_field *field = column->field;
    if (column->nulls && column->nulls[row]) return at;
    switch (field->kind) {
    case RAP_KIND_TEXT: {
        rap_bytes text = column->bytes[row];
        if (text.size > SHORT_TEXT) return NULL;
        at[0] = rap_copy_ascii(at + 2, text) || rap_is_utf8(text) ? TAG(TEXT, SIZED)
                                                                  : TAG(BINARY, SIZED);
        at[1] = (uint8_t)text.size;
        return at + 2 + text.size;
    }
    case RAP_KIND_INT:
        if (field->bits == 128 || (field->is_unsigned && column->int64s[row] < 0)) return NULL;
        return write_varint(at, TAG(INTEGER, VARINT), zigzag(column->int64s[row]));
    case RAP_KIND_TIMESTAMP:
        if (field->bits == 128) return NULL;
        if (field->unit == RAP_UNIT_MILLIS) return write_timestamp(at, column->int64s[row], 1000);
        if (field->unit == RAP_UNIT_MICROS)
            return write_timestamp(at, column->int64s[row], 1000000);
        return write_timestamp(at, column->int64s[row], 1000000000);
    case RAP_KIND_BOOL:
        return write_varint(at, TAG(BOOLEAN, VARINT), (uint64_t)column->int64s[row]);
    case RAP_KIND_DATE: return write_varint(at, TAG(DATE, VARINT), zigzag(column->int64s[row]));
    case RAP_KIND_FLOAT:
        *at = TAG(REAL, FIXED64);
        return mempcpy(at + 1, &column->doubles[row], sizeof(double));
    default: return NULL;
    }
}

/* ---- Values and rows ---- */

static rap_status put_long_value(rap_buffer *out, const rap_column *column, size_t row);
static rap_status put_row(rap_buffer *out, uint32_t number, const rap_column *batch, size_t row);

static inline __attribute__((always_inline)) rap_status
put_value(rap_buffer *out, const rap_column *column, size_t row) {
    uint8_t *start = rap_buffer_reserve(out, SHORT_FIELD);
    size_t size = out->size;
    uint8_t *end = write_short(start + 2, column, row);
    if (!end) return put_long_value(out, column, row);
    start[0] = ITEMS << 3 | SIZED;
    start[1] = (uint8_t)(end - start - 2);
    out->size = size + (size_t)(end - start);
    return RAP_OK;
}

static rap_status put_nested(rap_buffer *out, const rap_column *column, size_t row) {
    rap_kind kind = column->field->kind;
    if (kind == RAP_KIND_STRUCT) return put_row(out, RAP__V1__VALUE__KIND_ROW, column, row);
    size_t start;
    if (kind == RAP_KIND_VARIANT) {
        start = open_field(out, RAP__V1__VALUE__KIND_JSON);
        RAP_TRY(rap_status_prefix(rap_variant_put_json(out, column->children[0].bytes[row],
                                                       column->children[1].bytes[row]),
                                  "column `%s`", column->field->name));
    } else {
        start = open_field(out, kind == RAP_KIND_MAP ? RAP__V1__VALUE__KIND_MAP
                                                     : RAP__V1__VALUE__KIND_LIST);
        for (size_t item = column->offsets[row]; item < column->offsets[row + 1]; item++)
            RAP_TRY(put_value(out, column->children, item));
    }
    close_field(out, start);
    return RAP_OK;
}

static rap_status put_long_value(rap_buffer *out, const rap_column *column, size_t row) {
    size_t start = open_field(out, ITEMS);
    if (rap_column_is_null(column, row)) return RAP_OK;
    if (rap_field_is_nested(column->field))
        RAP_TRY(put_nested(out, column, row));
    else
        put_scalar(out, column, row);
    close_field(out, start);
    return RAP_OK;
}

static rap_status put_row(rap_buffer *out, uint32_t number, const rap_column *batch, size_t row) {
    size_t start = open_field(out, number);
    const rap_column *end = batch->children + batch->field->child_count;
    for (const rap_column *column = batch->children; column < end; column++)
        RAP_TRY(put_value(out, column, row));
    close_field(out, start);
    return RAP_OK;
}

rap_status rap_wire_put_rows(rap_buffer *out, uint32_t number, const rap_column *batch) {
    for (size_t row = 0; row < batch->length; row++) RAP_TRY(put_row(out, number, batch, row));
    return RAP_OK;
}
