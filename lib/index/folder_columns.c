#include "lib/index/folder_columns.h"

#include "lib/base/key_set.h"
#include "lib/index/key.h"
#include "lib/rows/collation.h"
#include "lib/rows/schema.h"

#include <glib.h>

/* What the files say of one of the schema's columns. */
typedef struct {
    rap_key_set seen;
    RAP_VECTOR(rap_bytes) values;
    bool is_stored; /* Some file has the column itself. */
} folder_values;

static void free_seen(void *seen) {
    rap_key_set_free(seen);
}

static void add_constants(const rap_field *schema, const rap_column *constants, rap_arena *arena,
                          folder_values *seen_values) {
    for (size_t i = 0; i < constants->field->child_count; i++) {
        const rap_column *constant = &constants->children[i];
        const rap_field *field = rap_field_child(schema, constants->field->children[i].name);
        if (!field || field->kind != RAP_KIND_TEXT || constant->field->kind != RAP_KIND_TEXT ||
            rap_column_is_null(constant, 0))
            continue;
        folder_values *found = &seen_values[field - schema->children];
        if (!found->values.count) rap_arena_defer(arena, free_seen, &found->seen);
        if (rap_key_set_add(&found->seen, constant->bytes[0]) == found->values.count)
            *RAP_PUSH(arena, &found->values) = constant->bytes[0];
    }
}

static size_t constant_count(const rap_file *file) {
    return file->constants ? file->constants->field->child_count : 0;
}

/* A column that some file holds itself is plain text, since its other values are unknown. */
static rap_status mark_stored(const rap_snapshot *snapshot, folder_values *seen_values) {
    const rap_field *schema = snapshot->version->schema;
    RAP_CLEANUP(rap_key_set_free) rap_key_set seen = {0};
    RAP_ARENA(scratch);
    for (size_t rank = 0, kinds = 0; rank < snapshot->file_count; rank++) {
        const rap_file *file = snapshot->files[rank].file;
        const size_t kind[] = {(uintptr_t)file->schema.data, constant_count(file)};
        if (rap_key_set_add(&seen, rap_bytes_of(kind, sizeof kind)) < kinds) continue;
        kinds++;
        const rap_field *all;
        rap_arena_reset(&scratch);
        RAP_TRY(rap_schema_unpack(&scratch, file->schema, &all));
        rap_field own = *all;
        own.child_count -= RAP_MIN(own.child_count, constant_count(file));
        for (size_t i = 0; i < schema->child_count; i++) {
            const rap_field *field =
                seen_values[i].values.count ? rap_field_match(&own, &schema->children[i], 0) : NULL;
            seen_values[i].is_stored |= field && field->kind != RAP_KIND_NULL;
        }
    }
    return RAP_OK;
}

bool rap_folder_column_has_given_type(const rap_dataset *dataset, const char *column,
                                      rap_arena *scratch) {
    for (size_t i = 0; i < dataset->partition_types.count; i++) {
        char *name = rap_arena_format(scratch, "%s", dataset->partition_types.items[i]);
        char *equals = strrchr(name, '=');
        if (equals) *equals = '\0';
        if (rap_name_equal_ignoring_case(g_strchomp(name), column)) return true;
    }
    return false;
}

static bool is_in_a_key(const rap_version *version, const rap_field *field, rap_arena *scratch) {
    const rap_names lists[] = {version->dataset.key, version->dataset.by};
    for (size_t i = 0; i < RAP_COUNT(lists); i++) {
        for (size_t j = 0; j < lists[i].count; j++) {
            rap_path path = {0};
            rap_status_free(rap_path_resolve(scratch, version->schema, lists[i].items[j], &path));
            if (path.field == field) return true;
        }
    }
    return false;
}

/* Gives a copy of the version, held by `arena`, that has its own copy of `columns`. */
static rap_status annotate(rap_bytes stored, const rap_folder_column *columns, size_t count,
                           rap_arena *arena, const rap_version **out) {
    rap_version *version;
    rap_arena *memory;
    RAP_TRY(rap_version_parse_to_extend(stored, &version, &memory));
    *out = rap_version_hold(arena, version);
    rap_version_release(version);
    size_t width = version->schema->child_count;
    rap_field *fields =
        rap_arena_duplicate(memory, version->schema->children, width * sizeof *fields);
    rap_folder_column *copies = RAP_NEW(memory, rap_folder_column, count);
    for (size_t i = 0; i < count; i++) {
        rap_folder_column *column = &copies[i];
        *column = columns[i];
        if (column->position >= width || fields[column->position].kind != RAP_KIND_TEXT ||
            column->collation > RAP_COLLATION_MIXED_WIDTHS || column->scale < 0 ||
            column->scale > RAP_DECIMAL_MAX_DIGITS)
            return rap_fail(RAP_DATA_LOSS, "the folder columns of %s are malformed", version->name);
        fields[column->position].collation = column->collation;
        fields[column->position].scale = column->scale;
        rap_bytes *values = RAP_NEW(memory, rap_bytes, column->value_count);
        for (size_t j = 0; j < column->value_count; j++) {
            values[j] = rap_arena_copy(memory, column->values[j]);
            column->is_reordered |= j && rap_bytes_compare(values[j - 1], values[j]) > 0;
        }
        column->values = values;
    }
    version->schema = rap_field_struct(memory, fields, width);
    version->folder_columns = copies;
    version->folder_column_count = count;
    return RAP_OK;
}

rap_status rap_folder_columns_find(const rap_snapshot *snapshot, rap_arena *arena,
                                   const rap_version **out) {
    const rap_version *version = *out = snapshot->version;
    const rap_field *schema = version->schema;
    const char *format = version->dataset.table_format;
    /* Every other kind of table declares the types of its partitions. */
    if (format && strcmp(format, "spark-sink") != 0) return RAP_OK;
    RAP_ARENA(scratch);
    folder_values *seen_values = RAP_NEW(&scratch, folder_values, schema->child_count);
    const rap_column *latest = NULL;
    for (size_t rank = 0; rank < snapshot->file_count; rank++) {
        const rap_column *constants = snapshot->files[rank].file->constants;
        if (constants && constants != latest)
            add_constants(schema, latest = constants, &scratch, seen_values);
    }
    if (!latest) return RAP_OK;
    RAP_TRY(mark_stored(snapshot, seen_values));

    RAP_VECTOR(rap_folder_column) columns = {0};
    for (size_t i = 0; i < schema->child_count; i++) {
        const folder_values *found = &seen_values[i];
        rap_field field = schema->children[i];
        if (!found->values.count || found->is_stored ||
            rap_folder_column_has_given_type(&version->dataset, field.name, &scratch))
            continue;
        rap_collation_choose(found->values.items, found->values.count, &field);
        if (field.collation == RAP_COLLATION_BYTES) continue;
        bool needs_values = rap_collation_is_by_value(field.collation) &&
                            is_in_a_key(version, &schema->children[i], &scratch);
        *RAP_PUSH(&scratch, &columns) =
            (rap_folder_column){i, field.collation, field.scale, found->values.items,
                                .value_count = needs_values ? found->values.count : 0};
    }
    return columns.count ? annotate(version->stored, columns.items, columns.count, arena, out)
                         : RAP_OK;
}

void rap_folder_columns_write(const rap_version *version, rap_arena *arena,
                              Rap__V1__GetVersionResponse *out) {
    out->stored = rap_proto_of_bytes(version->stored);
    out->n_folder_columns = version->folder_column_count;
    out->folder_columns = RAP_NEW(arena, Rap__V1__FolderColumn *, out->n_folder_columns);
    for (size_t i = 0; i < out->n_folder_columns; i++) {
        const rap_folder_column *column = &version->folder_columns[i];
        Rap__V1__FolderColumn *message = out->folder_columns[i] =
            rap_proto_new(arena, &rap__v1__folder_column__descriptor);
        message->position = (uint32_t)column->position;
        message->collation = column->collation;
        message->scale = column->scale;
        message->n_values = column->value_count;
        message->values = RAP_NEW(arena, ProtobufCBinaryData, column->value_count);
        for (size_t j = 0; j < column->value_count; j++)
            message->values[j] = rap_proto_of_bytes(column->values[j]);
    }
}

rap_status rap_folder_columns_read(const Rap__V1__GetVersionResponse *message, rap_arena *arena,
                                   const rap_version **out) {
    RAP_ARENA(scratch);
    rap_folder_column *columns = RAP_NEW(&scratch, rap_folder_column, message->n_folder_columns);
    for (size_t i = 0; i < message->n_folder_columns; i++) {
        const Rap__V1__FolderColumn *sent = message->folder_columns[i];
        rap_bytes *values = RAP_NEW(&scratch, rap_bytes, sent->n_values);
        for (size_t j = 0; j < sent->n_values; j++) values[j] = rap_proto_bytes(sent->values[j]);
        columns[i] = (rap_folder_column){sent->position, (rap_collation)sent->collation,
                                         sent->scale, values, .value_count = sent->n_values};
    }
    return annotate(rap_proto_bytes(message->stored), columns, message->n_folder_columns, arena,
                    out);
}

const rap_folder_column *rap_folder_column_of_key(const rap_version *version,
                                                  const rap_path *part) {
    for (size_t i = 0; i < version->folder_column_count; i++) {
        const rap_folder_column *column = &version->folder_columns[i];
        if (column->value_count && part->field == &version->schema->children[column->position])
            return column;
    }
    return NULL;
}

size_t rap_folder_column_locate(const rap_folder_column *column, rap_bytes text, int *excess) {
    size_t low = 0, high = column->value_count - 1;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (rap_spelling_compare(column->values[middle], text) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    int order = rap_spelling_compare(text, column->values[low]);
    *excess = RAP_COMPARE(order, 0);
    return low;
}

void rap_folder_column_put(rap_buffer *out, const rap_folder_column *column, size_t place,
                           bool as_range_form) {
    if (as_range_form && column->is_reordered)
        rap_key_put(out, &rap_type_int64, (rap_value){.int64 = (int64_t)place});
    else
        rap_key_put(out, &rap_type_text, (rap_value){.bytes = column->values[place]});
}

rap_status rap_key_put_range_form(rap_buffer *out, const rap_version *version,
                                  const rap_path *parts, size_t part_count, rap_bytes key) {
    RAP_ARENA(scratch);
    rap_reader reader = rap_reader_of(key);
    for (size_t i = 0; i < part_count; i++) {
        const rap_folder_column *column = rap_folder_column_of_key(version, &parts[i]);
        const uint8_t *start = reader.at;
        rap_value value;
        RAP_TRY(rap_key_read(&reader, parts[i].field, &scratch, &value));
        if (column)
            rap_folder_column_put(out, column,
                                  rap_folder_column_locate(column, value.bytes, &(int){0}), true);
        else
            rap_buffer_put(out, start, (size_t)(reader.at - start));
    }
    return RAP_OK;
}
