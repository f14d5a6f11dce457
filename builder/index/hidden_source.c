#include "builder/index/hidden_source.h"

#include "builder/index/file_scan.h"
#include "lib/index/entry.h"
#include "lib/index/hiding.h"

#include <xxhash.h>

enum { SEGMENT_SIZE = 4 << 20 };

/* What stands in for a listed file's `deletes`. */
typedef struct {
    const rap_listing *original;
    const rap_listed_file *file; /* Of the original. */
    rap_row_runs hidden;
    rap_arena arena;
} file_deletes;

typedef struct {
    const rap_context *context, *source_context;
    rap_hiding_state state;
    file_deletes *files;
} search;

static void free_arena(void *arena) {
    rap_arena_free(arena);
}

static int compare_to_path(const void *path, const void *file) {
    return strcmp(path, ((const rap_snapshot_file *)file)->file->path);
}

/* A table gives no identity, since it never replaces a file. */
static const rap_hidden_file *find_covered(const search *self, const file_deletes *deletes) {
    const rap_snapshot *snapshot = &self->state.snapshot;
    const rap_object *object = &deletes->file->object;
    if (!snapshot->file_count ||
        strcmp(deletes->original->root, snapshot->version->dataset.root) != 0)
        return NULL;
    const rap_snapshot_file *found = bsearch(object->path, snapshot->files, snapshot->file_count,
                                             sizeof *found, compare_to_path);
    if (!found || found->file->deletes_digest != deletes->file->deletes_digest) return NULL;
    bool is_same = object->identity
                       ? rap_object_has_identity(object, found->file->size, found->file->identity)
                       : object->size == found->file->size;
    return is_same ? rap_hidden_list_find_file(self->state.list, found->file) : NULL;
}

typedef struct {
    const search *search;
    rap_arena *arena;
    rap_row_run_list rows;
} file_search;

static rap_status take_entries(file_search *self, const rap_batch *batch) {
    RAP_ARENA(scratch);
    rap_reader reader = rap_batch_read(batch, RAP_ALL_BUCKETS);
    for (rap_bytes key, entry; rap_batch_next(&reader, &key, &entry);) {
        bool is_hidden;
        RAP_TRY(rap_hidden_list_holds(self->search->state.list, self->search->context, key,
                                      &is_hidden));
        if (!is_hidden) continue;
        rap_entry_head head;
        rap_row_runs rows;
        RAP_TRY(rap_entry_parse(entry, &head));
        RAP_TRY(rap_entry_expand(&head, &scratch, &rows, NULL));
        for (size_t i = 0; i < rows.count; i++) *RAP_PUSH(self->arena, &self->rows) = rows.items[i];
    }
    return RAP_OK;
}

static rap_status take_batch(void *state, rap_batch *batch) {
    rap_status status = take_entries(state, batch);
    rap_batch_free(batch);
    return status;
}

/* Keys are read in the file's own types, which may be wider than the dataset's, unless those are
 * encoded otherwise. `*has_key` is false only if the dataset allows a file to lack it. */
static rap_status bind_key(const search *self, const rap_field *schema, rap_arena *arena,
                           rap_index_spec *out, bool *has_key) {
    rap_version own = *self->state.snapshot.version;
    const rap_dataset dataset = {.key = own.dataset.key};
    own.schema = schema;
    rap_status status = rap_hidden_list_key_of(&own, arena, &(const rap_field *){NULL});
    *has_key = !status;
    if (status && !own.dataset.allow_missing_columns) return status;
    if (!status) status = rap_hidden_list_check_key(self->state.list, &own);
    if (status) schema = self->state.snapshot.version->schema;
    rap_status_free(status);
    return rap_index_spec_bind(arena, &dataset, schema, (rap_names){0}, out);
}

static rap_status scan_keys(const search *self, file_deletes *deletes) {
    RAP_ARENA(arena);
    const rap_listing *listing = deletes->original;
    const rap_parquet_schema_options options = {
        .binary_as_text = self->state.snapshot.version->dataset.binary_as_text};
    rap_opened_file file;
    RAP_TRY(rap_listing_open_file(listing, self->source_context, deletes->file, options, &arena,
                                  &file));
    rap_index_spec spec;
    bool has_key;
    RAP_TRY(rap_status_prefix(
        bind_key(self, listing->schema ? listing->schema : file.schema, &arena, &spec, &has_key),
        "%s", file.object->url));
    if (!has_key) return RAP_OK;
    file_search found = {self, &deletes->arena, {0}};
    rap_file_scan scan = {.context = self->source_context,
                          .spec = &spec,
                          .file = &file,
                          .layout = &(rap_layout_found){0},
                          .segment_size = SEGMENT_SIZE,
                          .take = take_batch,
                          .state = &found};
    RAP_TRY(rap_listing_deleted_rows(listing, self->source_context, deletes->file, &arena,
                                     &scan.deleted));
    RAP_TRY(rap_file_scan_run(&scan));
    rap_row_runs_normalize(&found.rows);
    deletes->hidden = rap_row_runs_of(&found.rows);
    return RAP_OK;
}

static rap_status search_file(void *state, size_t index, size_t worker) {
    (void)worker;
    const search *self = state;
    file_deletes *deletes = &self->files[index];
    const rap_hidden_file *covered = find_covered(self, deletes);
    if (!covered) {
        RAP_TRY(rap_hidden_list_load_keys(self->state.list, self->context, NULL, 0));
        return scan_keys(self, deletes);
    }
    const rap_row_set *rows;
    RAP_TRY(rap_hidden_list_rows(self->state.list, self->context, covered, &rows));
    deletes->hidden = rap_row_set_runs(rows);
    return RAP_OK;
}

static rap_status read_deleted_rows(const rap_listing *listing, const rap_context *context,
                                    const rap_listed_file *file, rap_arena *arena,
                                    rap_row_runs *out) {
    (void)listing;
    const file_deletes *deletes = file->deletes;
    RAP_TRY(rap_listing_deleted_rows(deletes->original, context, deletes->file, arena, out));
    *out = rap_row_runs_union(arena, *out, deletes->hidden);
    return RAP_OK;
}

rap_status rap_listing_delete_hidden(rap_listing *listing, const rap_context *source_context,
                                     const rap_catalog *catalog, const rap_context *context,
                                     const char *name, rap_arena *arena, bool *has_keys) {
    size_t count = listing->files.count;
    search self = {context, source_context, .files = RAP_NEW(arena, file_deletes, count)};
    RAP_TRY(rap_hiding_open(catalog, context, name, arena, &self.state));
    *has_keys = rap_hidden_list_count(self.state.list) > 0;
    if (!count || !*has_keys) return RAP_OK;
    const rap_listing *original = rap_arena_duplicate(arena, listing, sizeof *listing);
    for (size_t i = 0; i < count; i++) {
        self.files[i] = (file_deletes){.original = original, .file = &original->files.items[i]};
        rap_arena_defer(arena, free_arena, &self.files[i].arena);
    }
    RAP_TRY(rap_pool_run_on_threads(RAP_MIN(rap_pool_width(), count), count, search_file, &self));

    rap_listed_file *files =
        rap_arena_duplicate(arena, listing->files.items, count * sizeof *files);
    for (size_t i = 0; i < count; i++) {
        rap_row_runs hidden = self.files[i].hidden;
        if (files[i].deletes || hidden.count) files[i].deletes = &self.files[i];
        if (hidden.count)
            files[i].deletes_digest = XXH3_64bits_withSeed(
                hidden.items, hidden.count * sizeof *hidden.items, files[i].deletes_digest);
    }
    listing->files.items = files;
    listing->files.capacity = count;
    listing->deleted_rows = read_deleted_rows;
    return RAP_OK;
}
