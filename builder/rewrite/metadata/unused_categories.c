#include "builder/rewrite/metadata/unused_categories.h"

#include "builder/rewrite/metadata/merge.h"
#include "builder/source/open.h"
#include "lib/base/pool.h"
#include "lib/parquet/scan.h"
#include "lib/store/url.h"

#include <xxhash.h>

typedef struct {
    const rap_listing *listing;
    const rap_context *context;
    pthread_mutex_t lock;
    rap_key_set listed, used; /* Of rap_category_key. */
    rap_buffer key;
} category_search;

static void free_search(category_search *self) {
    rap_key_set_free(&self->listed);
    rap_key_set_free(&self->used);
    rap_buffer_free(&self->key);
    pthread_mutex_destroy(&self->lock);
}

/* Returns whether a row is yet to be found for any of them. */
static bool note_listed(category_search *self, const rap_parquet_leaf *leaf,
                        const rap_categories *categories) {
    bool is_open = false;
    pthread_mutex_lock(&self->lock);
    for (size_t i = 0; categories->is_ordered && i < categories->values.count; i++) {
        rap_bytes key = rap_category_key(leaf->name, categories->values.items[i], &self->key);
        rap_key_set_add(&self->listed, key);
        is_open |= !rap_key_set_find(&self->used, key, &(uint32_t){0});
    }
    pthread_mutex_unlock(&self->lock);
    return is_open;
}

/* `deleted` moves past the runs that end before a row. */
static void note_used(category_search *self, const rap_parquet_leaf *leaf,
                      const rap_parquet_leaf_data *data, uint64_t first_row,
                      rap_row_runs *deleted) {
    const rap_bytes *value = data->values;
    uint64_t row = first_row;
    pthread_mutex_lock(&self->lock);
    for (size_t i = 0; i < data->count; i++) {
        row += i && !(data->repetition && data->repetition[i]);
        if (data->definition && data->definition[i] != leaf->max_definition) continue;
        while (deleted->count && deleted->items->first + deleted->items->count <= row)
            *deleted = (rap_row_runs){deleted->items + 1, deleted->count - 1};
        if (!deleted->count || row < deleted->items->first)
            rap_key_set_add(&self->used, rap_category_key(leaf->name, *value, &self->key));
        value++;
    }
    pthread_mutex_unlock(&self->lock);
}

static rap_status scan_leaf(category_search *self, const rap_parquet_file *file, uint32_t leaf,
                            rap_row_runs deleted) {
    RAP_ARENA(arena);
    const rap_parquet_selection selection = {.leaves = &leaf, .leaf_count = 1};
    rap_parquet_scan *scan = rap_parquet_scan_new(
        file, &selection, (rap_parquet_scan_options){.read_ahead = 4 << 20, .leaves_only = true});
    rap_status status = RAP_OK;
    while (!status && !rap_parquet_scan_is_done(scan)) {
        rap_arena_reset(&arena);
        rap_parquet_batch batch;
        status = rap_parquet_scan_next(scan, &arena, &batch);
        if (!status)
            note_used(self, &file->schema.leaves[leaf], batch.leaves, batch.first_row, &deleted);
    }
    rap_parquet_scan_free(scan);
    return status;
}

static rap_status search_file(void *state, size_t index, size_t worker) {
    (void)worker;
    category_search *self = state;
    const rap_listed_file *listed = &self->listing->files.items[index];
    RAP_ARENA(arena);
    rap_opened_file file;
    rap_file_metadata metadata;
    rap_row_runs deleted;
    RAP_TRY(rap_listing_open_file(self->listing, self->context, listed,
                                  (rap_parquet_schema_options){0}, &arena, &file));
    RAP_TRY(rap_file_metadata_read(&file.parquet, &arena, &metadata));
    RAP_TRY(rap_listing_deleted_rows(self->listing, self->context, listed, &arena, &deleted));
    const rap_parquet_schema *schema = &file.parquet.schema;
    for (uint32_t leaf = 0; metadata.categories && leaf < schema->leaf_count; leaf++)
        if (note_listed(self, &schema->leaves[leaf], &metadata.categories[leaf]) &&
            rap_field_slot(schema->leaves[leaf].field) == RAP_SLOT_BYTES)
            RAP_TRY(scan_leaf(self, &file.parquet, leaf, deleted));
    return RAP_OK;
}

static void free_set(void *set) {
    rap_key_set_free(set);
}

rap_status rap_listing_find_unused_categories(rap_listing *listing, const rap_context *context,
                                              rap_arena *arena, const rap_key_set **out) {
    enum { REMOTE_THREADS = 16 };
    *out = NULL;
    size_t count = listing->files.count;
    /* A table's copy takes no categories from its files. */
    if (listing->schema || !count) return RAP_OK;
    RAP_CLEANUP(free_search)
    category_search self = {listing, context, .lock = PTHREAD_MUTEX_INITIALIZER};
    size_t threads = rap_url_is_local(listing->root) ? rap_pool_width() : REMOTE_THREADS;
    RAP_TRY(rap_pool_run_on_threads(RAP_MIN(threads, count), count, search_file, &self));
    if (!rap_key_set_count(&self.listed)) return RAP_OK;

    rap_key_set *unused = RAP_NEW(arena, rap_key_set, 1);
    rap_arena_defer(arena, free_set, unused);
    *out = unused;
    uint64_t digest = 0;
    for (uint32_t i = 0; i < rap_key_set_count(&self.listed); i++) {
        rap_bytes value = rap_key_set_get(&self.listed, i);
        if (rap_key_set_find(&self.used, value, &(uint32_t){0})) continue;
        rap_key_set_add(unused, value);
        digest += XXH3_64bits(value.data, value.size);
    }
    for (size_t i = 0; i < count; i++) listing->files.items[i].deletes_digest += digest;
    return RAP_OK;
}
