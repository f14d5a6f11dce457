#include "builder/rewrite/destination/sync.h"

#include "builder/rewrite/metadata/pandas.h"
#include "builder/settle/settle.h"
#include "lib/rows/match.h"
#include "lib/store/retired.h"
#include "lib/store/url.h"

/* Each batch that has a key costs its lookup one read. A folder may have one batch more than this
 * while most keys are absent from one, which saves a quarter of all writing. */
#define MOST_READS 4

/* A merge takes in a batch by choice only if that is at most this many times the size of the rest.
 */
#define MOST_SIZE_RATIO 4

/* A folder that this many runs have passed over has stopped growing, as last month's has. */
#define QUIET_RUNS 7

static bool has_source(const rap_lineage *lineage, size_t number, rap_recorded_state state) {
    const rap_manifest_batch *batch = &lineage->old.batches.items[number];
    for (size_t i = 0; i < batch->sources.count; i++)
        if (lineage->sources[batch->sources.items[i]].state == state) return true;
    return false;
}

/* ---- What --sync can take over ---- */

static bool are_equal(rap_names a, rap_names b) {
    bool is_equal = a.count == b.count;
    for (size_t i = 0; is_equal && i < a.count; i++) is_equal = strcmp(a.items[i], b.items[i]) == 0;
    return is_equal;
}

static rap_status check_files(const rap_folder_contents *folder, const rap_lineage *lineage) {
    for (size_t i = 0; i < folder->files.count; i++) {
        const rap_object *file = &folder->files.items[i];
        bool is_known = g_hash_table_contains(lineage->batch_of_file, file->path)
                            ? folder->manifest.can_sync
                            : folder->manifest.is_synced && rap_store_may_retire(file->path);
        bool is_parquet = false;
        if (!is_known) RAP_TRY(rap_folder_contents_is_parquet(folder, file, &is_parquet));
        if (is_parquet)
            return rap_status_with_hint(
                rap_fail(RAP_FAILED_PRECONDITION, "--sync cannot take over %s", file->url),
                "use an empty folder, or one that a single rewrite with --key has written");
    }
    return RAP_OK;
}

static rap_status check_sources(const rap_rewrite_options *options,
                                const rap_folder_contents *folder, const rap_lineage *lineage) {
    for (size_t i = 0; !options->rebuilds && i < lineage->old.sources.count; i++)
        if (lineage->sources[i].state == RAP_RECORDED_FOREIGN)
            return rap_status_with_hint(
                rap_fail(RAP_FAILED_PRECONDITION, "%s holds rows from another source, %s",
                         folder->url, lineage->old.sources.items[i].url),
                "give the whole source, or pass --sync --overwrite if it has moved");
    return RAP_OK;
}

rap_status rap_sync_check(const rap_rewrite_options *options, const rap_folder_contents *folder,
                          const rap_lineage *lineage) {
    if (folder->is_unfinished)
        return rap_folder_contents_fail_unfinished(folder, "run that rewrite again");
    RAP_TRY(check_files(folder, lineage));
    RAP_TRY(check_sources(options, folder, lineage));
    if (options->rebuilds || !folder->manifest.batches.count ||
        are_equal(options->arguments, folder->manifest.arguments))
        return RAP_OK;
    RAP_BUFFER(old);
    for (size_t i = 0; i < folder->manifest.arguments.count; i++)
        rap_buffer_format(&old, " %s", folder->manifest.arguments.items[i]);
    return rap_status_with_hint(
        rap_fail(RAP_FAILED_PRECONDITION, "%s was written with other options:%s", folder->url,
                 old.size ? rap_buffer_text(&old) : " none"),
        "leave the options out, or give all the new ones with --sync --overwrite");
}

static bool is_same_type(const rap_field *a, const rap_field *b) {
    rap_field left = *a, right = *b;
    left.nullable = right.nullable;
    left.child_count = right.child_count = 0;
    bool is_same = a->child_count == b->child_count && rap_field_equal(&left, &right);
    for (size_t i = 0; is_same && i < a->child_count; i++)
        is_same = is_same_type(&a->children[i], &b->children[i]);
    return is_same;
}

/* A default pandas index is left out only for as long as every file has one. */
static bool is_null_in_older_rows(const rap_field *added) {
    return !added->default_value.size && !g_str_has_prefix(added->name, RAP_PANDAS_UNNAMED_INDEX);
}

bool rap_sync_schema_fits(const rap_field *earlier, const rap_field *now) {
    size_t shared = 0;
    RAP_MATCHER(columns, earlier);
    for (size_t i = 0; i < now->child_count; i++) {
        const rap_field *column = &now->children[i], *old = rap_matcher_find(&columns, column);
        if (old ? !is_same_type(old, column) : !is_null_in_older_rows(column)) return false;
        shared += old != NULL;
    }
    return shared == earlier->child_count;
}

static GHashTable *new_digest_set(void) {
    return g_hash_table_new(g_int64_hash, g_int64_equal);
}

bool rap_sync_meanings_fit(const rap_manifest *earlier, rap_meanings now) {
    g_autoptr(GHashTable) known = new_digest_set();
    for (size_t i = 0; i < now.count; i++) g_hash_table_add(known, &now.items[i]);
    for (size_t i = 0; i < earlier->meanings.count; i++)
        if (!g_hash_table_contains(known, &earlier->meanings.items[i])) return false;
    return true;
}

/* ---- Witnesses ---- */

static bool has_form_outside(const rap_lineage *lineage, rap_recorded_state state,
                             GHashTable *forms) {
    for (size_t i = 0; i < lineage->old.sources.count; i++)
        if (lineage->sources[i].state == state &&
            !g_hash_table_contains(forms, &lineage->old.sources.items[i].form))
            return true;
    return false;
}

void rap_sync_call_witnesses(rap_lineage *lineage) {
    RAP_ARENA(scratch);
    size_t count = lineage->extent->listing->files.count;
    uint64_t **forms = RAP_NEW(&scratch, uint64_t *, count);
    for (size_t i = 0; i < lineage->old.sources.count; i++)
        if (lineage->sources[i].state == RAP_RECORDED_SAME)
            forms[lineage->sources[i].listed] = &lineage->old.sources.items[i].form;
    g_autoptr(GHashTable) seen = new_digest_set();
    for (size_t i = 0; i < count; i++)
        lineage->is_witness[i] = forms[i] && g_hash_table_add(seen, forms[i]);
}

bool rap_sync_needs_witnesses(const rap_lineage *lineage) {
    g_autoptr(GHashTable) seen = new_digest_set();
    for (size_t i = 0; i < lineage->extent->listing->files.count; i++)
        if (lineage->is_read[i]) g_hash_table_add(seen, &lineage->forms[i]);
    for (size_t i = 0; i < lineage->old.sources.count; i++) {
        rap_recorded_source source = lineage->sources[i];
        if (source.state == RAP_RECORDED_SAME &&
            (lineage->is_read[source.listed] || lineage->is_witness[source.listed]))
            g_hash_table_add(seen, &lineage->old.sources.items[i].form);
    }
    return has_form_outside(lineage, RAP_RECORDED_SAME, seen);
}

bool rap_sync_has_lost_form(const rap_lineage *lineage) {
    g_autoptr(GHashTable) left = new_digest_set();
    for (size_t i = 0; i < lineage->old.sources.count; i++)
        if (lineage->sources[i].state != RAP_RECORDED_GONE)
            g_hash_table_add(left, &lineage->old.sources.items[i].form);
    return has_form_outside(lineage, RAP_RECORDED_GONE, left);
}

/* ---- Folders. A batch is written again from those rows of its sources that go to its folder, so
 * the rows of an unchanged file must never go to another. ---- */

void rap_sync_find_refiled_sources(rap_lineage *lineage) {
    RAP_ARENA(scratch);
    const rap_listing *listing = lineage->extent->listing;
    for (size_t i = 0; !listing->schema && i < lineage->old.sources.count; i++) {
        rap_recorded_source *source = &lineage->sources[i];
        if (source->state != RAP_RECORDED_SAME) continue;
        const char *path = listing->files.items[source->listed].object.path;
        if (strcmp(rap_manifest_folder_of(&scratch, path), lineage->old.sources.items[i].folder) !=
            0)
            source->state = RAP_RECORDED_CHANGED;
    }
}

rap_status rap_sync_recall_partitioning(const rap_lineage *lineage, const rap_names **out) {
    *out = NULL;
    size_t batch = 0;
    while (batch < lineage->old.batches.count && !has_source(lineage, batch, RAP_RECORDED_SAME))
        batch++;
    if (batch == lineage->old.batches.count) return RAP_OK;
    const rap_column *folders;
    RAP_TRY(rap_partitions_parse(lineage->arena,
                                 lineage->old.batches.items[batch].files.items->path, &folders));
    RAP_VECTOR(const char *) names = {0};
    for (size_t i = 0; folders && i < folders->field->child_count; i++)
        *RAP_PUSH(lineage->arena, &names) = folders->field->children[i].name;
    *out =
        rap_arena_duplicate(lineage->arena, &(rap_names){names.items, names.count}, sizeof **out);
    return RAP_OK;
}

/* ---- Finished work ---- */

/* The place in the listing, or else in the manifest, of each change's file. */
typedef struct {
    size_t listed, recorded;
} changed_file;

typedef RAP_VECTOR(changed_file) changed_file_list;

static void list_changes(const rap_lineage *lineage, rap_file_change_list *changes,
                         changed_file_list *files) {
    rap_arena *arena = lineage->arena;
    const rap_listing *listing = lineage->extent->listing;
    bool *is_recorded = RAP_NEW(arena, bool, listing->files.count);
    for (size_t i = 0; i < lineage->old.sources.count; i++) {
        rap_recorded_source source = lineage->sources[i];
        const char *path =
            rap_url_relative(lineage->extent->root, lineage->old.sources.items[i].url);
        if (source.state == RAP_RECORDED_SAME || source.state == RAP_RECORDED_CHANGED)
            is_recorded[source.listed] = true;
        if (source.state == RAP_RECORDED_CHANGED) {
            const rap_object *object = &listing->files.items[source.listed].object;
            *RAP_PUSH(arena, changes) =
                (rap_file_change){object->path, RAP_FILE_REPLACED, .object = object};
            *RAP_PUSH(arena, files) = (changed_file){source.listed, i};
        } else if (source.state == RAP_RECORDED_GONE && path) {
            *RAP_PUSH(arena, changes) = (rap_file_change){path, .kind = RAP_FILE_REMOVED};
            *RAP_PUSH(arena, files) = (changed_file){SIZE_MAX, i};
        }
    }
    for (size_t i = 0; i < listing->files.count; i++) {
        if (is_recorded[i]) continue;
        const rap_object *object = &listing->files.items[i].object;
        *RAP_PUSH(arena, changes) =
            (rap_file_change){object->path, RAP_FILE_ADDED, .object = object};
        *RAP_PUSH(arena, files) = (changed_file){i, SIZE_MAX};
    }
}

static bool have_same_markers(const rap_source_state *a, const rap_source_state *b) {
    bool is_same = a->markers.count == b->markers.count;
    for (size_t i = 0; is_same && i < a->markers.count; i++)
        is_same = strcmp(a->markers.items[i].folder, b->markers.items[i].folder) == 0;
    return is_same;
}

rap_status rap_sync_find_holds(rap_lineage *lineage, const char *wait_for, rap_sync_holds *out) {
    const rap_listing *listing = lineage->extent->listing;
    *out = (rap_sync_holds){.is_held = RAP_NEW(lineage->arena, bool, listing->files.count)};
    if (listing->kind != RAP_LISTING_FILES) return RAP_OK;
    rap_source_state before = {0};
    if (lineage->old.source_state.size)
        RAP_TRY(rap_source_state_unpack(lineage->arena, lineage->old.source_state, &before));
    rap_file_change_list changes = {0};
    changed_file_list files = {0};
    list_changes(lineage, &changes, &files);
    int64_t now = rap_unix_now();
    rap_source_look look = {listing, now, now, .marker = *wait_for ? wait_for : NULL};
    out->state = rap_settle_decide(&look, &before, &changes, lineage->arena);
    out->has_other_markers =
        !have_same_markers(&before, &out->state) ||
        (lineage->old.is_synced && strcmp(wait_for, lineage->old.wait_for) != 0);
    for (size_t i = 0; i < changes.count; i++) {
        if (!changes.items[i].is_deferred) continue;
        changed_file file = files.items[i];
        if (file.listed != SIZE_MAX) out->is_held[file.listed] = true;
        if (file.recorded != SIZE_MAX) lineage->sources[file.recorded].state = RAP_RECORDED_HELD;
    }
    return RAP_OK;
}

/* ---- Updating ---- */

static bool is_sound(const rap_lineage *lineage, size_t number) {
    return lineage->batches[number].present_files ==
               lineage->old.batches.items[number].files.count &&
           !has_source(lineage, number, RAP_RECORDED_CHANGED) &&
           !has_source(lineage, number, RAP_RECORDED_GONE);
}

static rap_status replace_batch(rap_lineage *lineage, const rap_sync_holds *holds, size_t number) {
    if (has_source(lineage, number, RAP_RECORDED_HELD))
        RAP_TRY(rap_backlog_check(&holds->state.backlog, false));
    rap_lineage_rewrite_batch(lineage, number);
    return RAP_OK;
}

rap_status rap_sync_plan_update(rap_lineage *lineage, const rap_sync_holds *holds) {
    size_t count = lineage->extent->listing->files.count;
    for (size_t i = 0; i < count; i++)
        lineage->is_read[i] = lineage->is_read_whole[i] = !holds->is_held[i];
    for (size_t i = 0; i < lineage->old.sources.count; i++) {
        rap_recorded_source source = lineage->sources[i];
        if (source.state != RAP_RECORDED_SAME) continue;
        lineage->is_read[source.listed] = lineage->is_read_whole[source.listed] = false;
    }
    bool has_new = memchr(lineage->is_read, true, count) != NULL;
    for (size_t i = 0; i < lineage->old.batches.count; i++) {
        bool is_empty = !lineage->old.batches.items[i].sources.count;
        if (!is_sound(lineage, i) || (is_empty && has_new))
            RAP_TRY(replace_batch(lineage, holds, i));
    }
    return RAP_OK;
}

rap_status rap_sync_plan_refill(rap_lineage *lineage, const rap_sync_holds *holds, rap_names claims,
                                bool *has_more) {
    RAP_ARENA(scratch);
    g_autoptr(GHashTable) folders = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < claims.count; i++)
        g_hash_table_add(folders, (void *)rap_manifest_folder_of(&scratch, claims.items[i]));
    *has_more = false;
    for (size_t i = 0; i < lineage->old.batches.count; i++) {
        const char *path = lineage->old.batches.items[i].files.items[0].path;
        if (lineage->batches[i].is_replaced ||
            !g_hash_table_contains(folders, rap_manifest_folder_of(&scratch, path)))
            continue;
        RAP_TRY(replace_batch(lineage, holds, i));
        *has_more = true;
    }
    return RAP_OK;
}

/* ---- Merging ---- */

typedef struct {
    size_t number;
    const rap_manifest_batch *batch;
    double size;
} sized_batch;

typedef RAP_VECTOR(sized_batch) batch_list;

static sized_batch measure(const rap_lineage *lineage, size_t number) {
    sized_batch out = {number, .batch = &lineage->old.batches.items[number]};
    for (size_t i = 0; i < out.batch->files.count; i++)
        out.size += (double)out.batch->files.items[i].size;
    return out;
}

static int compare_sizes(const void *left, const void *right) {
    const sized_batch *a = left, *b = right;
    return a->size != b->size ? RAP_COMPARE(b->size, a->size) : RAP_COMPARE(a->number, b->number);
}

static int compare_hashes(const void *a, const void *b) {
    return RAP_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* The lowest hashes of all are a fair sample of the keys, and each batch lists those that it has.
 */
static bool are_most_keys_in_all(const batch_list *batches) {
    RAP_ARENA(scratch);
    rap_key_hashes all = {0};
    size_t sample_size = 0, keys = 0, everywhere = 0;
    for (size_t i = 0; i < batches->count; i++) {
        const rap_key_hashes *own = &batches->items[i].batch->key_hashes;
        sample_size = RAP_MAX(sample_size, own->count);
        for (size_t j = 0; j < own->count; j++) *RAP_PUSH(&scratch, &all) = own->items[j];
    }
    rap_sort(all.items, all.count, sizeof *all.items, compare_hashes);
    for (size_t first = 0, end = 0; first < all.count && keys < sample_size; first = end, keys++) {
        while (end < all.count && all.items[end] == all.items[first]) end++;
        everywhere += end - first == batches->count;
    }
    /* Short of a half, to allow for the sample's error. */
    return 5 * everywhere >= 2 * keys;
}

static bool is_quiet(const rap_lineage *lineage, const batch_list *batches) {
    for (size_t i = 0; i < batches->count; i++)
        if (lineage->old.generation - batches->items[i].batch->generation < QUIET_RUNS)
            return false;
    return true;
}

/* All batches become one, but for those that dwarf the rest. */
static void plan_quiet_folder(rap_lineage *lineage, const batch_list *batches) {
    size_t first = batches->count;
    double smaller = 0;
    for (size_t i = batches->count; i-- > 0;) {
        if (smaller > 0 && batches->items[i].size <= MOST_SIZE_RATIO * smaller) first = i;
        smaller += batches->items[i].size;
    }
    for (; first < batches->count; first++)
        rap_lineage_rewrite_batch(lineage, batches->items[first].number);
}

/* The smallest batches are merged until few enough are left, and with them each next one whose rows
 * have been through no more merges. For days of one size, no order writes a row fewer times. */
static void plan_growing_folder(rap_lineage *lineage, const batch_list *batches) {
    size_t count = batches->count;
    if (count <= MOST_READS) return;
    size_t most = MOST_READS + !are_most_keys_in_all(batches);
    if (count <= most) return;
    uint32_t merges = 0;
    double size = 0;
    while (count > 0) {
        const sized_batch *next = &batches->items[--count];
        if (count + 1 < most &&
            (next->batch->merges > merges || next->size > MOST_SIZE_RATIO * size))
            return;
        size += next->size;
        merges = RAP_MAX(merges, next->batch->merges);
        rap_lineage_rewrite_batch(lineage, next->number);
    }
}

static void plan_folder(rap_lineage *lineage, batch_list *batches) {
    rap_sort(batches->items, batches->count, sizeof *batches->items, compare_sizes);
    (is_quiet(lineage, batches) ? plan_quiet_folder : plan_growing_folder)(lineage, batches);
}

void rap_sync_plan_merge(rap_lineage *lineage) {
    RAP_ARENA(scratch);
    g_autoptr(GHashTable) folders = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < lineage->old.batches.count; i++) {
        if (!is_sound(lineage, i) || has_source(lineage, i, RAP_RECORDED_HELD)) continue;
        const char *folder =
            rap_manifest_folder_of(&scratch, lineage->old.batches.items[i].files.items[0].path);
        batch_list *batches = g_hash_table_lookup(folders, folder);
        if (!batches)
            g_hash_table_insert(folders, (void *)folder,
                                batches = RAP_NEW(&scratch, batch_list, 1));
        *RAP_PUSH(&scratch, batches) = measure(lineage, i);
    }
    GHashTableIter each;
    g_hash_table_iter_init(&each, folders);
    for (void *batches; g_hash_table_iter_next(&each, NULL, &batches);)
        plan_folder(lineage, batches);
}

void rap_sync_count_merges(const rap_lineage *lineage, bool is_merge) {
    RAP_ARENA(scratch);
    g_autoptr(GHashTable) added = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < lineage->new_batches.count; i++) {
        rap_manifest_batch *batch = &lineage->new_batches.items[i];
        g_hash_table_insert(
            added, (void *)rap_manifest_folder_of(&scratch, batch->files.items[0].path), batch);
    }
    for (size_t i = 0; i < lineage->old.batches.count; i++) {
        const rap_manifest_batch *old = &lineage->old.batches.items[i];
        if (!lineage->batches[i].is_replaced) continue;
        rap_manifest_batch *batch =
            g_hash_table_lookup(added, rap_manifest_folder_of(&scratch, old->files.items[0].path));
        if (batch) batch->merges = RAP_MAX(batch->merges, old->merges + is_merge);
    }
}

/* ---- Tidying ---- */

static bool is_expired(const rap_folder_contents *folder, const rap_object *file, int64_t keep) {
    return folder->read_at - rap_store_retired_at(file) >= keep;
}

static bool is_dead(GHashTable *live, const rap_object *file) {
    return rap_store_may_retire(file->path) && !g_hash_table_contains(live, file->path);
}

bool rap_sync_is_untidy(const rap_folder_contents *folder, int64_t keep_replaced) {
    g_autoptr(GHashTable) live = rap_manifest_index_files(&folder->manifest);
    bool is_untidy = false;
    for (size_t i = 0; i < folder->files.count; i++)
        is_untidy |= is_dead(live, &folder->files.items[i]);
    for (size_t i = 0; i < folder->retired.count; i++)
        is_untidy |= is_expired(folder, &folder->retired.items[i], keep_replaced);
    return is_untidy;
}

rap_status rap_sync_tidy(const rap_folder_contents *folder, const rap_manifest *manifest,
                         int64_t keep_replaced) {
    g_autoptr(GHashTable) live = rap_manifest_index_files(manifest);
    for (size_t i = 0; i < folder->files.count; i++) {
        if (!is_dead(live, &folder->files.items[i])) continue;
        RAP_TRY(rap_folder_lock_check(folder->lock));
        RAP_TRY(rap_store_retire(folder->context, &folder->files.items[i]));
    }
    for (size_t i = 0; i < folder->retired.count; i++)
        if (is_expired(folder, &folder->retired.items[i], keep_replaced))
            RAP_TRY(rap_folder_contents_delete(folder, folder->retired.items[i].path));
    return RAP_OK;
}
