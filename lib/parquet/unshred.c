/* The parts of the Variant encoding that are read or written here:
 *
 *     metadata  = header, count, offset * (count + 1), names
 *     object    = header, count, name id * count, offset * (count + 1), values   in order of name
 *     array     = header, count, offset * (count + 1), values
 *     primitive = header, little-endian value
 *
 * A value's header has its basic type in the low two bits. Headers also give the numbers' widths.
 */
#include "lib/parquet/unshred.h"

#include "lib/base/buffer.h"
#include "lib/base/reader.h"
#include "lib/base/vector.h"

enum { BASIC_PRIMITIVE, BASIC_SHORT_STRING, BASIC_OBJECT, BASIC_ARRAY };

typedef enum {
    TYPE_NULL,
    TYPE_TRUE,
    TYPE_FALSE,
    TYPE_INT8,
    TYPE_INT16,
    TYPE_INT32,
    TYPE_INT64,
    TYPE_DOUBLE,
    TYPE_DECIMAL4,
    TYPE_DECIMAL8,
    TYPE_DECIMAL16,
    TYPE_DATE,
    TYPE_TIMESTAMP,
    TYPE_LOCAL_TIMESTAMP,
    TYPE_FLOAT,
    TYPE_BINARY,
    TYPE_STRING,
    TYPE_TIME,
    TYPE_TIMESTAMP_NANOS,
    TYPE_LOCAL_TIMESTAMP_NANOS,
    TYPE_UUID,
} primitive_type;

/* A name of the metadata, or a member of an object or array with the offset of its value. */
typedef struct {
    rap_bytes name;
    uint32_t id;
    size_t offset;
} member;

typedef RAP_VECTOR(member) member_list;

typedef struct {
    rap_buffer out;
    rap_bytes metadata;
    rap_bytes indexed; /* The metadata that the next two describe. */
    member_list names_by_id;
    member_list names_in_order;
    member_list members; /* A stack: those of the containers that are being written. */
} unshredder;

static void free_unshredder(unshredder *self) {
    rap_buffer_free(&self->out);
    free(self->names_by_id.items);
    free(self->names_in_order.items);
    free(self->members.items);
}

static rap_status fail_invalid(const char *why) {
    return rap_fail(RAP_DATA_LOSS, "a Variant is invalid: %s", why);
}

static uint32_t read_number(rap_reader *reader, size_t width) {
    rap_bytes bytes = rap_reader_take(reader, width);
    uint32_t number = 0;
    memcpy(&number, bytes.data, bytes.size);
    return number;
}

static int by_name(const void *a, const void *b) {
    return rap_bytes_compare(((const member *)a)->name, ((const member *)b)->name);
}

/* Neighbouring rows mostly have the same metadata, so its index is kept. */
static rap_status index_names(unshredder *self) {
    if (self->indexed.size && rap_bytes_equal(self->indexed, self->metadata)) return RAP_OK;
    self->names_by_id.count = self->names_in_order.count = 0;
    rap_reader reader = rap_reader_of(self->metadata);
    size_t width = (rap_reader_u8(&reader) >> 6) + 1u, count = read_number(&reader, width);
    rap_reader offsets = rap_reader_of(rap_reader_take(&reader, count ? (count + 1) * width : 0));
    if (reader.failed) return fail_invalid("its metadata is cut short");
    rap_bytes names = rap_reader_rest(&reader);
    for (uint32_t id = 0, start = read_number(&offsets, width), end; id < count;
         id++, start = end) {
        end = read_number(&offsets, width);
        if (start > end || end > names.size) return fail_invalid("its metadata is corrupt");
        member name = {.name = rap_bytes_slice(names, start, end - start), .id = id};
        *RAP_PUSH(NULL, &self->names_by_id) = name;
        *RAP_PUSH(NULL, &self->names_in_order) = name;
    }
    rap_sort(self->names_in_order.items, count, sizeof(member), by_name);
    self->indexed = self->metadata;
    return RAP_OK;
}

/* ---- Primitives ---- */

static void put_primitive(rap_buffer *out, primitive_type type, const void *value, size_t size) {
    rap_buffer_put_u8(out, (uint8_t)(type << 2 | BASIC_PRIMITIVE));
    rap_buffer_put(out, value, size);
}

static void put_sized(rap_buffer *out, primitive_type type, rap_bytes bytes) {
    if (type == TYPE_STRING && bytes.size < 64) {
        rap_buffer_put_u8(out, (uint8_t)(bytes.size << 2 | BASIC_SHORT_STRING));
    } else {
        put_primitive(out, type, &(uint32_t){(uint32_t)bytes.size}, 4);
    }
    rap_buffer_put_bytes(out, bytes);
}

static void put_decimal(rap_buffer *out, const rap_field *field, rap_int128 value) {
    unsigned size_class = (field->precision > 9) + (field->precision > 18);
    put_primitive(out, TYPE_DECIMAL4 + size_class, &(uint8_t){(uint8_t)field->scale}, 1);
    rap_buffer_put(out, &value, (size_t)4 << size_class);
}

static bool is_shreddable(const rap_field *field) {
    switch (field->kind) {
    case RAP_KIND_INT: return !field->is_unsigned;
    case RAP_KIND_FLOAT: return field->bits > 16;
    case RAP_KIND_DECIMAL: return field->precision <= 38;
    case RAP_KIND_BINARY: return field->length == 0;
    case RAP_KIND_TIME: return field->unit == RAP_UNIT_MICROS;
    case RAP_KIND_TIMESTAMP: return field->bits == 64 && field->unit != RAP_UNIT_MILLIS;
    default: return field->kind != RAP_KIND_MAP && field->kind != RAP_KIND_VARIANT;
    }
}

static void put_scalar(rap_buffer *out, const rap_field *field, rap_value value) {
    primitive_type timestamp =
        field->unit == RAP_UNIT_NANOS ? TYPE_TIMESTAMP_NANOS : TYPE_TIMESTAMP;
    switch (field->kind) {
    case RAP_KIND_BOOL: put_primitive(out, value.int64 ? TYPE_TRUE : TYPE_FALSE, NULL, 0); break;
    case RAP_KIND_INT:
        put_primitive(out, TYPE_INT8 + (unsigned)__builtin_ctz(field->bits / 8), &value.int64,
                      field->bits / 8);
        break;
    case RAP_KIND_FLOAT:
        if (field->bits == 32) put_primitive(out, TYPE_FLOAT, &(float){(float)value.real}, 4);
        if (field->bits == 64) put_primitive(out, TYPE_DOUBLE, &value.real, 8);
        break;
    case RAP_KIND_DECIMAL: put_decimal(out, field, value.int128); break;
    case RAP_KIND_TEXT: put_sized(out, TYPE_STRING, value.bytes); break;
    case RAP_KIND_BINARY: put_sized(out, TYPE_BINARY, value.bytes); break;
    case RAP_KIND_UUID: put_primitive(out, TYPE_UUID, value.bytes.data, 16); break;
    case RAP_KIND_DATE: put_primitive(out, TYPE_DATE, &value.int64, 4); break;
    case RAP_KIND_TIME: put_primitive(out, TYPE_TIME, &value.int64, 8); break;
    default: put_primitive(out, timestamp + !field->is_utc, &value.int64, 8);
    }
}

/* ---- Containers ---- */

static size_t width_of(size_t number) {
    return 1u + (number > 0xff) + (number > 0xffff) + (number > 0xffffff);
}

/* Puts a header before the values from `start` on, whose members are on the stack from `first`. */
static rap_status close_container(unshredder *self, unsigned basic_type, size_t start,
                                  size_t first) {
    size_t count = self->members.count - first, size = self->out.size - start, highest_id = 0;
    if (size > UINT32_MAX) return fail_invalid("it is larger than 4 GB");
    const member *members = count ? self->members.items + first : NULL;
    for (size_t i = 0; i < count; i++) highest_id = RAP_MAX(highest_id, members[i].id);
    bool is_object = basic_type == BASIC_OBJECT, is_large = count > 0xff;
    size_t count_width = is_large ? 4 : 1, offset_width = width_of(size);
    size_t id_width = is_object ? width_of(highest_id) : 0;
    size_t header_size = 1 + count_width + count * id_width + (count + 1) * offset_width;

    rap_buffer_extend(&self->out, header_size);
    uint8_t *at = self->out.data + start;
    memmove(at + header_size, at, size);
    size_t widths = is_object ? (size_t)is_large << 4 | (id_width - 1) << 2 : (size_t)is_large << 2;
    *at++ = (uint8_t)((widths | (offset_width - 1)) << 2 | basic_type);
    at = mempcpy(at, &count, count_width);
    for (size_t i = 0; i < count; i++) at = mempcpy(at, &members[i].id, id_width);
    for (size_t i = 0; i < count; i++) at = mempcpy(at, &members[i].offset, offset_width);
    memcpy(at, &size, offset_width);
    self->members.count = first;
    return RAP_OK;
}

static const rap_column *child_named(const rap_column *group, const char *name) {
    for (size_t i = 0; i < group->field->child_count; i++) {
        if (strcmp(group->field->children[i].name, name) == 0) return &group->children[i];
    }
    return NULL;
}

/* Appends nothing if the value is missing. */
static rap_status put_value(unshredder *self, const rap_column *group, size_t row);

static rap_status put_value_or_null(unshredder *self, const rap_column *group, size_t row) {
    size_t start = self->out.size;
    RAP_TRY(put_value(self, group, row));
    if (self->out.size == start) put_primitive(&self->out, TYPE_NULL, NULL, 0);
    return RAP_OK;
}

static rap_status put_array(unshredder *self, const rap_column *list, size_t row) {
    size_t start = self->out.size, first = self->members.count;
    for (size_t item = list->offsets[row]; item < list->offsets[row + 1]; item++) {
        *RAP_PUSH(NULL, &self->members) = (member){.offset = self->out.size - start};
        RAP_TRY(put_value_or_null(self, list->children, item));
    }
    return close_container(self, BASIC_ARRAY, start, first);
}

/* Copies the values of the fields that were not shredded, so that their offsets still hold. */
static rap_status put_leftover_fields(unshredder *self, rap_bytes object) {
    rap_reader reader = rap_reader_of(object);
    uint8_t header = rap_reader_u8(&reader);
    if ((header & 3) != BASIC_OBJECT)
        return fail_invalid("it has shredded fields, but is not an object");
    size_t offset_width = (header >> 2 & 3) + 1u, id_width = (header >> 4 & 3) + 1u;
    size_t count = read_number(&reader, header & 64 ? 4 : 1);
    rap_reader ids = rap_reader_of(rap_reader_take(&reader, count * id_width));
    rap_reader offsets = rap_reader_of(rap_reader_take(&reader, count * offset_width));
    rap_bytes values = rap_reader_take(&reader, read_number(&reader, offset_width));
    if (reader.failed) return fail_invalid("an object is cut short");
    for (size_t i = 0; i < count; i++) {
        size_t id = read_number(&ids, id_width), offset = read_number(&offsets, offset_width);
        if (id >= self->names_by_id.count || offset >= values.size)
            return fail_invalid("an object is corrupt");
        member field = self->names_by_id.items[id];
        field.offset = offset;
        *RAP_PUSH(NULL, &self->members) = field;
    }
    rap_buffer_put_bytes(&self->out, values);
    return RAP_OK;
}

static const member *find_name(const member *members, size_t count, rap_bytes name) {
    return count ? bsearch(&(member){.name = name}, members, count, sizeof(member), by_name) : NULL;
}

static void sort_members(unshredder *self, size_t first) {
    size_t count = self->members.count - first;
    if (count) rap_sort(self->members.items + first, count, sizeof(member), by_name);
}

static rap_status put_object(unshredder *self, const rap_column *fields, size_t row,
                             const rap_bytes *leftover) {
    size_t start = self->out.size, first = self->members.count;
    RAP_TRY(index_names(self));
    if (leftover) RAP_TRY(put_leftover_fields(self, *leftover));
    sort_members(self, first);
    size_t leftover_count = self->members.count - first;
    for (size_t i = 0; i < fields->field->child_count; i++) {
        rap_bytes name = rap_bytes_of_text(fields->field->children[i].name);
        if (leftover_count && find_name(self->members.items + first, leftover_count, name)) {
            return fail_invalid("a field is both shredded and not");
        }
        size_t offset = self->out.size - start;
        RAP_TRY(put_value(self, &fields->children[i], row));
        if (self->out.size == start + offset) continue;
        const member *known =
            find_name(self->names_in_order.items, self->names_in_order.count, name);
        if (!known) return fail_invalid("a shredded field's name is not in its metadata");
        *RAP_PUSH(NULL, &self->members) = (member){name, known->id, offset};
    }
    sort_members(self, first);
    return close_container(self, BASIC_OBJECT, start, first);
}

static rap_status put_value(unshredder *self, const rap_column *group, size_t row) {
    if (group->field->kind != RAP_KIND_STRUCT)
        return fail_invalid("a shredded value is not a group");
    const rap_column *value = child_named(group, "value"),
                     *typed = child_named(group, "typed_value");
    if (value && value->field->kind != RAP_KIND_BINARY)
        return fail_invalid("`value` is not binary");
    if (typed && !is_shreddable(typed->field))
        return fail_invalid("`typed_value` has a type that Variant lacks");
    const rap_bytes *encoded = value && !rap_column_is_null(value, row) ? &value->bytes[row] : NULL;
    if (!typed || rap_column_is_null(typed, row)) {
        if (encoded) rap_buffer_put_bytes(&self->out, *encoded);
        return RAP_OK;
    }
    if (typed->field->kind == RAP_KIND_STRUCT) return put_object(self, typed, row, encoded);
    if (encoded) return fail_invalid("it has both a `value` and a `typed_value`");
    if (typed->field->kind == RAP_KIND_LIST) return put_array(self, typed, row);
    put_scalar(&self->out, typed->field, rap_column_value(typed, row));
    return RAP_OK;
}

rap_status rap_parquet_unshred(const rap_column *stored, rap_arena *arena, rap_column *out) {
    const rap_column *metadata = child_named(stored, "metadata");
    if (!metadata || metadata->field->kind != RAP_KIND_BINARY)
        return fail_invalid("it has no binary `metadata`");
    RAP_CLEANUP(free_unshredder) unshredder self = {0};
    rap_bytes *values = RAP_NEW(arena, rap_bytes, stored->length);
    for (size_t row = 0; row < stored->length; row++) {
        if (rap_column_is_null(stored, row)) continue;
        self.metadata = metadata->bytes[row];
        self.out.size = 0;
        RAP_TRY(put_value_or_null(&self, stored, row));
        values[row] = rap_arena_copy(arena, rap_buffer_bytes(&self.out));
    }
    out->children = RAP_NEW(arena, rap_column, 2);
    for (size_t i = 0; i < 2; i++) {
        out->children[i] = (rap_column){&out->field->children[i], stored->length, stored->nulls,
                                        .bytes = i ? values : metadata->bytes};
    }
    return RAP_OK;
}
