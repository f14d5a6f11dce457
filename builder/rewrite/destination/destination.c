#include "builder/rewrite/destination/destination.h"

#include "builder/rewrite/destination/contents.h"
#include "builder/rewrite/destination/lineage.h"
#include "builder/rewrite/destination/old_files.h"
#include "builder/rewrite/destination/sync.h"
#include "lib/base/random.h"
#include "lib/rows/schema.h"
#include "lib/store/retired.h"
#include "lib/store/url.h"

#include <pthread.h>

typedef RAP_VECTOR(uint32_t) source_places;

struct rap_destination {
    const rap_rewrite_options *options;
    rap_arena *arena;
    rap_source_extent source;
    rap_folder_contents folder;
    rap_object_list existing;  /* Data files that no killed run left. */
    rap_object_list leftovers; /* The others. */
    rap_lineage lineage;
    rap_listing input;
    RAP_VECTOR(source_places)
    origins;                     /* For each file of the input, its rows' places in the source. */
    RAP_VECTOR(bool) is_witness; /* Likewise. */
    bool reads_itself;
    const rap_names *table_folders;
    rap_sync_holds holds;
    const rap_field *earlier_schema, *earlier_stored; /* Of the batches that --sync keeps. */
    rap_bytes schema, stored_schema;                  /* For the manifest, with the next. */
    rap_meanings meanings;
    const char *name_prefix;
    rap_stale_paths stale; /* What --overwrite deletes, unless it writes that path. */
    bool is_claimed;
    pthread_mutex_t mutex;
    GHashTable *created;
};

static void free_destination(void *object) {
    rap_destination *self = object;
    g_hash_table_destroy(self->created);
    pthread_mutex_destroy(&self->mutex);
}

const char *rap_destination_url(const rap_destination *destination, const char *path,
                                rap_arena *arena) {
    return rap_url_join(arena, destination->folder.url, path);
}

const rap_listing *rap_destination_source(const rap_destination *destination) {
    return destination->source.listing;
}

const rap_listing *rap_destination_input(const rap_destination *destination) {
    return &destination->input;
}

const bool *rap_destination_witnesses(const rap_destination *destination) {
    return destination->is_witness.items;
}

size_t rap_destination_skipped_files(const rap_destination *destination) {
    size_t count = 0;
    for (size_t i = 0; i < destination->source.listing->files.count; i++)
        count += !destination->lineage.is_read[i];
    return count;
}

static bool syncs(const rap_destination *self) {
    return self->options->existing == RAP_EXISTING_SYNC;
}

/* The destination's own files have been through some options, and are in their folders. */
const rap_rewrite_options *rap_destination_options(const rap_destination *destination,
                                                   rap_arena *arena) {
    rap_rewrite_options *out = rap_arena_duplicate(arena, destination->options, sizeof *out);
    if (destination->reads_itself) out->drops = out->roundings = out->partition_by = (rap_names){0};
    return out;
}

const rap_names *rap_destination_table_folders(const rap_destination *destination) {
    return destination->table_folders;
}

bool rap_destination_wants_rows(const rap_destination *destination, size_t file,
                                const char *folder) {
    return destination->reads_itself ||
           rap_lineage_wants_rows(&destination->lineage, destination->origins.items[file].items[0],
                                  folder);
}

bool rap_destination_keeps_files(const rap_destination *destination) {
    for (size_t i = 0; i < destination->lineage.old.batches.count; i++)
        if (!destination->lineage.batches[i].is_replaced) return true;
    return false;
}

const rap_field *rap_destination_earlier_columns(const rap_destination *destination) {
    return destination->earlier_stored;
}

static rap_bytes pack_schema(const rap_field *schema, rap_arena *arena) {
    rap_buffer packed = {0};
    rap_schema_pack(&packed, schema);
    return rap_buffer_release(&packed, arena);
}

rap_status rap_destination_set_schema(rap_destination *destination, const rap_field *schema,
                                      const rap_field *stored, rap_meanings meanings) {
    if (destination->reads_itself) return RAP_OK;
    destination->schema = pack_schema(schema, destination->arena);
    destination->stored_schema = pack_schema(stored, destination->arena);
    destination->meanings = meanings;
    if (!destination->earlier_schema) return RAP_OK;
    if (!rap_sync_schema_fits(destination->earlier_schema, schema))
        return rap_fail(RAP_NEEDS_REBUILD, "the source's columns have changed");
    if (!rap_sync_meanings_fit(&destination->folder.manifest, meanings))
        return rap_fail(RAP_NEEDS_REBUILD,
                        "a column's Arrow type or ordered categories have changed");
    return RAP_OK;
}

const rap_object *rap_destination_kept_file(const rap_destination *destination) {
    const rap_object_list *files = &destination->existing;
    bool keeps = destination->options->existing == RAP_EXISTING_APPEND;
    for (size_t i = 0; keeps && i < files->count; i++)
        if (rap_store_may_retire(files->items[i].path)) return &files->items[i];
    return NULL;
}

const char *rap_destination_name_prefix(const rap_destination *destination) {
    return destination->name_prefix;
}

/* ---- Opening ---- */

/* Of another source's killed run, only the files that the manifest lacks are known to be its own.
 */
static rap_status separate_leftovers(rap_destination *self) {
    const rap_folder_contents *folder = &self->folder;
    const char *source = rap_url_display(self->arena, self->source.listing->source);
    bool is_foreign =
        !syncs(self) && folder->is_unfinished && strcmp(folder->marker.source, source) != 0;
    if (is_foreign && self->options->existing != RAP_EXISTING_OVERWRITE)
        return rap_folder_contents_fail_unfinished(folder,
                                                   "run that rewrite again, or pass --overwrite");
    g_autoptr(GHashTable) claims = rap_claims_index(folder->marker.claims);
    g_autoptr(GHashTable) recorded = rap_manifest_index_files(&folder->manifest);
    for (size_t i = 0; i < folder->files.count; i++) {
        const rap_object *file = &folder->files.items[i];
        bool is_recorded = g_hash_table_contains(recorded, file->path);
        bool is_left =
            rap_claims_include(claims, file->path)
                ? !(is_foreign && is_recorded)
                : folder->manifest.is_synced && !is_recorded && rap_store_may_retire(file->path);
        rap_object_list *list = is_left ? &self->leftovers : &self->existing;
        *RAP_PUSH(self->arena, list) = *file;
    }
    return RAP_OK;
}

static void add_input(rap_destination *self, rap_listed_file file, source_places origins,
                      bool is_witness) {
    *RAP_PUSH(self->arena, &self->is_witness) = is_witness;
    *RAP_PUSH(self->arena, &self->input.files) = file;
    *RAP_PUSH(self->arena, &self->origins) = origins;
}

static void choose_source_files(rap_destination *self) {
    const rap_listing *source = self->source.listing;
    self->input = *source;
    memset(&self->input.files, 0, sizeof self->input.files);
    self->origins.count = self->is_witness.count = 0;
    for (uint32_t i = 0; i < source->files.count; i++)
        if (self->lineage.is_read[i] || self->lineage.is_witness[i])
            add_input(self, source->files.items[i],
                      (source_places){rap_arena_duplicate(self->arena, &i, sizeof i), 1, 1},
                      !self->lineage.is_read[i]);
}

static rap_status fail_with_more_input(rap_destination *self) {
    choose_source_files(self);
    return rap_fail(RAP_HAS_MORE_INPUT, "more of the source must be read");
}

rap_status rap_destination_note_forms(rap_destination *destination, const uint64_t *forms) {
    rap_lineage *lineage = &destination->lineage;
    if (destination->reads_itself) return RAP_OK;
    for (size_t i = 0; i < destination->origins.count; i++)
        lineage->forms[destination->origins.items[i].items[0]] = forms[i];
    if (!destination->earlier_schema) return RAP_OK;
    for (size_t i = 0; i < lineage->old.sources.count; i++)
        if (!lineage->old.sources.items[i].form)
            return rap_fail(RAP_NEEDS_REBUILD, "the manifest does not describe the source's files");
    if (!rap_sync_needs_witnesses(lineage)) return RAP_OK;
    rap_sync_call_witnesses(lineage);
    return fail_with_more_input(destination);
}

/* The files of the replaced batches, the oldest first, so that equal rows keep their order. */
static rap_status choose_own_files(rap_destination *self) {
    const rap_lineage *lineage = &self->lineage;
    self->input = (rap_listing){
        .kind = RAP_LISTING_FILES, .source = self->folder.url, .root = self->folder.url};
    g_autoptr(GHashTable) objects = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < self->existing.count; i++)
        g_hash_table_insert(objects, (void *)self->existing.items[i].path,
                            &self->existing.items[i]);
    for (size_t i = 0; i < lineage->old.batches.count; i++) {
        const rap_manifest_batch *batch = &lineage->old.batches.items[i];
        if (!lineage->batches[i].is_replaced) continue;
        source_places origins = {0};
        for (size_t j = 0; j < batch->sources.count; j++)
            *RAP_PUSH(self->arena, &origins) =
                (uint32_t)lineage->sources[batch->sources.items[j]].listed;
        for (size_t j = 0; j < batch->files.count; j++) {
            const rap_object *object = g_hash_table_lookup(objects, batch->files.items[j].path);
            rap_listed_file file = {.object = *object};
            RAP_TRY(rap_partitions_parse(self->arena, object->path, &file.constants));
            add_input(self, file, origins, false);
        }
    }
    return RAP_OK;
}

static rap_status read_earlier_schemas(rap_destination *self) {
    const rap_manifest *old = &self->folder.manifest;
    self->schema = old->schema;
    self->stored_schema = old->stored_schema;
    self->meanings = old->meanings;
    if (!old->batches.count || self->options->rebuilds) return RAP_OK;
    rap_status status = rap_schema_unpack(self->arena, old->schema, &self->earlier_schema);
    if (!status) status = rap_schema_unpack(self->arena, old->stored_schema, &self->earlier_stored);
    if (!status && (self->earlier_schema->kind != RAP_KIND_STRUCT ||
                    self->earlier_stored->kind != RAP_KIND_STRUCT))
        status = rap_fail(RAP_DATA_LOSS, "its schema is corrupt");
    return rap_status_prefix(status, "%s/" RAP_MANIFEST_NAME, self->folder.url);
}

/* Packed blobs and cogroups cannot go through a rewrite again, so they are merged from the source.
 */
static rap_status plan_sync(rap_destination *self) {
    const rap_rewrite_options *options = self->options;
    rap_lineage *lineage = &self->lineage;
    RAP_TRY(rap_sync_check(options, &self->folder, lineage));
    RAP_TRY(read_earlier_schemas(self));
    rap_sync_find_refiled_sources(lineage);
    RAP_TRY(rap_sync_find_holds(lineage, options->wait_for, &self->holds));
    if (options->rebuilds) RAP_TRY(rap_backlog_check(&self->holds.state.backlog, false));
    if (options->merges)
        rap_sync_plan_merge(lineage);
    else if (options->rebuilds)
        rap_lineage_plan_overwrite(lineage);
    else
        RAP_TRY(rap_sync_plan_update(lineage, &self->holds));
    self->reads_itself = options->merges && !options->blobs.count && !options->cogroup;
    if (self->reads_itself) self->earlier_stored = NULL;
    if (!options->merges && rap_sync_has_lost_form(lineage)) rap_sync_call_witnesses(lineage);

    const rap_field *table = self->source.listing->schema;
    if (table && !options->partition_by.count && !options->rebuilds)
        RAP_TRY(rap_sync_recall_partitioning(lineage, &self->table_folders));

    /* A table's columns can change with no file changing. One batch is enough to show a new one. */
    if (!table || !self->earlier_schema || options->merges ||
        rap_field_equal(table, self->earlier_schema))
        return RAP_OK;
    if (!memchr(lineage->is_read, true, self->source.listing->files.count))
        rap_lineage_rewrite_batch(lineage, lineage->old.batches.count - 1);
    return rap_destination_set_schema(self, table, table, (rap_meanings){0});
}

static rap_status plan_append(rap_destination *self) {
    if (!self->folder.manifest.is_synced) return rap_lineage_plan_append(&self->lineage);
    return rap_status_with_hint(
        rap_fail(RAP_FAILED_PRECONDITION, "%s is kept by --sync", self->folder.url),
        "pass --sync in place of --append");
}

/* Reads the folder, if it exists, and plans the run from nothing but that. */
static rap_status make_plan(rap_destination *self, bool folder_exists) {
    rap_folder_contents *folder = &self->folder;
    if (folder_exists) RAP_TRY(rap_folder_contents_read(folder, &self->source, self->arena));
    self->existing.count = self->leftovers.count = self->origins.count = self->is_witness.count = 0;
    RAP_TRY(separate_leftovers(self));
    if (self->existing.count && self->options->existing == RAP_EXISTING_REFUSE)
        return rap_folder_contents_fail_holds(
            &self->folder, self->existing.items[0].path,
            "pass --sync to bring it up to date, --overwrite to replace its Parquet "
            "files, or --append to keep them");
    self->lineage = rap_lineage_new(&self->source, folder->manifest, self->existing, self->arena);
    self->name_prefix = folder->manifest.generation || syncs(self)
                            ? rap_store_retirable_prefix(rap_random_u64(), self->arena)
                            : rap_first_run_prefix(self->source.listing->source, self->arena);
    if (syncs(self))
        RAP_TRY(plan_sync(self));
    else if (self->options->existing == RAP_EXISTING_APPEND)
        RAP_TRY(plan_append(self));
    else
        rap_lineage_plan_overwrite(&self->lineage);
    if (self->reads_itself) return choose_own_files(self);
    choose_source_files(self);
    return RAP_OK;
}

/* Whether a pass of --sync has a manifest to commit. */
static bool has_changes(const rap_destination *self) {
    const rap_lineage *lineage = &self->lineage;
    for (size_t i = 0; i < lineage->old.batches.count; i++)
        if (lineage->batches[i].is_replaced) return true;
    if (self->options->merges) return false;
    return self->input.files.count || !lineage->old.batches.count || self->holds.has_other_markers;
}

/* A --sync with nothing to do writes nothing, not even a lease. */
static rap_status lock_and_plan(rap_destination *self) {
    rap_folder_contents *folder = &self->folder;
    bool is_local = rap_url_is_local(folder->url);
    if (is_local && !g_file_test(folder->url, G_FILE_TEST_IS_DIR)) return make_plan(self, false);
    if (!is_local && syncs(self)) {
        RAP_TRY(make_plan(self, true));
        if (!has_changes(self) && !rap_sync_is_untidy(folder, self->options->keep_replaced))
            return RAP_OK;
    }
    RAP_TRY(rap_folder_contents_lock(folder, self->arena));
    RAP_TRY(make_plan(self, true));
    if (!syncs(self) || self->options->merges) return RAP_OK;
    RAP_TRY(rap_sync_tidy(folder, &folder->manifest, self->options->keep_replaced));
    folder->files = self->existing;
    folder->retired.count = 0;
    return RAP_OK;
}

rap_status rap_destination_open(const rap_rewrite_options *options, const rap_listing *source,
                                rap_arena *arena, rap_destination **out) {
    rap_destination *self = *out = RAP_NEW(arena, rap_destination, 1);
    *self =
        (rap_destination){.options = options,
                          .arena = arena,
                          .source = rap_source_extent_of(options->context, source, arena),
                          .folder.context = options->context,
                          .mutex = PTHREAD_MUTEX_INITIALIZER,
                          .created = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL)};
    rap_arena_defer(arena, free_destination, self);
    rap_folder_contents *folder = &self->folder;
    RAP_TRY(rap_url_parse(arena, options->destination, &folder->url));
    RAP_TRY(rap_overlap_check_folder(options->context, &self->source, folder->url));
    return lock_and_plan(self);
}

/* ---- Claiming ---- */

static rap_status check_claims(rap_destination *self, rap_names claims) {
    for (size_t i = 0; i < claims.count; i++)
        RAP_TRY(rap_overlap_check_file(&self->source, self->folder.url, claims.items[i]));
    if (!claims.count || (syncs(self) && !self->options->rebuilds)) return RAP_OK;
    return rap_old_files_check(self->options, &self->folder, &self->lineage, self->existing, claims,
                               &self->stale);
}

/* A run that is refused leaves no folder behind, so another may have made it since the open. */
static rap_status make_folder(rap_destination *self) {
    rap_folder_contents *folder = &self->folder;
    RAP_TRY(rap_folder_contents_lock(folder, self->arena));
    RAP_TRY(rap_folder_contents_read(folder, &self->source, self->arena));
    if (!folder->files.count && !folder->is_unfinished && !folder->manifest.generation)
        return RAP_OK;
    return rap_status_with_hint(rap_fail(RAP_ABORTED,
                                         "another rewrite has written to %s since this one began",
                                         folder->url),
                                "run it again");
}

/* Readers must go by the manifest before the folder has a file that it does not name. */
static rap_status start_sync(rap_destination *self) {
    rap_folder_contents *folder = &self->folder;
    if (!has_changes(self)) return RAP_OK;
    if (!folder->lock) RAP_TRY(make_folder(self));
    self->is_claimed = true;
    if (folder->manifest.is_synced && folder->manifest.batches.count) return RAP_OK;
    rap_manifest start = folder->manifest;
    start.generation = RAP_MAX(start.generation, 1);
    start.is_synced = start.can_sync = true;
    start.wait_for = self->options->wait_for;
    if (!start.batches.count) start.arguments = self->options->arguments;
    RAP_TRY(rap_folder_lock_check(folder->lock));
    return rap_manifest_write(folder->context, folder->url, &start);
}

/* A key has one row in a folder of cogroups, so such a folder is one batch. Only the rows tell
 * which folders they go to. */
static rap_status claim_for_sync(rap_destination *self, rap_names claims) {
    bool has_more = false;
    if (self->options->cogroup)
        RAP_TRY(rap_sync_plan_refill(&self->lineage, &self->holds, claims, &has_more));
    return has_more ? fail_with_more_input(self) : start_sync(self);
}

rap_status rap_destination_claim(rap_destination *destination, rap_names claims) {
    rap_folder_contents *folder = &destination->folder;
    rap_arena *arena = destination->arena;
    RAP_TRY(check_claims(destination, claims));
    if (syncs(destination)) return claim_for_sync(destination, claims);
    if (!claims.count && !folder->is_unfinished) return RAP_OK;
    if (!folder->lock) RAP_TRY(make_folder(destination));
    for (size_t i = 0; i < destination->leftovers.count; i++)
        RAP_TRY(rap_folder_contents_delete(folder, destination->leftovers.items[i].path));
    for (size_t i = 0; i < folder->marker.claims.count; i++)
        if (rap_path_is_data(folder->marker.claims.items[i]))
            rap_folder_contents_prune(folder, folder->marker.claims.items[i]);

    RAP_TRY(rap_folder_lock_check(folder->lock));
    rap_unfinished_marker marker = {rap_url_display(arena, destination->input.source), claims};
    RAP_TRY(rap_unfinished_marker_write(
        folder->context, rap_destination_url(destination, RAP_UNFINISHED_MARKER, arena), marker));
    destination->is_claimed = true;
    return RAP_OK;
}

/* ---- Writing ---- */

rap_status rap_destination_create(rap_destination *destination, const char *path,
                                  uint32_t permissions, rap_store_writer **out) {
    RAP_ARENA(scratch);
    RAP_TRY(rap_overlap_check_file(&destination->source, destination->folder.url, path));
    RAP_TRY(rap_folder_lock_check(destination->folder.lock));
    pthread_mutex_lock(&destination->mutex);
    g_hash_table_add(destination->created, rap_text_copy(path));
    pthread_mutex_unlock(&destination->mutex);

    rap_put_options put = {.if_absent = destination->options->existing != RAP_EXISTING_OVERWRITE,
                           .skip_folder_sync = true,
                           .permissions = permissions};
    return rap_store_writer_open(destination->folder.context,
                                 rap_destination_url(destination, path, &scratch), &put, out);
}

static uint64_t next_generation(const rap_destination *self) {
    return self->lineage.old.generation + !self->options->merges;
}

static int compare_places(const void *a, const void *b) {
    return RAP_COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

void rap_destination_record(rap_destination *destination, rap_manifest_batch batch) {
    RAP_ARENA(scratch);
    source_places places = {0};
    for (size_t i = 0; i < batch.sources.count; i++) {
        const source_places *origins = &destination->origins.items[batch.sources.items[i]];
        for (size_t j = 0; j < origins->count; j++)
            *RAP_PUSH(&scratch, &places) = origins->items[j];
    }
    rap_sort(places.items, places.count, sizeof *places.items, compare_places);
    rap_manifest_batch added = {.files = batch.files, .generation = next_generation(destination)};
    if (syncs(destination)) added.key_hashes = batch.key_hashes;
    for (size_t i = 0; i < places.count; i++)
        if (i == 0 || places.items[i] != places.items[i - 1])
            *RAP_PUSH(destination->arena, &added.sources) = places.items[i];
    *RAP_PUSH(destination->arena, &destination->lineage.new_batches) = added;
}

/* ---- Closing ---- */

/* Once for each folder, where a sync after each file would double the waits for the disk. */
static rap_status sync_new_names(const rap_destination *self) {
    RAP_ARENA(scratch);
    g_autoptr(GHashTable) synced = g_hash_table_new(g_str_hash, g_str_equal);
    GHashTableIter files;
    g_hash_table_iter_init(&files, self->created);
    for (void *path; g_hash_table_iter_next(&files, &path, NULL);) {
        const char *folder = rap_url_parent(&scratch, rap_destination_url(self, path, &scratch));
        if (g_hash_table_add(synced, (void *)folder)) RAP_TRY(rap_store_sync_folder(folder));
    }
    return RAP_OK;
}

static rap_status write_manifest(const rap_destination *self, rap_manifest *out) {
    if (syncs(self)) rap_sync_count_merges(&self->lineage, self->options->merges);
    *out = rap_lineage_next_manifest(&self->lineage, next_generation(self));
    bool is_whole = self->options->existing != RAP_EXISTING_APPEND || !self->existing.count;
    out->can_sync = self->schema.size && is_whole;
    out->is_synced = syncs(self);
    out->wait_for = self->options->wait_for;
    if (syncs(self)) out->source_state = rap_source_state_pack(self->arena, &self->holds.state);
    out->arguments = self->options->arguments;
    out->schema = self->schema;
    out->stored_schema = self->stored_schema;
    out->meanings = self->meanings;
    RAP_TRY(rap_folder_lock_check(self->folder.lock));
    return rap_manifest_write(self->folder.context, self->folder.url, out);
}

static rap_status commit(const rap_destination *self) {
    const rap_folder_contents *folder = &self->folder;
    for (size_t i = 0; i < self->stale.count; i++)
        if (!g_hash_table_contains(self->created, self->stale.items[i]))
            RAP_TRY(rap_folder_contents_delete(folder, self->stale.items[i]));
    for (size_t i = 0; i < folder->retired.count; i++)
        RAP_TRY(rap_folder_contents_delete(folder, folder->retired.items[i].path));
    rap_manifest next;
    return write_manifest(self, &next);
}

static rap_status commit_sync(const rap_destination *self) {
    rap_manifest next;
    RAP_TRY(write_manifest(self, &next));
    return rap_sync_tidy(&self->folder, &next, INT64_MAX);
}

/* What a failed run put may stand in an old file's place, or have lost to another writer's. A
 * killed run before it may have deleted old files. */
static bool can_undo(const rap_destination *self, rap_status outcome) {
    for (size_t i = 0; i < self->stale.count; i++)
        if (g_hash_table_contains(self->created, self->stale.items[i])) return false;
    return rap_status_code(outcome) != RAP_ALREADY_EXISTS &&
           !(self->folder.is_unfinished && self->stale.count);
}

static rap_status undo(const rap_destination *self) {
    GHashTableIter files;
    g_hash_table_iter_init(&files, self->created);
    for (void *path; g_hash_table_iter_next(&files, &path, NULL);)
        RAP_TRY(rap_folder_contents_delete(&self->folder, path));
    return RAP_OK;
}

rap_status rap_destination_close(rap_destination *destination, rap_status outcome) {
    if (!outcome) outcome = sync_new_names(destination);
    if (!destination->is_claimed || (outcome && !can_undo(destination, outcome))) return outcome;
    if (syncs(destination))
        return outcome ? rap_status_first(outcome, undo(destination)) : commit_sync(destination);
    rap_status status = outcome ? undo(destination) : commit(destination);
    if (!status) status = rap_folder_contents_delete(&destination->folder, RAP_UNFINISHED_MARKER);
    return rap_status_first(outcome, status);
}

rap_status rap_destination_check_holds(const rap_destination *destination) {
    return rap_backlog_check(&destination->holds.state.backlog, true);
}
