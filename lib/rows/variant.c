/* The encoding, from the Parquet format's VariantEncoding.md:
 *
 *   metadata = header:u8  count  offset*(count + 1)  names     header: version 1, offset width
 *   value    = header:u8  body                                 header: 2 bits of type, 6 of detail
 *   object   = count  name index*count  offset*(count + 1)  values
 *   array    = count  offset*(count + 1)  values
 */
#include "lib/rows/variant.h"

#include "lib/base/reader.h"
#include "lib/rows/json.h"
#include "lib/rows/value.h"

enum { PRIMITIVE, SHORT_STRING, OBJECT, ARRAY };
enum { NULL_ID, TRUE_ID, FALSE_ID };

typedef struct {
    rap_field type;
    uint8_t size; /* Of the value, after a decimal's scale. 0 if a length comes first. */
} primitive;

static const primitive primitives[] = {
    [3] = {{.kind = RAP_KIND_INT}, 1},
    [4] = {{.kind = RAP_KIND_INT}, 2},
    [5] = {{.kind = RAP_KIND_INT}, 4},
    [6] = {{.kind = RAP_KIND_INT}, 8},
    [7] = {{.kind = RAP_KIND_FLOAT, .bits = 64}, 8},
    [8] = {{.kind = RAP_KIND_DECIMAL}, 4},
    [9] = {{.kind = RAP_KIND_DECIMAL}, 8},
    [10] = {{.kind = RAP_KIND_DECIMAL}, 16},
    [11] = {{.kind = RAP_KIND_DATE}, 4},
    [12] = {{.kind = RAP_KIND_TIMESTAMP, .unit = RAP_UNIT_MICROS, .is_utc = true}, 8},
    [13] = {{.kind = RAP_KIND_TIMESTAMP, .unit = RAP_UNIT_MICROS}, 8},
    [14] = {{.kind = RAP_KIND_FLOAT, .bits = 32}, 4},
    [15] = {{.kind = RAP_KIND_BINARY}, 0},
    [16] = {{.kind = RAP_KIND_TEXT}, 0},
    [17] = {{.kind = RAP_KIND_TIME, .unit = RAP_UNIT_MICROS}, 8},
    [18] = {{.kind = RAP_KIND_TIMESTAMP, .unit = RAP_UNIT_NANOS, .is_utc = true}, 8},
    [19] = {{.kind = RAP_KIND_TIMESTAMP, .unit = RAP_UNIT_NANOS}, 8},
    [20] = {{.kind = RAP_KIND_UUID}, 16},
};

/* An array of unsigned integers of 1 to 4 bytes. */
typedef struct {
    rap_bytes bytes;
    unsigned width;
} numbers;

typedef struct {
    rap_buffer *out;
    numbers name_offsets;
    size_t name_count;
    rap_bytes names;
    size_t unread; /* Offsets that overlap could make the output exponential; this stops them. */
} decoder;

static numbers read_numbers(rap_reader *reader, uint64_t count, unsigned width) {
    return (numbers){rap_reader_take(reader, count * width), width};
}

static uint32_t number_at(numbers list, size_t index) {
    uint32_t number = 0;
    if (list.bytes.size) memcpy(&number, list.bytes.data + index * list.width, list.width);
    return number;
}

static bool spend(decoder *self, size_t size) {
    if (size > self->unread) return false;
    self->unread -= size;
    return true;
}

static rap_value value_of(const rap_field *type, rap_bytes bytes) {
    rap_value value = {.bytes = bytes};
    if (rap_field_slot(type) == RAP_SLOT_BYTES) return value;
    value.int128 = bytes.data[bytes.size - 1] & 0x80 ? -1 : 0;
    memcpy(&value.int128, bytes.data, bytes.size);
    if (type->kind == RAP_KIND_FLOAT && type->bits == 32) {
        float single;
        memcpy(&single, bytes.data, sizeof single);
        value.real = single;
    }
    return value;
}

static bool put_primitive(decoder *self, unsigned id, rap_reader *reader) {
    if (id <= FALSE_ID) {
        rap_buffer_put_text(self->out, id == NULL_ID ? "null" : id == TRUE_ID ? "true" : "false");
        return true;
    }
    if (id >= RAP_COUNT(primitives)) return false;
    rap_field type = primitives[id].type;
    if (type.kind == RAP_KIND_DECIMAL) type.scale = rap_reader_u8(reader);
    rap_bytes bytes =
        rap_reader_take(reader, primitives[id].size ? primitives[id].size : rap_reader_u32(reader));
    if (reader->failed || !spend(self, bytes.size)) return false;
    if (type.kind == RAP_KIND_DECIMAL)
        rap_value_format(self->out, &type, value_of(&type, bytes));
    else
        rap_json_put_scalar(self->out, &type, value_of(&type, bytes));
    return true;
}

static bool put_name(decoder *self, uint32_t index) {
    if (index >= self->name_count) return false;
    uint32_t start = number_at(self->name_offsets, index),
             end = number_at(self->name_offsets, index + 1);
    if (start > end || end > self->names.size) return false;
    rap_json_put_string(self->out, rap_bytes_slice(self->names, start, end - start));
    rap_buffer_put_u8(self->out, ':');
    return true;
}

static bool put_value(decoder *self, rap_bytes bytes, unsigned depth);

static bool put_container(decoder *self, bool is_object, unsigned detail, rap_reader *reader,
                          unsigned depth) {
    bool is_large = detail >> (is_object ? 4 : 2) & 1;
    uint64_t count = is_large ? rap_reader_u32(reader) : rap_reader_u8(reader);
    numbers names = read_numbers(reader, is_object ? count : 0, (detail >> 2 & 3) + 1);
    numbers offsets = read_numbers(reader, count + 1, (detail & 3) + 1);
    if (reader->failed) return false;
    rap_bytes values = rap_reader_take(reader, number_at(offsets, count));
    rap_buffer_put_u8(self->out, is_object ? '{' : '[');
    for (size_t i = 0; i < count; i++) {
        if (i) rap_buffer_put_u8(self->out, ',');
        uint32_t start = number_at(offsets, i);
        if (start > values.size || (is_object && !put_name(self, number_at(names, i))))
            return false;
        if (!put_value(self, rap_bytes_slice(values, start, values.size - start), depth + 1))
            return false;
    }
    rap_buffer_put_u8(self->out, is_object ? '}' : ']');
    return !reader->failed;
}

static bool put_value(decoder *self, rap_bytes bytes, unsigned depth) {
    rap_reader reader = rap_reader_of(bytes);
    unsigned header = rap_reader_u8(&reader), detail = header >> 2;
    if (reader.failed || depth > RAP_VARIANT_MAX_DEPTH || !spend(self, 1)) return false;
    switch (header & 3) {
    case PRIMITIVE: return put_primitive(self, detail, &reader);
    case SHORT_STRING:
        rap_json_put_string(self->out, rap_reader_take(&reader, detail));
        return !reader.failed && spend(self, detail);
    default: return put_container(self, (header & 3) == OBJECT, detail, &reader, depth);
    }
}

rap_status rap_variant_put_json(rap_buffer *out, rap_bytes metadata, rap_bytes value) {
    rap_reader reader = rap_reader_of(metadata);
    unsigned header = rap_reader_u8(&reader), width = (header >> 6) + 1;
    decoder self = {.out = out, .unread = value.size};
    self.name_count = number_at(read_numbers(&reader, 1, width), 0);
    if (self.name_count) self.name_offsets = read_numbers(&reader, self.name_count + 1, width);
    self.names = rap_reader_rest(&reader);
    if (!reader.failed && (header & 15) == 1 && put_value(&self, value, 0)) return RAP_OK;
    return rap_fail(
        RAP_DATA_LOSS,
        "a Variant value is corrupt, of an unknown version, or nested more than %d deep",
        RAP_VARIANT_MAX_DEPTH);
}
