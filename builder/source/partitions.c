#include "builder/source/partitions.h"

#include "lib/base/vector.h"

#include <glib.h>

typedef struct {
    const char *name;
    rap_bytes value;
} partition;

typedef RAP_VECTOR(partition) partition_list;

bool rap_partitions_is_folder(const char *part, size_t size) {
    const char *equals = memchr(part, '=', size);
    return equals && equals != part;
}

/* As in Hive, a percent sign that starts no escape stands for itself. GLib's decoder refuses it. */
static rap_bytes unescape(rap_arena *arena, const char *text, const char *end) {
    uint8_t *decoded = rap_arena_allocate(arena, (size_t)(end - text) + 1);
    size_t size = 0;
    while (text < end) {
        if (text[0] == '%' && end - text > 2 && g_ascii_isxdigit(text[1]) &&
            g_ascii_isxdigit(text[2])) {
            decoded[size++] = g_ascii_xdigit_value(text[1]) * 16 + g_ascii_xdigit_value(text[2]);
            text += 3;
        } else {
            decoded[size++] = (uint8_t)*text++;
        }
    }
    decoded[size] = 0;
    return rap_bytes_of(decoded, size);
}

static rap_status add_partition(rap_arena *arena, const char *part, const char *end,
                                partition_list *list) {
    const char *equals = strchr(part, '=');
    partition added = {(const char *)unescape(arena, part, equals).data,
                       unescape(arena, equals + 1, end)};
    for (size_t i = 0; i < list->count; i++) {
        if (g_ascii_strcasecmp(list->items[i].name, added.name) != 0) continue;
        if (rap_bytes_equal(list->items[i].value, added.value)) return RAP_OK;
        return rap_fail(RAP_INVALID_ARGUMENT, "its folders give the column `%s` two values",
                        added.name);
    }
    *RAP_PUSH(arena, list) = added;
    return RAP_OK;
}

static rap_column text_constant(rap_arena *arena, const rap_field *field, rap_bytes value) {
    rap_column column = {.field = field, .length = 1, .bytes = RAP_NEW(arena, rap_bytes, 1)};
    if (rap_bytes_equal(value, rap_bytes_of_text(RAP_PARTITION_NULL))) {
        column.nulls = RAP_NEW(arena, uint8_t, 1);
        column.nulls[0] = 1;
    } else {
        column.bytes[0] = value;
    }
    return column;
}

static const rap_column *row_of(rap_arena *arena, const partition_list *list) {
    rap_field *fields = RAP_NEW(arena, rap_field, list->count);
    rap_column *columns = RAP_NEW(arena, rap_column, list->count);
    for (size_t i = 0; i < list->count; i++) {
        fields[i] =
            (rap_field){.name = list->items[i].name, .kind = RAP_KIND_TEXT, .nullable = true};
        columns[i] = text_constant(arena, &fields[i], list->items[i].value);
    }
    rap_field *schema = RAP_NEW(arena, rap_field, 1);
    *schema = (rap_field){
        .name = "", .kind = RAP_KIND_STRUCT, .children = fields, .child_count = list->count};
    rap_column *row = RAP_NEW(arena, rap_column, 1);
    *row = (rap_column){.field = schema, .length = 1, .children = columns};
    return row;
}

rap_status rap_partitions_parse(rap_arena *arena, const char *path, const rap_column **out) {
    partition_list list = {0};
    for (const char *part = path, *end; (end = strchr(part, '/')); part = end + 1) {
        if (rap_partitions_is_folder(part, (size_t)(end - part)))
            RAP_TRY(add_partition(arena, part, end, &list));
    }
    *out = list.count ? row_of(arena, &list) : NULL;
    return RAP_OK;
}
