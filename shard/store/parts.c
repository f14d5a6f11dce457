#include "shard/store/parts.h"

#include <glib.h>

struct rap_open_parts {
    const rap_catalog *catalog;
    bool in_parallel;
    rap_cache *blocks;
    pthread_mutex_t lock; /* Of the set, and of each part's count of holders. */
    GHashTable *open;     /* From `source` to its part. */
};

static guint hash_source(const void *source) {
    return (guint)((const rap_part_file *)source)->part.id;
}

static gboolean sources_equal(const void *first, const void *second) {
    const rap_part_file *a = first, *b = second;
    return a->kind == b->kind && memcmp(&a->part, &b->part, sizeof a->part) == 0 &&
           strcmp(a->url, b->url) == 0;
}

rap_open_parts *rap_open_parts_new(const rap_catalog *catalog, bool in_parallel,
                                   rap_cache *blocks) {
    rap_open_parts *parts = rap_allocate_zeroed(1, sizeof *parts);
    parts->catalog = catalog;
    parts->in_parallel = in_parallel;
    parts->blocks = blocks;
    pthread_mutex_init(&parts->lock, NULL);
    parts->open = g_hash_table_new(hash_source, sources_equal);
    return parts;
}

void rap_open_parts_free(rap_open_parts *parts) {
    g_hash_table_destroy(parts->open);
    pthread_mutex_destroy(&parts->lock);
    free(parts);
}

static void free_part(rap_open_part *part) {
    rap_arena_free(&part->arena);
    pthread_mutex_destroy(&part->lock);
    free(part);
}

static void release_part(void *object) {
    rap_open_part *part = object;
    rap_open_parts *parts = part->owner;
    pthread_mutex_lock(&parts->lock);
    bool is_last = --part->holders == 0;
    if (is_last) g_hash_table_remove(parts->open, &part->source);
    pthread_mutex_unlock(&parts->lock);
    if (is_last) free_part(part);
}

void rap_open_part_hold(rap_open_part *part, rap_arena *holder) {
    pthread_mutex_lock(&part->owner->lock);
    part->holders++;
    pthread_mutex_unlock(&part->owner->lock);
    rap_arena_defer(holder, release_part, part);
}

/* Counts a holder of the open part of `source`. If there is none, `fresh` becomes it. */
static rap_open_part *take(rap_open_parts *parts, const rap_part_file *source,
                           rap_open_part *fresh) {
    pthread_mutex_lock(&parts->lock);
    rap_open_part *part = g_hash_table_lookup(parts->open, source);
    if (!part && fresh) g_hash_table_insert(parts->open, &fresh->source, part = fresh);
    if (part) part->holders++;
    pthread_mutex_unlock(&parts->lock);
    return part;
}

const rap_file_table *rap_open_parts_find_table(void *parts, const rap_part_file *source,
                                                rap_arena *holder) {
    rap_open_part *part = take(parts, source, NULL);
    if (!part) return NULL;
    rap_arena_defer(holder, release_part, part);
    return &part->table;
}

typedef struct {
    rap_open_parts *parts;
    const rap_context *context;
    rap_part_file *sources;
    rap_open_part **found;
    size_t *missing; /* Places in the two above. */
} opening;

static rap_status open_missing(void *state, size_t index, size_t worker) {
    (void)worker;
    const opening *self = state;
    size_t at = self->missing[index];
    rap_part_file source = self->sources[at];
    rap_open_part *part = rap_allocate_zeroed(1, sizeof *part);
    pthread_mutex_init(&part->lock, NULL);
    part->owner = self->parts;
    source.url = rap_arena_text(&part->arena, rap_bytes_of_text(source.url));
    part->source = source;
    rap_status status = source.kind == RAP_PART_FILE_TABLE
                            ? rap_file_table_open(self->context, source.url, &source.part,
                                                  &part->arena, &part->table)
                            : rap_fragment_open(self->context, source.url, &source.part,
                                                &part->arena, &part->fragment);
    part->fragment.blocks = self->parts->blocks;
    if (!status) self->found[at] = take(self->parts, &source, part);
    if (self->found[at] != part) free_part(part);
    return status;
}

static rap_status open_all_missing(opening *self, size_t count) {
    if (count && !rap_context_may_block(self->context)) return rap_would_block();
    if (self->parts->in_parallel)
        return rap_catalog_run(self->parts->catalog, count, open_missing, self);
    for (size_t i = 0; i < count; i++) RAP_TRY(open_missing(self, i, 0));
    return RAP_OK;
}

rap_status rap_open_parts_get(rap_open_parts *parts, const rap_context *context,
                              const char *dataset, rap_part_kind kind, rap_parts wanted,
                              rap_arena *holder, rap_open_part ***out) {
    RAP_ARENA(scratch);
    *out = RAP_NEW(holder, rap_open_part *, wanted.count);
    opening self = {parts, context, RAP_NEW(&scratch, rap_part_file, wanted.count), *out,
                    RAP_NEW(&scratch, size_t, wanted.count)};
    size_t missing_count = 0;
    for (size_t i = 0; i < wanted.count; i++) {
        const rap_part *part = &wanted.items[i];
        const char *url = rap_catalog_part_url(parts->catalog, &scratch, dataset, part->id);
        self.sources[i] = (rap_part_file){url, *part, kind};
        self.found[i] = take(parts, &self.sources[i], NULL);
        if (!self.found[i]) self.missing[missing_count++] = i;
    }
    rap_status status = open_all_missing(&self, missing_count);
    for (size_t i = 0; i < wanted.count; i++)
        if (self.found[i]) rap_arena_defer(holder, release_part, self.found[i]);
    return status;
}

rap_open_part **rap_open_parts_all(rap_open_parts *parts, rap_arena *holder, size_t *count) {
    pthread_mutex_lock(&parts->lock);
    rap_open_part **all = RAP_NEW(holder, rap_open_part *, g_hash_table_size(parts->open));
    GHashTableIter each;
    g_hash_table_iter_init(&each, parts->open);
    *count = 0;
    for (gpointer part; g_hash_table_iter_next(&each, NULL, &part); ++*count) {
        all[*count] = part;
        all[*count]->holders++;
        rap_arena_defer(holder, release_part, part);
    }
    pthread_mutex_unlock(&parts->lock);
    return all;
}
