#include "builder/table/iceberg/delete_files.h"

#include "builder/source/open.h"
#include "builder/table/deletion_vector.h"
#include "builder/table/files.h"
#include "lib/index/key.h"
#include "lib/rows/cast.h"

rap_status rap_iceberg_vector_read(const rap_context *context, const rap_iceberg_table *table,
                                   const rap_iceberg_entry *vector, rap_arena *arena,
                                   rap_row_runs *out) {
    RAP_ARENA(scratch);
    const char *url;
    RAP_TRY(rap_iceberg_resolve(table, vector->path, &scratch, &url));
    rap_bytes framed;
    RAP_TRY(rap_table_read_range(context, url, vector->vector_offset, vector->vector_size, &scratch,
                                 &framed));
    return rap_status_prefix(
        rap_deletion_vector_parse_framed(framed, vector->row_count, arena, out), "%s", url);
}

/* Runs of several delete files are pushed to one list, which is put in order at the end. */
static void push_row(rap_arena *arena, rap_row_run_list *list, uint64_t row) {
    rap_row_run *last = list->count ? &list->items[list->count - 1] : NULL;
    if (last && last->first + last->count == row)
        last->count++;
    else
        *RAP_PUSH(arena, list) = (rap_row_run){row, 1};
}

/* ---- By position ---- */

static const rap_field position_fields[] = {
    {.name = "file_path", .kind = RAP_KIND_TEXT, .nullable = true},
    {.name = "pos", .kind = RAP_KIND_INT, .bits = 64, .nullable = true}};
static const rap_field position_schema = {
    .name = "", .kind = RAP_KIND_STRUCT, .children = position_fields, .child_count = 2};

static rap_status add_positions(void *state, const rap_parquet_batch *batch, rap_arena *scratch) {
    rap_iceberg_positions *self = state;
    rap_column rows;
    RAP_TRY(rap_column_cast(scratch, &batch->rows, &position_schema, &rows));
    for (size_t i = 0; i < rows.length; i++) {
        rap_value path = rap_column_value(&rows.children[0], i);
        rap_value row = rap_column_value(&rows.children[1], i);
        if (path.is_null || row.is_null || row.int64 < 0)
            return rap_fail(RAP_DATA_LOSS, "a position delete has no file_path or no pos");
        uint32_t number = rap_key_set_add(&self->paths, path.bytes);
        if (number == self->rows.count)
            *RAP_PUSH(&self->arena, &self->rows) = (rap_row_run_list){0};
        push_row(&self->arena, &self->rows.items[number], (uint64_t)row.int64);
    }
    return RAP_OK;
}

rap_status rap_iceberg_positions_read(const rap_context *context, const rap_iceberg_table *table,
                                      const rap_iceberg_entry *deletes,
                                      rap_iceberg_positions *out) {
    RAP_ARENA(arena);
    const char *url;
    RAP_TRY(rap_iceberg_resolve(table, deletes->path, &arena, &url));
    rap_parquet_file file;
    RAP_TRY(rap_table_open_parquet(context, url, &arena, &file));
    return rap_table_scan(context, &file, &position_schema, add_positions, out);
}

void rap_iceberg_positions_find(const rap_iceberg_positions *positions, const char *path,
                                rap_arena *arena, rap_row_run_list *out) {
    uint32_t number;
    if (!rap_key_set_find(&positions->paths, rap_bytes_of_text(path), &number)) return;
    const rap_row_run_list *rows = &positions->rows.items[number];
    for (size_t i = 0; i < rows->count; i++) *RAP_PUSH(arena, out) = rows->items[i];
}

void rap_iceberg_positions_free(rap_iceberg_positions *positions) {
    rap_key_set_free(&positions->paths);
    rap_arena_free(&positions->arena);
    *positions = (rap_iceberg_positions){0};
}

/* ---- By equality ---- */

/* One scan, of a delete file if `into` is set and else of a data file. */
typedef struct {
    const rap_iceberg_equalities *equalities;
    rap_iceberg_equalities *into;
    int64_t sequence;
    const rap_column *constants;
    rap_arena *arena;
    rap_row_run_list *deleted;
} comparison;

static rap_bytes key_of(const rap_column *rows, size_t row, rap_buffer *key) {
    key->size = 0;
    for (size_t i = 0; i < rows->field->child_count; i++) {
        const rap_column *column = &rows->children[i];
        while (column->field->kind == RAP_KIND_STRUCT) column = column->children;
        rap_key_put_nullable(key, column->field, rap_column_value(column, row));
    }
    return rap_buffer_bytes(key);
}

static void add_key(rap_iceberg_equalities *into, rap_bytes key, int64_t sequence) {
    uint32_t number = rap_key_set_add(&into->keys, key);
    if (number == into->sequences.count) *RAP_PUSH(NULL, &into->sequences) = sequence;
    into->sequences.items[number] = RAP_MAX(into->sequences.items[number], sequence);
}

static rap_status compare_batch(void *state, const rap_parquet_batch *batch, rap_arena *scratch) {
    const comparison *self = state;
    const rap_iceberg_equalities *equalities = self->equalities;
    rap_column rows = rap_listing_add_constants(scratch, &batch->rows, self->constants);
    RAP_TRY(rap_column_cast(scratch, &rows, equalities->columns, &rows));
    RAP_BUFFER(buffer);
    for (size_t i = 0; i < rows.length; i++) {
        rap_bytes key = key_of(&rows, i, &buffer);
        uint32_t number;
        if (self->into)
            add_key(self->into, key, self->sequence);
        else if (rap_key_set_find(&equalities->keys, key, &number) &&
                 equalities->sequences.items[number] > self->sequence)
            push_row(self->arena, self->deleted, batch->first_row + i);
    }
    return RAP_OK;
}

/* A missing column would read as null, and delete the wrong rows. */
static rap_status check_has_columns(const rap_parquet_file *file, const rap_field *columns) {
    for (size_t i = 0; i < columns->child_count; i++) {
        const rap_field *own = file->schema.root;
        for (const rap_field *wanted = &columns->children[i]; wanted; wanted = wanted->children) {
            own = rap_field_match(own, wanted, 0);
            if (!own)
                return rap_fail(RAP_DATA_LOSS, "%s lacks the column `%s` that it deletes by",
                                file->source->name, wanted->name);
        }
    }
    return RAP_OK;
}

rap_status rap_iceberg_equalities_add(const rap_context *context, const rap_listing *listing,
                                      const rap_iceberg_table *table,
                                      const rap_iceberg_entry *deletes,
                                      rap_iceberg_equalities *into) {
    RAP_ARENA(arena);
    rap_listed_file file = {0};
    RAP_TRY(rap_iceberg_resolve(table, deletes->path, &arena, &file.object.url));
    rap_opened_file opened;
    RAP_TRY(rap_listing_open_file(listing, context, &file, (rap_parquet_schema_options){0}, &arena,
                                  &opened));
    RAP_TRY(check_has_columns(&opened.parquet, into->columns));
    if (opened.parquet.row_count > RAP_ICEBERG_MAX_EQUALITIES - into->sequences.count)
        return rap_status_with_hint(
            rap_fail(RAP_RESOURCE_EXHAUSTED,
                     "%s takes its partition past the limit of %d equality deletes",
                     file.object.url, RAP_ICEBERG_MAX_EQUALITIES),
            "compact the table with its own engine");
    comparison self = {.equalities = into, .into = into, .sequence = deletes->sequence};
    return rap_table_scan(context, &opened.parquet, into->columns, compare_batch, &self);
}

rap_status rap_iceberg_equalities_find(const rap_context *context, const rap_listing *listing,
                                       const rap_iceberg_equalities *equalities,
                                       const rap_listed_file *file, int64_t sequence,
                                       rap_arena *arena, rap_row_run_list *out) {
    RAP_ARENA(scratch);
    rap_opened_file opened;
    RAP_TRY(rap_listing_open_file(listing, context, file, (rap_parquet_schema_options){0}, &scratch,
                                  &opened));
    comparison self = {.equalities = equalities,
                       .sequence = sequence,
                       .constants = opened.constants,
                       .arena = arena,
                       .deleted = out};
    return rap_table_scan(context, &opened.parquet, equalities->columns, compare_batch, &self);
}

void rap_iceberg_equalities_free(rap_iceberg_equalities *equalities) {
    rap_key_set_free(&equalities->keys);
    free(equalities->sequences.items);
    *equalities = (rap_iceberg_equalities){.columns = equalities->columns};
}
