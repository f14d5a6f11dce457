#include "lib/index/snapshot.h"

#include "lib/base/vector.h"

static rap_status fail_inconsistent(const rap_version *version, const char *problem,
                                    const char *path) {
    return rap_status_with_hint(
        rap_fail(RAP_DATA_LOSS, "the index of dataset %s %s %s", version->name, problem, path),
        "`rap rollback %s`, or drop the dataset and index it again", version->name);
}

static rap_status fail_repeated(const rap_version *version, const rap_snapshot_file *file) {
    return fail_inconsistent(version, "has two records of", file->file->path);
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(((const rap_snapshot_file *)a)->file->path,
                  ((const rap_snapshot_file *)b)->file->path);
}

/* The slot that holds the id's rank, or else the free one where it would go. */
static size_t slot_of(const rap_snapshot *snapshot, uint64_t id) {
    size_t slot = (id * 0x9e3779b97f4a7c15) >> 32 & snapshot->slot_mask;
    while (snapshot->slots[slot] != RAP_NO_FILE &&
           snapshot->files[snapshot->slots[slot]].file->id != id)
        slot = (slot + 1) & snapshot->slot_mask;
    return slot;
}

static rap_status hash_ids(rap_snapshot *snapshot, rap_arena *arena) {
    size_t size = 2;
    while (size < 2 * snapshot->file_count) size *= 2;
    uint32_t *slots = memset(RAP_NEW_RAW(arena, uint32_t, size), 0xff, size * sizeof *slots);
    snapshot->slots = slots;
    snapshot->slot_mask = size - 1;
    for (uint32_t rank = 0; rank < snapshot->file_count; rank++) {
        const rap_snapshot_file *file = &snapshot->files[rank];
        size_t slot = slot_of(snapshot, file->file->id);
        if (slots[slot] != RAP_NO_FILE) return fail_repeated(snapshot->version, file);
        slots[slot] = rank;
    }
    return RAP_OK;
}

/* It touches no file unless it must, since a long list of them is far larger than the caches. */
static bool is_live(const rap_version *version, const rap_file *file) {
    return !version->removed_count || !rap_version_is_removed(version, file->id);
}

/* Merges a table's live files into those that are there, from the back so that it needs no room of
 * its own. Each finds its place by bisection, since the tables after the first are mostly small. */
static rap_status merge_table(const rap_version *version, const rap_file_table *table,
                              rap_snapshot_file *files, size_t *count) {
    size_t gap = 0, rest = *count;
    for (size_t i = 0; i < table->count; i++) gap += is_live(version, &table->files[i]);
    *count += gap;
    for (size_t ordinal = table->count; gap > 0;) {
        rap_snapshot_file file = {&table->files[--ordinal], table, 0};
        if (!is_live(version, file.file)) continue;
        file.ordinal = (uint32_t)ordinal;
        size_t low = 0;
        for (size_t high = rest; low < high;) {
            size_t middle = low + (high - low) / 2;
            if (compare_paths(&files[middle], &file) <= 0)
                low = middle + 1;
            else
                high = middle;
        }
        memmove(files + low + gap, files + low, (rest - low) * sizeof *files);
        size_t place = low + --gap;
        files[place] = file;
        rest = low;
        if ((low && compare_paths(&files[low - 1], &file) == 0) ||
            (table->repeats_paths && place + 1 < *count &&
             compare_paths(&files[place + 1], &file) == 0))
            return fail_repeated(version, &file);
    }
    return RAP_OK;
}

static rap_status list_files(const rap_version *version, const rap_file_table *const *tables,
                             rap_arena *arena, rap_snapshot *out) {
    size_t count = 0;
    for (size_t i = 0; i < version->file_tables.count; i++) count += tables[i]->count;
    rap_snapshot_file *files = RAP_NEW_RAW(arena, rap_snapshot_file, count);
    *out = (rap_snapshot){.version = version, .tables = tables, .files = files};
    for (size_t i = 0; i < version->file_tables.count; i++)
        RAP_TRY(merge_table(version, tables[i], files, &out->file_count));
    return RAP_OK;
}

rap_status rap_snapshot_of_tables(const rap_version *version, const rap_file_table *const *tables,
                                  rap_arena *arena, rap_snapshot *out) {
    RAP_TRY(list_files(version, tables, arena, out));
    return hash_ids(out, arena);
}

typedef struct {
    const rap_catalog *catalog;
    const rap_context *context;
    const char *name;
    rap_parts parts;
    rap_arena *arenas;             /* One for each part. */
    const rap_file_table **tables; /* One of these two is filled. */
    const rap_fragment **fragments;
} snapshot_opening;

static rap_status open_part(void *state, size_t index, size_t worker) {
    (void)worker;
    snapshot_opening *self = state;
    rap_arena *arena = &self->arenas[index];
    const rap_part *part = &self->parts.items[index];
    const char *url = rap_catalog_part_url(self->catalog, arena, self->name, part->id);
    if (self->tables) {
        const rap_part_file source = {url, *part, RAP_PART_FILE_TABLE};
        if (self->catalog->find_table &&
            (self->tables[index] = self->catalog->find_table(self->catalog->state, &source, arena)))
            return RAP_OK;
        rap_file_table *table = RAP_NEW(arena, rap_file_table, 1);
        self->tables[index] = table;
        return rap_file_table_open(self->context, url, part, arena, table);
    }
    rap_fragment *fragment = RAP_NEW(arena, rap_fragment, 1);
    self->fragments[index] = fragment;
    return rap_fragment_open(self->context, url, part, arena, fragment);
}

static rap_status open_parts(snapshot_opening *self, rap_arena *arena) {
    self->arenas = RAP_NEW(arena, rap_arena, self->parts.count);
    rap_status status = rap_catalog_run(self->catalog, self->parts.count, open_part, self);
    for (size_t i = 0; i < self->parts.count; i++) rap_arena_adopt(arena, &self->arenas[i]);
    return status;
}

rap_status rap_snapshot_open_by_path(const rap_catalog *catalog, const rap_context *context,
                                     const rap_version *version, rap_arena *arena,
                                     rap_snapshot *out) {
    snapshot_opening self = {
        catalog, context, version->name, version->file_tables,
        .tables = RAP_NEW(arena, const rap_file_table *, version->file_tables.count)};
    RAP_TRY(open_parts(&self, arena));
    return list_files(version, self.tables, arena, out);
}

rap_status rap_snapshot_open(const rap_catalog *catalog, const rap_context *context,
                             const rap_version *version, rap_arena *arena, rap_snapshot *out) {
    RAP_TRY(rap_snapshot_open_by_path(catalog, context, version, arena, out));
    return hash_ids(out, arena);
}

rap_status rap_snapshot_open_fragments(const rap_catalog *catalog, const rap_context *context,
                                       const char *name, rap_parts parts, rap_arena *arena,
                                       const rap_fragment *const **out) {
    snapshot_opening self = {catalog, context, name, parts,
                             .fragments = RAP_NEW(arena, const rap_fragment *, parts.count)};
    *out = self.fragments;
    return open_parts(&self, arena);
}

uint32_t rap_snapshot_find_id(const rap_snapshot *snapshot, uint64_t id) {
    return snapshot->slots[slot_of(snapshot, id)];
}

rap_status rap_snapshot_rank_fragments(const rap_snapshot *snapshot,
                                       const rap_fragment *const *fragments, size_t count,
                                       rap_arena *arena, const uint32_t *const **out) {
    RAP_ARENA(scratch);
    bool *is_spoken_for = RAP_NEW(&scratch, bool, snapshot->file_count);
    const uint32_t **all_ranks = RAP_NEW(arena, const uint32_t *, count);
    for (size_t i = 0; i < count; i++) {
        uint32_t *ranks = RAP_NEW_RAW(arena, uint32_t, fragments[i]->file_count);
        all_ranks[i] = ranks;
        for (size_t ordinal = 0; ordinal < fragments[i]->file_count; ordinal++) {
            uint32_t rank = ranks[ordinal] =
                rap_snapshot_find_id(snapshot, fragments[i]->file_ids[ordinal]);
            if (rank == RAP_NO_FILE) continue;
            if (is_spoken_for[rank])
                return fail_inconsistent(snapshot->version, "has two fragments for",
                                         snapshot->files[rank].file->path);
            is_spoken_for[rank] = true;
        }
    }
    for (size_t rank = 0; rank < snapshot->file_count; rank++)
        if (!is_spoken_for[rank])
            return fail_inconsistent(snapshot->version, "has no fragment for",
                                     snapshot->files[rank].file->path);
    *out = all_ranks;
    return RAP_OK;
}
