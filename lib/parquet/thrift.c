#include "lib/parquet/thrift.h"

/* Parquet's own structs nest about eight deep. */
enum { MAX_SKIP_DEPTH = 32 };

/* Real lists decode to well under this many times their encoded size. */
enum { MAX_LIST_GROWTH = 32 };

static bool is_bool(rap_thrift_type type) {
    return type == RAP_THRIFT_TRUE || type == RAP_THRIFT_FALSE;
}

static bool is_integer(rap_thrift_type type) {
    return type == RAP_THRIFT_I16 || type == RAP_THRIFT_I32 || type == RAP_THRIFT_I64;
}

/* Returns RAP_THRIFT_STOP at the end of a struct, or of the bytes. */
static rap_thrift_type read_field_header(rap_reader *reader, int16_t *id) {
    uint8_t byte = rap_reader_u8(reader);
    rap_thrift_type type = byte & 15;
    if (type == RAP_THRIFT_STOP) return type;
    *id = (int16_t)(byte >> 4 ? *id + (byte >> 4) : rap_reader_zigzag(reader));
    return type;
}

static size_t read_list_header(rap_reader *reader, rap_thrift_type *item_type) {
    uint8_t byte = rap_reader_u8(reader);
    *item_type = byte & 15;
    return byte >> 4 == 15 ? rap_reader_count(reader) : (size_t)(byte >> 4);
}

static void skip_value(rap_reader *reader, rap_thrift_type type, int depth);

/* A boolean is in its field's header, but takes a byte as an item. */
static void skip_item(rap_reader *reader, rap_thrift_type type, int depth) {
    skip_value(reader, is_bool(type) ? RAP_THRIFT_I8 : type, depth);
}

static void skip_list(rap_reader *reader, int depth) {
    rap_thrift_type type;
    size_t count = read_list_header(reader, &type);
    while (count-- && !reader->failed) skip_item(reader, type, depth);
}

static void skip_map(rap_reader *reader, int depth) {
    size_t count = rap_reader_count(reader);
    uint8_t types = count ? rap_reader_u8(reader) : 0;
    while (count-- && !reader->failed) {
        skip_item(reader, types >> 4, depth);
        skip_item(reader, types & 15, depth);
    }
}

static void skip_struct(rap_reader *reader, int depth) {
    int16_t id = 0;
    rap_thrift_type type;
    while ((type = read_field_header(reader, &id))) skip_value(reader, type, depth);
}

static void skip_value(rap_reader *reader, rap_thrift_type type, int depth) {
    switch (depth < MAX_SKIP_DEPTH ? type : RAP_THRIFT_STOP) {
    case RAP_THRIFT_TRUE:
    case RAP_THRIFT_FALSE: break;
    case RAP_THRIFT_I8: rap_reader_take(reader, 1); break;
    case RAP_THRIFT_I16:
    case RAP_THRIFT_I32:
    case RAP_THRIFT_I64: rap_reader_varint(reader); break;
    case RAP_THRIFT_DOUBLE: rap_reader_take(reader, 8); break;
    case RAP_THRIFT_UUID: rap_reader_take(reader, 16); break;
    case RAP_THRIFT_BINARY: rap_reader_sized(reader); break;
    case RAP_THRIFT_LIST:
    case RAP_THRIFT_SET: skip_list(reader, depth + 1); break;
    case RAP_THRIFT_MAP: skip_map(reader, depth + 1); break;
    case RAP_THRIFT_STRUCT: skip_struct(reader, depth + 1); break;
    default: rap_reader_fail(reader);
    }
}

static rap_bytes read_encoded(rap_reader *reader, rap_thrift_type type) {
    const uint8_t *start = reader->at;
    skip_value(reader, type, 0);
    return rap_bytes_of(start, (size_t)(reader->at - start));
}

bool rap_thrift_next_field(rap_reader *reader, int16_t *last_id, rap_thrift_raw_field *out) {
    rap_thrift_type type = read_field_header(reader, last_id);
    if (type == RAP_THRIFT_STOP) return false;
    *out = (rap_thrift_raw_field){*last_id, type, read_encoded(reader, type)};
    return !reader->failed;
}

void rap_thrift_put_field(rap_buffer *out, int16_t *last_id, int16_t id, rap_thrift_type type) {
    int step = id - *last_id;
    bool is_near = step > 0 && step <= 15;
    rap_buffer_put_u8(out, (uint8_t)((is_near ? step << 4 : 0) | (int)type));
    if (!is_near) rap_buffer_put_zigzag(out, id);
    *last_id = id;
}

void rap_thrift_put_list(rap_buffer *out, rap_thrift_type item_type, size_t count) {
    rap_buffer_put_u8(out, (uint8_t)(RAP_MIN(count, 15) << 4 | item_type));
    if (count >= 15) rap_buffer_put_varint(out, count);
}

/* ---- Tables ---- */

static const struct {
    rap_thrift_type wire_type;
    size_t size;
} kinds[] = {
    [RAP_THRIFT_AS_BOOL] = {RAP_THRIFT_TRUE, sizeof(bool)},
    [RAP_THRIFT_AS_I16] = {RAP_THRIFT_I16, sizeof(int32_t)},
    [RAP_THRIFT_AS_I32] = {RAP_THRIFT_I32, sizeof(int32_t)},
    [RAP_THRIFT_AS_I64] = {RAP_THRIFT_I64, sizeof(int64_t)},
    [RAP_THRIFT_AS_BYTES] = {RAP_THRIFT_BINARY, sizeof(rap_bytes)},
    [RAP_THRIFT_AS_ENCODED] = {RAP_THRIFT_STRUCT, sizeof(rap_bytes)},
    [RAP_THRIFT_AS_STRUCT] = {RAP_THRIFT_STRUCT, 0},
};

static size_t item_size(const rap_thrift_member *member) {
    return member->layout ? member->layout->size : kinds[member->kind].size;
}

static bool item_has_type(const rap_thrift_member *member, rap_thrift_type type) {
    rap_thrift_type wanted = kinds[member->kind].wire_type;
    return type == wanted || (is_bool(type) && is_bool(wanted)) ||
           (is_integer(type) && is_integer(wanted));
}

static void read_i32(rap_reader *reader, void *out) {
    int64_t wide = rap_reader_zigzag(reader);
    int32_t value = (int32_t)wide;
    if (value != wide) rap_reader_fail(reader);
    memcpy(out, &value, sizeof value);
}

static void read_item(rap_reader *reader, const rap_thrift_member *member, rap_arena *arena,
                      void *out) {
    switch (member->kind) {
    case RAP_THRIFT_AS_BOOL: *(bool *)out = rap_reader_u8(reader) == RAP_THRIFT_TRUE; break;
    case RAP_THRIFT_AS_I16:
    case RAP_THRIFT_AS_I32: read_i32(reader, out); break;
    case RAP_THRIFT_AS_I64: *(int64_t *)out = rap_reader_zigzag(reader); break;
    case RAP_THRIFT_AS_BYTES: *(rap_bytes *)out = rap_reader_sized(reader); break;
    case RAP_THRIFT_AS_ENCODED: *(rap_bytes *)out = read_encoded(reader, RAP_THRIFT_STRUCT); break;
    case RAP_THRIFT_AS_STRUCT: rap_thrift_read(reader, member->layout, arena, out); break;
    }
}

static void read_list(rap_reader *reader, const rap_thrift_member *member, rap_arena *arena,
                      char *out) {
    rap_thrift_type type;
    size_t count = read_list_header(reader, &type);
    size_t size = item_size(member);
    if (count == 0) return;
    if (!item_has_type(member, type) || count * size / MAX_LIST_GROWTH > rap_reader_left(reader)) {
        rap_reader_fail(reader);
        return;
    }
    char *items = rap_arena_zeroed(arena, count, size);
    for (size_t i = 0; i < count && !reader->failed; i++) {
        read_item(reader, member, arena, items + i * size);
    }
    memcpy(out + member->at, &items, sizeof items);
    memcpy(out + member->count_at, &count, sizeof count);
}

static void read_member(rap_reader *reader, const rap_thrift_member *member, rap_thrift_type type,
                        rap_arena *arena, char *out) {
    if (member->presence == RAP_THRIFT_FLAGGED) *(bool *)(out + member->flag_at) = true;
    if (member->count_at) {
        read_list(reader, member, arena, out);
    } else if (member->kind == RAP_THRIFT_AS_BOOL) {
        *(bool *)(out + member->at) = type == RAP_THRIFT_TRUE;
    } else {
        read_item(reader, member, arena, out + member->at);
    }
}

/* A field of the wrong type counts as unknown, as it does in Thrift's own readers. */
static const rap_thrift_member *find_member(const rap_thrift_layout *layout, int16_t id,
                                            rap_thrift_type type) {
    for (size_t i = 0; i < layout->member_count; i++) {
        const rap_thrift_member *member = &layout->members[i];
        if (member->id != id) continue;
        bool fits = member->count_at ? type == RAP_THRIFT_LIST : item_has_type(member, type);
        return fits ? member : NULL;
    }
    return NULL;
}

void rap_thrift_read(rap_reader *reader, const rap_thrift_layout *layout, rap_arena *arena,
                     void *out) {
    uint32_t seen = 0;
    int16_t id = 0;
    rap_thrift_type type;
    while ((type = read_field_header(reader, &id))) {
        const rap_thrift_member *member = find_member(layout, id, type);
        if (member) {
            seen |= 1u << (member - layout->members);
            read_member(reader, member, type, arena, out);
            continue;
        }
        rap_thrift_raw_field other = {id, type, read_encoded(reader, type)};
        if (!arena || !layout->others_at) continue;
        rap_thrift_raw_fields *others = (void *)((char *)out + layout->others_at);
        *RAP_PUSH(arena, others) = other;
    }
    for (size_t i = 0; i < layout->member_count; i++) {
        bool is_required = layout->members[i].presence == RAP_THRIFT_REQUIRED;
        if (is_required && !(seen >> i & 1)) rap_reader_fail(reader);
    }
}

static void write_item(rap_buffer *out, const rap_thrift_member *member, const void *item) {
    switch (member->kind) {
    case RAP_THRIFT_AS_BOOL:
        rap_buffer_put_u8(out, *(const bool *)item ? RAP_THRIFT_TRUE : RAP_THRIFT_FALSE);
        break;
    case RAP_THRIFT_AS_I16:
    case RAP_THRIFT_AS_I32: rap_buffer_put_zigzag(out, (int32_t)rap_load_u32(item)); break;
    case RAP_THRIFT_AS_I64: rap_buffer_put_zigzag(out, *(const int64_t *)item); break;
    case RAP_THRIFT_AS_BYTES: rap_buffer_put_sized(out, *(const rap_bytes *)item); break;
    case RAP_THRIFT_AS_ENCODED: rap_buffer_put_bytes(out, *(const rap_bytes *)item); break;
    case RAP_THRIFT_AS_STRUCT: rap_thrift_write(out, member->layout, item); break;
    }
}

static bool is_present(const rap_thrift_member *member, const char *value) {
    if (member->presence == RAP_THRIFT_REQUIRED) return true;
    if (member->presence == RAP_THRIFT_FLAGGED) return *(const bool *)(value + member->flag_at);
    if (member->count_at) return *(const size_t *)(value + member->count_at) > 0;
    static const char zeros[sizeof(rap_bytes)];
    return memcmp(value + member->at, zeros, item_size(member)) != 0;
}

static void write_member(rap_buffer *out, int16_t *last_id, const rap_thrift_member *member,
                         const char *value) {
    rap_thrift_type type = kinds[member->kind].wire_type;
    if (member->count_at) {
        const char *items;
        memcpy(&items, value + member->at, sizeof items);
        size_t count = *(const size_t *)(value + member->count_at);
        rap_thrift_put_field(out, last_id, member->id, RAP_THRIFT_LIST);
        rap_thrift_put_list(out, type, count);
        for (size_t i = 0; i < count; i++) write_item(out, member, items + i * item_size(member));
    } else if (member->kind == RAP_THRIFT_AS_BOOL) {
        bool is_set = *(const bool *)(value + member->at);
        rap_thrift_put_field(out, last_id, member->id, is_set ? RAP_THRIFT_TRUE : RAP_THRIFT_FALSE);
    } else {
        rap_thrift_put_field(out, last_id, member->id, type);
        write_item(out, member, value + member->at);
    }
}

/* Writes and removes the leading fields whose ids are below `id`. */
static void write_others_before(rap_buffer *out, int16_t *last_id, rap_thrift_raw_fields *others,
                                int id) {
    for (; others->count && others->items->id < id; others->items++, others->count--) {
        rap_thrift_put_field(out, last_id, others->items->id, others->items->type);
        rap_buffer_put_bytes(out, others->items->value);
    }
}

void rap_thrift_write(rap_buffer *out, const rap_thrift_layout *layout, const void *value) {
    rap_thrift_raw_fields others = {0};
    if (layout->others_at) memcpy(&others, (const char *)value + layout->others_at, sizeof others);
    int16_t last_id = 0;
    for (size_t i = 0; i < layout->member_count; i++) {
        const rap_thrift_member *member = &layout->members[i];
        write_others_before(out, &last_id, &others, member->id);
        if (is_present(member, value)) write_member(out, &last_id, member, value);
    }
    write_others_before(out, &last_id, &others, INT16_MAX + 1);
    rap_buffer_put_u8(out, RAP_THRIFT_STOP);
}
