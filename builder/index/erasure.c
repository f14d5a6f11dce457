#include "builder/index/erasure.h"

#include "builder/index/plan.h"
#include "lib/base/random.h"
#include "lib/index/hidden_writer.h"

enum { MAX_STARTS = 16 };

typedef struct {
    const rap_catalog *catalog;
    const rap_context *context;
    uint64_t memory;
    const rap_hiding_state *state;
    rap_hidden_hashes leaving;
    bool erases;
} reindexing;

/* The list does not know whose rows were erased from a file that it does not cover. So that file is
 * read whole, and then it can be covered. */
static rap_status is_due(const reindexing *self, const rap_file *file, bool *out) {
    const rap_hidden_list *list = self->state->list;
    const rap_hidden_file *covered = rap_hidden_list_find_file(list, file);
    const rap_omission *omission = &file->omission;
    *out = !rap_hidden_list_explains(list, file);
    if (!covered) *out |= omission->row_count && (self->erases || self->leaving.count);
    if (covered) *out |= self->erases && covered->row_count > omission->row_count;
    if (*out || !omission->row_count || !self->leaving.count) return RAP_OK;
    RAP_ARENA(scratch);
    rap_omission after;
    RAP_TRY(rap_hidden_list_omission(list, self->context, file, self->leaving, &scratch,
                                     &(rap_row_runs){0}, &after));
    *out = after.file_epochs[1] != omission->file_epochs[0] &&
           after.file_epochs[1] != omission->file_epochs[1];
    return RAP_OK;
}

static rap_status fail_stale(const rap_version *version, const rap_file *file) {
    return rap_status_with_hint(
        rap_fail(RAP_FAILED_PRECONDITION,
                 "%s holds hidden keys and must be read again, but has changed or gone",
                 file->path),
        "run `rap index %s%s` first", version->name, version->paused ? " --resume" : "");
}

static rap_status fail_busy(const char *name) {
    return rap_status_with_hint(rap_fail(RAP_ABORTED, "other writers kept changing %s", name),
                                "try again");
}

static bool is_lost_race(rap_status status) {
    return rap_status_code(status) == RAP_ABORTED;
}

static bool has_same_indexes(const rap_version *a, const rap_version *b) {
    bool is_same = rap_uuid_equal(a->uuid, b->uuid) && a->index_count == b->index_count;
    for (size_t i = 1; is_same && i < a->index_count; i++)
        is_same = rap_version_find_secondary(b, a->dataset.by.items[i - 1]) == i;
    return is_same;
}

/* Commits a run over the files `replaced`, less those that other writers have changed meanwhile. So
 * a long erasure gets through beside a watcher. */
static rap_status commit(const reindexing *self, const rap_run *run, const rap_file_list *replaced,
                         rap_run_output output) {
    RAP_ARENA(arena);
    const rap_version *version = self->state->snapshot.version, *latest;
    RAP_TRY(rap_catalog_latest(self->catalog, self->context, version->name, &arena, &latest));
    if (!has_same_indexes(version, latest)) return fail_busy(version->name);
    rap_base base;
    RAP_TRY(rap_base_open(self->catalog, self->context, latest, &arena, &base));
    rap_draft draft = {
        .base = &base,
        .dataset = latest->dataset,
        .table_schema = rap_format_has_schema(latest->dataset.table_format) ? latest->schema : NULL,
        .is_erasure = true,
        .is_exclusive = true};
    *RAP_PUSH(&arena, &draft.outputs) = output;
    for (size_t i = 0; i < replaced->count; i++)
        if (!rap_base_schema_of(&base, replaced->items[i]))
            *RAP_PUSH(&arena, &draft.removed) = run->inputs[i].file.id;
    return rap_publish(self->catalog, self->context, version->name, &draft, &arena,
                       &(rap_published){0});
}

/* The source is listed, since only its listing gives a table's deletes and partition values. */
static rap_status read_again(const reindexing *self, const rap_file_list *due, uint64_t *count) {
    RAP_ARENA(arena);
    const rap_version *version = self->state->snapshot.version;
    const rap_index_request request = {
        .name = version->name, .resume = true, .allow_empty = true, .memory = self->memory};
    rap_base base;
    rap_build_plan plan;
    RAP_TRY(rap_base_open(self->catalog, self->context, version, &arena, &base));
    RAP_TRY(rap_build_plan_start(self->context, &request, &base, &arena, &plan));

    rap_input_list inputs = {0};
    rap_file_list replaced = {0};
    const rap_file *stale = NULL;
    uint64_t id = rap_random_u64();
    const rap_input *kept = plan.kept.items;
    for (size_t i = 0, next = 0; i < due->count; i++) {
        const rap_file *file = due->items[i];
        while (next < plan.kept.count && strcmp(kept[next].file.path, file->path) < 0) next++;
        if (next == plan.kept.count || kept[next].file.id != file->id) {
            stale = file;
            continue;
        }
        *RAP_PUSH(&arena, &inputs) = (rap_input){.listed = kept[next].listed, .file.id = id++};
        *RAP_PUSH(&arena, &replaced) = file;
    }
    if (stale && !inputs.count) return fail_stale(version, stale);

    rap_index_spec spec;
    RAP_TRY(rap_index_spec_bind(&arena, &version->dataset, version->schema, (rap_names){0}, &spec));
    plan.build.pins_files = true;
    const rap_run run = {.build = &plan.build,
                         .spec = &spec,
                         .inputs = inputs.items,
                         .input_count = inputs.count,
                         .hidden = self->state->list,
                         .leaving = self->leaving};
    const rap_uploader uploader =
        rap_publish_uploader(self->catalog, self->context, version->name, &arena);
    rap_run_output output;
    RAP_TRY(rap_run_build(&run, &uploader, &arena, &output));
    rap_status status = commit(self, &run, &replaced, output);
    for (int tries = 1; is_lost_race(status) && tries < MAX_STARTS; tries++) {
        rap_status_free(status);
        status = commit(self, &run, &replaced, output);
    }
    RAP_TRY(status);
    *count += inputs.count;
    return stale ? fail_stale(version, stale) : RAP_OK;
}

/* Reads the files that are due, and adds them to `*count`. */
static rap_status reindex(const reindexing *self, uint64_t *count) {
    RAP_ARENA(arena);
    const rap_snapshot *snapshot = &self->state->snapshot;
    rap_file_list due = {0};
    for (size_t rank = 0; rank < snapshot->file_count; rank++) {
        bool is_wanted;
        RAP_TRY(is_due(self, snapshot->files[rank].file, &is_wanted));
        if (is_wanted) *RAP_PUSH(&arena, &due) = snapshot->files[rank].file;
    }
    return due.count ? read_again(self, &due, count) : RAP_OK;
}

/* Drops the failure of a start that lost to another writer, unless there have been too many. */
static rap_status forgive_race(rap_status status, int starts) {
    if (!is_lost_race(status) || starts >= MAX_STARTS) return status;
    rap_status_free(status);
    return RAP_OK;
}

/* Each start is followed by another, which sees what other writers did to the list meanwhile. Only
 * the first `erasures` that read anything erase, since a watcher may bring new files for ever. */
static rap_status settle(const rap_catalog *catalog, const rap_context *context, const char *name,
                         uint64_t memory, int erasures, uint64_t *file_count) {
    *file_count = 0;
    for (int starts = 1; starts <= MAX_STARTS; starts++) {
        RAP_ARENA(arena);
        rap_hiding_state state;
        RAP_TRY(rap_hidden_list_find(catalog, context, name, NULL, &arena, &state.list));
        if (!state.list) return RAP_OK;
        RAP_TRY(rap_hiding_cover(catalog, context, name));
        RAP_TRY(rap_hiding_open(catalog, context, name, &arena, &state));
        uint64_t before = *file_count;
        const reindexing self = {catalog, context, memory, &state, .erases = erasures > 0};
        rap_status status = reindex(&self, file_count);
        if (!status && *file_count == before) return rap_hidden_list_sweep(catalog, context, name);
        erasures -= !status;
        RAP_TRY(forgive_race(status, starts));
    }
    return fail_busy(name);
}

/* The second erasure is for the files that the first had to read whole. */
rap_status rap_erasure_run(const rap_catalog *catalog, const rap_context *context, const char *name,
                           uint64_t memory, uint64_t *file_count) {
    return settle(catalog, context, name, memory, 2, file_count);
}

rap_status rap_erasure_mend(const rap_catalog *catalog, const rap_context *context,
                            const char *name, uint64_t memory) {
    return settle(catalog, context, name, memory, 0, &(uint64_t){0});
}

/* It ends with a look that finds nothing to do, in case an erasure ran beside it. */
rap_status rap_erasure_unhide(const rap_catalog *catalog, const rap_context *context,
                              const rap_hiding_request *request, uint64_t memory,
                              rap_hiding_outcome *out) {
    *out = (rap_hiding_outcome){0};
    for (int starts = 0; starts < MAX_STARTS;) {
        RAP_ARENA(arena);
        rap_hiding_state state;
        reindexing self = {catalog, context, memory, &state, .erases = false};
        RAP_TRY(rap_hiding_open(catalog, context, request->name, &arena, &state));
        RAP_TRY(rap_hiding_find(&state, context, request, &arena, &self.leaving));
        out->changed = RAP_MAX(out->changed, self.leaving.count);
        out->hidden = rap_hidden_list_count(state.list);
        if (!state.list) return RAP_OK;
        uint64_t read = 0;
        rap_status status = reindex(&self, &read);
        if (status || read)
            RAP_TRY(forgive_race(status, ++starts));
        else if (self.leaving.count)
            RAP_TRY(rap_hiding_remove(catalog, context, &state, self.leaving, &(bool){false}));
        else
            return RAP_OK;
    }
    return fail_busy(request->name);
}
