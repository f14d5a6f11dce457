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

static void put_scalar(rap_buffer *out, const rap_column *column, size_t row) {
    const rap_field *field = column->field;
    switch (field->kind) {
    case RAP_KIND_BOOL:
        put_varint(out, RAP__V1__VALUE__KIND_BOOLEAN, (uint64_t)column->int64s[row]);
        break;
    case RAP_KIND_INT: put_integer(out, column, row); break;
    case RAP_KIND_FLOAT:
        put_tag(out, RAP__V1__VALUE__KIND_REAL, FIXED64);
        rap_buffer_put(out, &column->doubles[row], sizeof(double));
        break;
    case RAP_KIND_DECIMAL: put_spelling(out, RAP__V1__VALUE__KIND_DECIMAL, column, row); break;
    case RAP_KIND_UUID: put_spelling(out, RAP__V1__VALUE__KIND_UUID, column, row); break;
    case RAP_KIND_DATE:
        put_tag(out, RAP__V1__VALUE__KIND_DATE, VARINT);
        rap_buffer_put_zigzag(out, column->int64s[row]);
        break;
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

static rap_status put_value(rap_buffer *out, const rap_column *column, size_t row);

static rap_status put_nested(rap_buffer *out, const rap_column *column, size_t row) {
    rap_kind kind = column->field->kind;
    if (kind == RAP_KIND_STRUCT)
        return rap_wire_put_row(out, RAP__V1__VALUE__KIND_ROW, column, row);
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

static rap_status put_value(rap_buffer *out, const rap_column *column, size_t row) {
    size_t start = open_field(out, ITEMS);
    if (rap_column_is_null(column, row)) return RAP_OK;
    if (rap_field_is_nested(column->field))
        RAP_TRY(put_nested(out, column, row));
    else
        put_scalar(out, column, row);
    close_field(out, start);
    return RAP_OK;
}

rap_status rap_wire_put_row(rap_buffer *out, uint32_t number, const rap_column *batch, size_t row) {
    size_t start = open_field(out, number);
    for (size_t i = 0; i < batch->field->child_count; i++)
        RAP_TRY(put_value(out, &batch->children[i], row));
    close_field(out, start);
    return RAP_OK;
}

rap_status rap_wire_put_rows(rap_buffer *out, uint32_t number, const rap_column *batch) {
    for (size_t row = 0; row < batch->length; row++)
        RAP_TRY(rap_wire_put_row(out, number, batch, row));
    return RAP_OK;
}

rap_status rap_wire_attach_rows(rap_arena *arena, ProtobufCMessage *message, uint32_t number,
                                const rap_column *batch) {
    if (!batch->length) return RAP_OK;
    RAP_BUFFER(rows);
    RAP_TRY(rap_wire_put_rows(&rows, number, batch));
    /* protobuf-c writes an unknown field's tag and then its bytes as they are, so the first tag
     * goes. */
    rap_reader reader = rap_reader_of(rap_buffer_release(&rows, arena));
    rap_reader_varint(&reader);
    message->n_unknown_fields = 1;
    message->unknown_fields = RAP_NEW(arena, ProtobufCMessageUnknownField, 1);
    *message->unknown_fields =
        (ProtobufCMessageUnknownField){number, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
                                       rap_reader_left(&reader), (uint8_t *)reader.at};
    return RAP_OK;
}
