#include "builder/rewrite/destination/lineage.h"

#include "lib/store/url.h"

#include <xxhash.h>

#define UNNUMBERED UINT32_MAX
#define DIGESTED_BYTES (64 << 10)

/* ---- Comparing ---- */

/* Gives 0 for a file that is not local, or cannot be read as it was listed. */
static uint64_t content_digest(const rap_context *context, const rap_object *file) {
    if (!file->identity || !rap_url_is_local(file->url)) return 0;
    RAP_ARENA(scratch);
    size_t size = RAP_MIN(file->size, DIGESTED_BYTES);
    rap_store_read read = {file, file->size - size, size, rap_arena_allocate(&scratch, size)};
    rap_status status = rap_store_read_all(context, &read, 1);
    uint64_t digest = status ? 0 : XXH3_64bits_withSeed(read.into, size, (uint64_t)file->modified);
    rap_status_free(status);
    return digest;
}

static rap_manifest_source describe(const rap_lineage *self, size_t listed) {
    const rap_source_extent *extent = self->extent;
    const rap_listed_file *file = &extent->listing->files.items[listed];
    return (rap_manifest_source){extent->urls[listed],
                                 extent->root,
                                 file->object.size,
                                 file->object.identity ? file->object.identity : "",
                                 file->deletes_digest,
                                 content_digest(extent->context, &file->object),
                                 rap_manifest_folder_of(self->arena, file->object.path),
                                 self->forms[listed]};
}

static bool is_unchanged(const rap_source_extent *extent, size_t listed,
                         const rap_manifest_source *old) {
    const rap_listed_file *file = &extent->listing->files.items[listed];
    const rap_object *object = &file->object;
    if (object->size != old->size || file->deletes_digest != old->table_digest) return false;
    return strcmp(object->identity ? object->identity : "", old->identity) == 0 ||
           (old->content_digest && content_digest(extent->context, object) == old->content_digest);
}

static rap_recorded_source compare_source(const rap_source_extent *extent, GHashTable *places,
                                          const rap_manifest_source *old) {
    size_t found = GPOINTER_TO_SIZE(g_hash_table_lookup(places, old->url));
    if (!found) {
        /* A link or a table can name a file that lies outside the root. */
        bool is_own = rap_source_extent_covers(extent, old->url) ||
                      (!extent->pattern && strcmp(old->root, extent->root) == 0);
        return (rap_recorded_source){.state = is_own ? RAP_RECORDED_GONE : RAP_RECORDED_FOREIGN};
    }
    bool is_same = is_unchanged(extent, found - 1, old);
    return (rap_recorded_source){is_same ? RAP_RECORDED_SAME : RAP_RECORDED_CHANGED, found - 1};
}

/* The `name=value` folders of a file's URL. */
static char *partition_of(const char *url, rap_arena *arena) {
    RAP_BUFFER(folders);
    for (const char *part = url, *end; (end = strchr(part, '/')); part = end + 1)
        if (rap_partitions_is_folder(part, (size_t)(end - part)))
            rap_buffer_put(&folders, part, (size_t)(end + 1 - part));
    return rap_arena_text(arena, rap_buffer_bytes(&folders));
}

static const char *partition_and_name(const char *url, rap_arena *arena) {
    return rap_arena_format(arena, "%s%s", partition_of(url, arena), strrchr(url, '/'));
}

/* Finds the local files of a source that was moved, or is mounted elsewhere. Each is gone from its
 * old place, and has the same partition, name, mtime and content. */
static void find_moved_sources(rap_lineage *self) {
    RAP_ARENA(scratch);
    const rap_listing *listing = self->extent->listing;
    bool *is_recorded = RAP_NEW(&scratch, bool, listing->files.count);
    g_autoptr(GHashTable) missing = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < self->old.sources.count; i++) {
        const rap_manifest_source *old = &self->old.sources.items[i];
        rap_recorded_source source = self->sources[i];
        if (source.state == RAP_RECORDED_SAME || source.state == RAP_RECORDED_CHANGED)
            is_recorded[source.listed] = true;
        if (source.state == RAP_RECORDED_FOREIGN && old->content_digest && old->url[0] == '/' &&
            !g_file_test(old->url, G_FILE_TEST_EXISTS))
            g_hash_table_insert(missing, (void *)partition_and_name(old->url, &scratch),
                                GSIZE_TO_POINTER(i + 1));
    }
    for (size_t i = 0; g_hash_table_size(missing) && i < listing->files.count; i++) {
        const char *name = partition_and_name(self->extent->urls[i], &scratch);
        size_t found = GPOINTER_TO_SIZE(g_hash_table_lookup(missing, name));
        if (!found || is_recorded[i] ||
            !is_unchanged(self->extent, i, &self->old.sources.items[found - 1]))
            continue;
        self->sources[found - 1] = (rap_recorded_source){RAP_RECORDED_SAME, i};
        rap_manifest_source moved = describe(self, i);
        moved.folder = self->old.sources.items[found - 1].folder;
        moved.form = self->old.sources.items[found - 1].form;
        self->old.sources.items[found - 1] = moved;
        g_hash_table_remove(missing, name);
    }
}

static void compare_sources(rap_lineage *self) {
    g_autoptr(GHashTable) places = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < self->extent->listing->files.count; i++)
        g_hash_table_insert(places, (void *)self->extent->urls[i], GSIZE_TO_POINTER(i + 1));
    for (size_t i = 0; i < self->old.sources.count; i++)
        self->sources[i] = compare_source(self->extent, places, &self->old.sources.items[i]);
}

static void compare_batches(rap_lineage *self, rap_object_list existing) {
    g_autoptr(GHashTable) objects = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < existing.count; i++)
        g_hash_table_insert(objects, (void *)existing.items[i].path, &existing.items[i]);
    for (size_t i = 0; i < self->old.batches.count; i++) {
        rap_manifest_batch *batch = &self->old.batches.items[i];
        for (size_t j = 0; j < batch->files.count; j++) {
            const rap_object *object = g_hash_table_lookup(objects, batch->files.items[j].path);
            if (!object || object->size != batch->files.items[j].size) continue;
            self->batches[i].present_files++;
            g_hash_table_insert(self->batch_of_file, (void *)object->path, batch);
        }
    }
}

static void free_table(void *table) {
    g_hash_table_destroy(table);
}

rap_lineage rap_lineage_new(const rap_source_extent *extent, rap_manifest old,
                            rap_object_list existing, rap_arena *arena) {
    rap_lineage self = {.extent = extent,
                        .arena = arena,
                        .old = old,
                        .sources = RAP_NEW(arena, rap_recorded_source, old.sources.count),
                        .batches = RAP_NEW(arena, rap_recorded_batch, old.batches.count),
                        .batch_of_file = g_hash_table_new(g_str_hash, g_str_equal),
                        .is_read = RAP_NEW(arena, bool, extent->listing->files.count),
                        .is_read_whole = RAP_NEW(arena, bool, extent->listing->files.count),
                        .is_witness = RAP_NEW(arena, bool, extent->listing->files.count),
                        .forms = RAP_NEW(arena, uint64_t, extent->listing->files.count),
                        .replaced_rows = g_hash_table_new(g_str_hash, g_str_equal)};
    rap_arena_defer(arena, free_table, self.replaced_rows);
    rap_arena_defer(arena, free_table, self.batch_of_file);
    compare_sources(&self);
    find_moved_sources(&self);
    compare_batches(&self, existing);
    return self;
}

void rap_lineage_rewrite_batch(rap_lineage *lineage, size_t number) {
    const rap_manifest_batch *batch = &lineage->old.batches.items[number];
    const char *folder = rap_manifest_folder_of(lineage->arena, batch->files.items[0].path);
    lineage->batches[number].is_replaced = true;
    for (size_t i = 0; i < batch->sources.count; i++) {
        rap_recorded_source source = lineage->sources[batch->sources.items[i]];
        if (source.state != RAP_RECORDED_SAME) continue;
        lineage->is_read[source.listed] = true;
        g_hash_table_add(lineage->replaced_rows,
                         rap_arena_format(lineage->arena, "%zu %s", source.listed, folder));
    }
}

bool rap_lineage_wants_rows(const rap_lineage *lineage, size_t listed, const char *folder) {
    if (lineage->is_read_whole[listed]) return true;
    g_autofree char *rows = g_strdup_printf("%zu %s", listed, folder);
    return g_hash_table_contains(lineage->replaced_rows, rows);
}

/* For each old source, whether a batch that is not replaced holds rows of it. */
static bool *find_kept_sources(const rap_lineage *self) {
    bool *is_kept = RAP_NEW(self->arena, bool, self->old.sources.count);
    for (size_t i = 0; i < self->old.batches.count; i++) {
        const rap_manifest_batch *batch = &self->old.batches.items[i];
        for (size_t j = 0; !self->batches[i].is_replaced && j < batch->sources.count; j++)
            is_kept[batch->sources.items[j]] = true;
    }
    return is_kept;
}

static void read_all(rap_lineage *self) {
    memset(self->is_read, true, self->extent->listing->files.count);
    memset(self->is_read_whole, true, self->extent->listing->files.count);
}

/* ---- --append ---- */

static rap_status fail_append(const char *url, const char *fate) {
    return rap_status_with_hint(
        rap_fail(RAP_FAILED_PRECONDITION, "%s %s since its rows were added", url, fate),
        "--append cannot take rows out: pass --sync, or --overwrite with the whole source");
}

/* A compaction, or a day that is written again, gives the same rows new names. A table can do so
 * across its folders. */
static rap_status check_replacements(const rap_lineage *self, const bool *is_kept) {
    RAP_ARENA(scratch);
    const rap_source_extent *extent = self->extent;
    g_autoptr(GHashTable) grown = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < extent->listing->files.count; i++)
        if (self->is_read[i])
            g_hash_table_add(grown, (void *)rap_url_parent(&scratch, extent->urls[i]));
    for (size_t i = 0; g_hash_table_size(grown) && i < self->old.sources.count; i++) {
        const char *url = self->old.sources.items[i].url;
        if (is_kept[i] && self->sources[i].state == RAP_RECORDED_GONE &&
            (extent->listing->schema ||
             g_hash_table_contains(grown, rap_url_parent(&scratch, url))))
            return fail_append(url, "may have been replaced by another file");
    }
    return RAP_OK;
}

rap_status rap_lineage_plan_append(rap_lineage *lineage) {
    for (size_t i = 0; i < lineage->old.batches.count; i++) {
        const rap_manifest_batch *batch = &lineage->old.batches.items[i];
        size_t present = lineage->batches[i].present_files;
        lineage->batches[i].is_replaced = !present;
        if (present && present < batch->files.count)
            return rap_status_with_hint(
                rap_fail(RAP_FAILED_PRECONDITION,
                         "some of the files that were written with %s are missing or changed",
                         batch->files.items[0].path),
                "pass --overwrite with the whole source");
    }
    const bool *is_kept = find_kept_sources(lineage);
    read_all(lineage);
    for (size_t i = 0; i < lineage->old.sources.count; i++) {
        rap_recorded_source source = lineage->sources[i];
        if (!is_kept[i]) continue;
        if (source.state == RAP_RECORDED_CHANGED)
            return fail_append(lineage->old.sources.items[i].url, "has changed");
        if (source.state == RAP_RECORDED_SAME)
            lineage->is_read[source.listed] = lineage->is_read_whole[source.listed] = false;
    }
    return check_replacements(lineage, is_kept);
}

/* ---- --overwrite ---- */

void rap_lineage_plan_overwrite(rap_lineage *lineage) {
    read_all(lineage);
    for (size_t i = 0; i < lineage->old.batches.count; i++) lineage->batches[i].is_replaced = true;
}

/* The top folder is no partition by itself. There this source must stand for the whole of the old
 * one: that was a single source, and this one has each of its partitions. */
static const char *find_unmatched_source(const rap_lineage *self, const rap_manifest_batch *batch) {
    RAP_ARENA(scratch);
    g_autoptr(GHashTable) partitions = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < self->extent->listing->files.count; i++)
        g_hash_table_add(partitions, partition_of(self->extent->urls[i], &scratch));
    const rap_manifest_source *sources = self->old.sources.items;
    bool has_one_root = true;
    for (size_t i = 0; i < self->old.sources.count; i++)
        has_one_root &= strcmp(sources[i].root, sources[0].root) == 0;
    for (size_t i = 0; i < batch->sources.count; i++) {
        uint32_t number = batch->sources.items[i];
        if (self->sources[number].state == RAP_RECORDED_FOREIGN &&
            (!has_one_root ||
             !g_hash_table_contains(partitions, partition_of(sources[number].url, &scratch))))
            return sources[number].url;
    }
    return NULL;
}

/* A source that is only a part of the old one leaves out rows, whichever folders it writes. */
static const char *find_lost_source(const rap_lineage *self, const rap_manifest_batch *batch,
                                    bool is_written) {
    bool has_foreign = false;
    for (size_t i = 0; i < batch->sources.count; i++) {
        const rap_manifest_source *source = &self->old.sources.items[batch->sources.items[i]];
        if (self->sources[batch->sources.items[i]].state != RAP_RECORDED_FOREIGN) continue;
        if (!is_written || rap_url_relative(source->root, self->extent->root)) return source->url;
        has_foreign = true;
    }
    bool is_on_top = !strchr(batch->files.items[0].path, '/');
    return has_foreign && is_on_top ? find_unmatched_source(self, batch) : NULL;
}

rap_status rap_lineage_check_deletion(const rap_lineage *lineage, const rap_manifest_batch *batch,
                                      bool is_written) {
    const char *lost = find_lost_source(lineage, batch, is_written);
    if (!lost) return RAP_OK;
    return rap_fail(RAP_FAILED_PRECONDITION,
                    "--overwrite would delete %s, which holds rows from another source, %s",
                    batch->files.items[0].path, lost);
}

/* ---- The next manifest ---- */

typedef struct {
    const rap_lineage *lineage;
    rap_manifest out;
    uint32_t *old_numbers, *listed_numbers; /* Each source's place in `out`. */
} manifest_builder;

static uint32_t *unnumbered(size_t count, rap_arena *arena) {
    return memset(RAP_NEW_RAW(arena, uint32_t, count + 1), 0xff, count * sizeof(uint32_t));
}

static uint32_t number_listed(manifest_builder *self, size_t listed) {
    if (self->listed_numbers[listed] == UNNUMBERED) {
        self->listed_numbers[listed] = (uint32_t)self->out.sources.count;
        *RAP_PUSH(self->lineage->arena, &self->out.sources) = describe(self->lineage, listed);
    }
    return self->listed_numbers[listed];
}

static uint32_t number_old(manifest_builder *self, size_t old) {
    if (self->old_numbers[old] == UNNUMBERED) {
        const rap_lineage *lineage = self->lineage;
        self->old_numbers[old] = (uint32_t)self->out.sources.count;
        *RAP_PUSH(lineage->arena, &self->out.sources) = lineage->old.sources.items[old];
        if (lineage->sources[old].state == RAP_RECORDED_SAME)
            self->listed_numbers[lineage->sources[old].listed] = self->old_numbers[old];
    }
    return self->old_numbers[old];
}

static void add_batch(manifest_builder *self, const rap_manifest_batch *batch,
                      uint32_t (*number)(manifest_builder *, size_t)) {
    rap_manifest_batch added = *batch;
    added.sources.items = RAP_NEW(self->lineage->arena, uint32_t, batch->sources.count);
    added.sources.capacity = batch->sources.count;
    for (size_t i = 0; i < batch->sources.count; i++)
        added.sources.items[i] = number(self, batch->sources.items[i]);
    *RAP_PUSH(self->lineage->arena, &self->out.batches) = added;
}

rap_manifest rap_lineage_next_manifest(const rap_lineage *lineage, uint64_t generation) {
    size_t listed_count = lineage->extent->listing->files.count;
    manifest_builder self = {lineage,
                             {.generation = generation},
                             unnumbered(lineage->old.sources.count, lineage->arena),
                             unnumbered(listed_count, lineage->arena)};
    for (size_t i = 0; i < lineage->old.batches.count; i++)
        if (!lineage->batches[i].is_replaced)
            add_batch(&self, &lineage->old.batches.items[i], number_old);
    for (size_t i = 0; i < lineage->old.sources.count; i++) {
        rap_recorded_source source = lineage->sources[i];
        if (source.state == RAP_RECORDED_SAME && !lineage->is_read_whole[source.listed])
            number_old(&self, i);
    }
    for (size_t i = 0; i < lineage->new_batches.count; i++)
        add_batch(&self, &lineage->new_batches.items[i], number_listed);
    /* A file with no rows is in no batch. */
    for (size_t i = 0; i < listed_count; i++)
        if (lineage->is_read_whole[i]) number_listed(&self, i);
    return self.out;
}
