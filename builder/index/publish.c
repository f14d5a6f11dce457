#include "builder/index/publish.h"

#include "builder/index/settings.h"
#include "lib/base/log.h"
#include "lib/base/random.h"
#include "lib/index/commit.h"
#include "lib/index/snapshot.h"
#include "lib/index/upkeep.h"

#define MAX_ATTEMPTS 200
#define MAX_BACK_OFF (20 * RAP_MILLISECOND)

rap_status rap_base_open(const rap_catalog *catalog, const rap_context *context,
                         const rap_version *version, rap_arena *arena, rap_base *out) {
    *out = (rap_base){.version = version};
    if (!version) return RAP_OK;
    rap_snapshot snapshot;
    RAP_TRY(rap_snapshot_open(catalog, context, version, arena, &snapshot));
    RAP_RESERVE(arena, &out->files, snapshot.file_count);
    for (size_t i = 0; i < snapshot.file_count; i++)
        out->files.items[out->files.count++] = snapshot.files[i].file;
    return RAP_OK;
}

static int compare_to_path(const void *path, const void *file) {
    return strcmp(path, (*(const rap_file *const *)file)->path);
}

/* The file's place in `base`, or NULL. */
static const rap_file *const *locate(const rap_base *base, const char *path) {
    if (!base->files.count) return NULL;
    return bsearch(path, base->files.items, base->files.count, sizeof(rap_file *), compare_to_path);
}

const rap_file *rap_base_find(const rap_base *base, const char *path) {
    const rap_file *const *found = locate(base, path);
    return found ? *found : NULL;
}

uint64_t rap_publish_find_job(const rap_version *version, const char *job) {
    for (size_t i = 0; version && job && i < version->job_count; i++)
        if (strcmp(version->jobs[i].id, job) == 0) return version->jobs[i].version;
    return 0;
}

/* One try at committing a draft on top of `onto`. */
typedef struct {
    const rap_catalog *catalog;
    const rap_context *context;
    const char *name;
    const rap_draft *draft;
    const rap_file_list *added;
    const rap_base *onto;
    rap_arena *arena;

    bool replace;
    bool *is_gone;         /* For each file of `onto`. */
    rap_file_list live;    /* The new version's files. */
    rap_file_list removed; /* Files of `onto`, and added files that it has already. */
    size_t added_count;
    size_t removed_count;
    rap_recipe recipe;
} attempt;

static bool is_same_state(const rap_file *a, const rap_file *b) {
    return a->size == b->size && a->deletes_digest == b->deletes_digest &&
           strcmp(a->identity, b->identity) == 0;
}

/* Whether `theirs`, which another writer has just indexed, makes `mine` needless or stale. */
static rap_status is_overtaken(const attempt *self, const rap_file *mine, const rap_file *theirs,
                               bool *out) {
    const rap_file *known = rap_base_find(self->draft->base, theirs->path);
    *out = false;
    if (known && known->id == theirs->id) return RAP_OK;
    *out = is_same_state(mine, theirs);
    if (*out) return RAP_OK;
    const rap_object object = {.url = rap_file_url(self->arena, self->draft->dataset.root, mine),
                               .size = mine->size,
                               .identity = mine->identity};
    rap_status status = rap_store_check(self->context, &object);
    if (rap_status_code(status) != RAP_FAILED_PRECONDITION) return status;
    rap_status_free(status);
    *out = true;
    return RAP_OK;
}

static rap_status place_added(attempt *self, const rap_file *file) {
    const rap_file *const *there = self->replace ? NULL : locate(self->onto, file->path);
    bool overtaken = false;
    if (there) RAP_TRY(is_overtaken(self, file, *there, &overtaken));
    *RAP_PUSH(self->arena, overtaken ? &self->removed : &self->live) = file;
    if (there) self->is_gone[there - self->onto->files.items] = !overtaken;
    self->added_count += !overtaken;
    return RAP_OK;
}

static rap_status choose_files(attempt *self) {
    const rap_file_list *had = &self->onto->files, *removed = &self->draft->removed;
    self->is_gone = RAP_NEW(self->arena, bool, had->count);
    for (size_t i = 0; i < removed->count; i++) {
        const rap_file *const *there = locate(self->onto, removed->items[i]->path);
        if (there && (*there)->id == removed->items[i]->id)
            self->is_gone[there - had->items] = true;
    }
    for (size_t i = 0; i < self->added->count; i++)
        RAP_TRY(place_added(self, self->added->items[i]));
    if (!self->added_count) self->removed.count = 0;
    for (size_t i = 0; i < had->count && !self->replace; i++) {
        *RAP_PUSH(self->arena, self->is_gone[i] ? &self->removed : &self->live) = had->items[i];
        self->removed_count += self->is_gone[i];
    }
    return RAP_OK;
}

static rap_status check_serves(const attempt *self, const rap_dataset *dataset,
                               const rap_field *schema) {
    rap_recipe made;
    RAP_TRY(rap_recipe_bind(self->arena, dataset, schema, (rap_names){0}, &made));
    if (rap_recipe_serves(&made, &self->recipe)) return RAP_OK;
    rap_status status = rap_fail(
        RAP_ABORTED, "the new files of %s change the type of a column that its entries hold",
        self->name);
    return rap_status_with_hint(status, "run `rap index %s` by itself, which indexes them all anew",
                                self->name);
}

static rap_status bind(attempt *self) {
    const rap_draft *draft = self->draft;
    const rap_version *version = self->onto->version;
    const rap_field *schema = draft->table_schema;
    if (!schema && !self->live.count && version) schema = version->schema;
    RAP_TRY(rap_union_bind(self->arena, &draft->dataset, schema, &self->live, &self->recipe));
    for (size_t i = 1; i < self->live.count; i++)
        if (strcmp(self->live.items[i - 1]->path, self->live.items[i]->path) == 0)
            return rap_fail(RAP_INVALID_ARGUMENT, "%s is added twice", self->live.items[i]->path);
    for (size_t i = 0; i < draft->output_count; i++) {
        if (draft->outputs[i].fragment_count != self->recipe.index_count)
            return rap_fail(RAP_INVALID_ARGUMENT, "a run was built for other indexes");
        RAP_TRY(check_serves(self, &self->recipe.dataset, draft->outputs[i].schema));
    }
    if (self->live.count == self->added_count) return RAP_OK;
    return check_serves(self, &version->dataset, version->schema);
}

static rap_status fail_overtaken(const char *name) {
    return rap_status_with_hint(
        rap_fail(RAP_ABORTED, "another writer changed %s while this build ran", name),
        "build again, under a new id if it is a job");
}

/* Whether a draft still makes sense on top of a version that it was not worked out against. */
static bool can_rebase(const attempt *self) {
    const rap_draft *draft = self->draft;
    const rap_version *base = draft->base->version, *latest = self->onto->version;
    if (!latest || draft->table_schema) return false;
    if (!base) return rap_settings_equal(&latest->dataset, &self->recipe.dataset);
    return !draft->replace && rap_uuid_equal(base->uuid, latest->uuid) &&
           latest->last_rollback <= base->number &&
           rap_settings_equal(&base->dataset, &self->recipe.dataset) &&
           rap_settings_equal(&latest->dataset, &self->recipe.dataset);
}

static bool changes_nothing(const attempt *self) {
    const rap_version *version = self->onto->version;
    return version && !self->added_count && !self->removed_count && !self->replace &&
           !version->paused && rap_settings_equal(&version->dataset, &self->recipe.dataset) &&
           rap_field_equal(version->schema, self->recipe.schema);
}

/* The parts of the draft's runs for one index, or their file tables if `index` is NULL. */
static rap_parts parts_of(const attempt *self, const size_t *index) {
    RAP_VECTOR(rap_part) parts = {0};
    for (size_t i = 0; i < self->draft->output_count; i++) {
        const rap_run_output *output = &self->draft->outputs[i];
        if (output->file_table.size && !self->added_count) continue;
        rap_part part = index ? output->fragments[*index] : output->file_table;
        if (part.size) *RAP_PUSH(self->arena, &parts) = part;
    }
    return (rap_parts){parts.items, parts.count};
}

/* A new secondary index must speak for the files that are kept. */
static rap_status check_complete(const attempt *self, const rap_parts *fragments) {
    for (size_t i = 1; i < self->recipe.index_count; i++) {
        const char *column = self->recipe.dataset.by.items[i - 1];
        uint64_t files = 0;
        for (size_t j = 0; j < fragments[i].count; j++) files += fragments[i].items[j].file_count;
        if (files < self->live.count &&
            !(self->onto->version && rap_version_find_secondary(self->onto->version, column)))
            return rap_status_with_hint(
                rap_fail(RAP_ABORTED, "the index by `%s` was not built for every file", column),
                "run `rap index %s` by itself", self->name);
    }
    return RAP_OK;
}

/* Leaves `out->version` NULL if another writer came first. */
static rap_status try_commit(attempt *self, rap_published *out) {
    bool is_rebased = self->onto != self->draft->base;
    self->replace = self->draft->replace && !is_rebased;
    RAP_TRY(choose_files(self));
    RAP_TRY(bind(self));
    if (is_rebased && !can_rebase(self)) return fail_overtaken(self->name);
    if (changes_nothing(self)) {
        *out = (rap_published){.version = self->onto->version};
        return RAP_OK;
    }
    rap_parts *fragments = RAP_NEW(self->arena, rap_parts, self->recipe.index_count);
    for (size_t i = 0; i < self->recipe.index_count; i++) fragments[i] = parts_of(self, &i);
    RAP_TRY(check_complete(self, fragments));
    const rap_change change = {
        .base = self->onto->version,
        .dataset = self->recipe.dataset,
        .schema = self->recipe.schema,
        .replace = self->replace,
        .file_tables = parts_of(self, NULL),
        .fragments = fragments,
        .removed = self->removed.items,
        .removed_count = self->removed.count,
        .resume = self->draft->resume,
        .job = self->draft->job,
    };
    *out = (rap_published){NULL, true, self->added_count, self->removed_count};
    rap_status status = rap_catalog_commit(self->catalog, self->context, self->name, &change,
                                           self->arena, &out->version);
    if (rap_status_code(status) != RAP_ABORTED) return status;
    rap_status_free(status);
    out->version = NULL;
    return RAP_OK;
}

static rap_status read_added(const attempt *self, rap_file_list *out) {
    for (size_t i = 0; i < self->draft->output_count; i++) {
        const rap_part *part = &self->draft->outputs[i].file_table;
        if (!part->size) continue;
        const char *url = rap_catalog_part_url(self->catalog, self->arena, self->name, part->id);
        rap_file_table table;
        RAP_TRY(rap_file_table_open(self->context, url, part, self->arena, &table));
        for (size_t j = 0; j < table.count; j++) *RAP_PUSH(self->arena, out) = &table.files[j];
    }
    return RAP_OK;
}

/* Tries again on top of the latest version, with memory that is freed afterwards. */
static rap_status retry(attempt self, rap_published *out) {
    rap_arena *kept = self.arena;
    RAP_ARENA(scratch);
    RAP_TRY(rap_context_sleep(self.context, (int64_t)(rap_random_u64() % MAX_BACK_OFF)));
    const rap_version *latest = NULL;
    RAP_TRY(rap_catalog_find(self.catalog, self.context, self.name, &scratch, &latest));
    if (!latest) return fail_overtaken(self.name);
    if (rap_publish_find_job(latest, self.draft->job)) {
        *out = (rap_published){.version = latest};
    } else {
        rap_base onto;
        RAP_TRY(rap_base_open(self.catalog, self.context, latest, &scratch, &onto));
        self.onto = &onto;
        self.arena = &scratch;
        RAP_TRY(try_commit(&self, out));
    }
    if (out->version) rap_version_hold(kept, out->version);
    return RAP_OK;
}

/* The commit stands whatever becomes of this. */
static void keep_up(const attempt *self, const rap_version *version) {
    rap_status status = rap_upkeep_after_commit(self->catalog, self->context, version, NULL);
    if (status)
        RAP_LOG(RAP_LOG_WARNING, self->context, "the version is committed, but upkeep failed",
                RAP_LOG_TEXT("dataset", self->name), RAP_LOG_STATUS(status));
    rap_status_free(status);
}

rap_status rap_publish(const rap_catalog *catalog, const rap_context *context, const char *name,
                       const rap_draft *draft, rap_arena *arena, rap_published *out) {
    rap_file_list added = {0};
    const attempt fresh = {.catalog = catalog,
                           .context = context,
                           .name = name,
                           .draft = draft,
                           .added = &added,
                           .onto = draft->base,
                           .arena = arena};
    RAP_TRY(read_added(&fresh, &added));
    attempt first = fresh;
    RAP_TRY(try_commit(&first, out));
    for (int tries = 1; !out->version; tries++) {
        if (tries == MAX_ATTEMPTS) return fail_overtaken(name);
        RAP_TRY(retry(fresh, out));
    }
    if (out->is_new) keep_up(&fresh, out->version);
    return RAP_OK;
}

typedef struct {
    const rap_catalog *catalog;
    const rap_context *context;
    const char *name;
} destination;

static rap_status write_upload(void *upload, rap_bytes bytes) {
    rap_sink sink = rap_catalog_upload_sink(upload);
    return sink.write(sink.state, bytes);
}

static rap_status start_upload(void *state, rap_arena *arena, rap_sink *out) {
    const destination *to = state;
    rap_catalog_upload *upload = NULL;
    RAP_TRY(rap_catalog_upload_start(to->catalog, to->context, to->name, arena, &upload));
    *out = (rap_sink){write_upload, upload};
    return RAP_OK;
}

static rap_status finish_upload(void *state, rap_sink sink, rap_part *part) {
    (void)state;
    return rap_catalog_upload_finish(sink.state, part);
}

rap_uploader rap_publish_uploader(const rap_catalog *catalog, const rap_context *context,
                                  const char *name, rap_arena *arena) {
    destination *to = RAP_NEW(arena, destination, 1);
    *to = (destination){catalog, context, name};
    return (rap_uploader){start_upload, finish_upload, to};
}
