#include "shard/store/view.h"

rap_open_view *rap_open_view_retain(rap_open_view *view) {
    atomic_fetch_add(&view->holders, 1);
    return view;
}

void rap_open_view_release(rap_open_view *view) {
    if (!view || atomic_fetch_sub(&view->holders, 1) > 1) return;
    rap_arena_free(&view->arena);
    pthread_mutex_destroy(&view->lock);
    free(view);
}

static void release_held(void *view) {
    rap_open_view_release(view);
}

rap_open_view *rap_open_view_hold(rap_open_view *view, rap_arena *holder) {
    rap_arena_defer(holder, release_held, view);
    return rap_open_view_retain(view);
}

rap_status rap_view_explain_failure(const rap_view_home *home, const rap_context *context,
                                    const rap_version *version, rap_status status) {
    if (rap_status_code(status) != RAP_DATA_LOSS) return status;
    RAP_ARENA(scratch);
    const rap_version *latest;
    rap_status unknown = rap_catalog_refresh(&home->catalog, context, version, &scratch, &latest);
    if (unknown) return rap_status_first(status, unknown);
    bool was_dropped = !latest || !rap_uuid_equal(latest->uuid, version->uuid);
    if (!was_dropped && latest->oldest_retained <= version->number) return status;
    rap_status_free(status);
    return was_dropped ? rap_fail(RAP_FAILED_PRECONDITION, "dataset %s was dropped meanwhile",
                                  version->name)
                       : rap_version_fail_expired(version->name, version->number);
}

static rap_status open_tables(rap_open_view *self, const rap_context *context) {
    const rap_version *version = self->view.version;
    size_t count = version->file_tables.count;
    RAP_TRY(rap_open_parts_get(self->home->parts, context, version->name, RAP_PART_FILE_TABLE,
                               version->file_tables, &self->arena, &self->tables));
    const rap_file_table **tables = RAP_NEW(&self->arena, const rap_file_table *, count);
    for (size_t i = 0; i < count; i++) tables[i] = &self->tables[i]->table;
    return rap_snapshot_of_tables(version, tables, &self->arena, &self->view.snapshot);
}

rap_status rap_open_view_new(rap_view_home *home, const rap_context *context,
                             const rap_version *version, rap_arena *holder, rap_open_view **out) {
    rap_open_view *self = rap_allocate_zeroed(1, sizeof *self);
    pthread_mutex_init(&self->lock, NULL);
    self->home = home;
    self->view.version = rap_version_hold(&self->arena, version);
    self->indexes = rap_arena_zeroed(&self->arena, version->index_count, sizeof *self->indexes);
    *out = rap_open_view_hold(self, holder);
    return rap_view_explain_failure(home, context, version, open_tables(self, context));
}

static rap_status open_sources(const rap_open_view *self, const rap_context *context, size_t index,
                               rap_arena *arena, rap_entry_sources *out) {
    const rap_version *version = self->view.version;
    rap_parts wanted = version->indexes[index];
    rap_open_part **parts;
    RAP_TRY(rap_open_parts_get(self->home->parts, context, version->name, RAP_PART_FRAGMENT, wanted,
                               arena, &parts));
    const rap_fragment **fragments = RAP_NEW(arena, const rap_fragment *, wanted.count);
    for (size_t i = 0; i < wanted.count; i++) fragments[i] = &parts[i]->fragment;
    const uint32_t *const *ranks;
    RAP_TRY(
        rap_snapshot_rank_fragments(&self->view.snapshot, fragments, wanted.count, arena, &ranks));
    rap_entry_source *sources = RAP_NEW(arena, rap_entry_source, wanted.count);
    for (size_t i = 0; i < wanted.count; i++) sources[i] = (rap_entry_source){parts[i], ranks[i]};
    *out = (rap_entry_sources){sources, wanted.count};
    return RAP_OK;
}

/* Threads that miss at once each open the index, so none waits past its own deadline. */
rap_status rap_open_view_sources(rap_open_view *view, const rap_context *context, size_t index,
                                 rap_entry_sources *out) {
    if (!view->indexes[index]) {
        RAP_ARENA(mine);
        rap_entry_sources *sources = RAP_NEW(&mine, rap_entry_sources, 1);
        RAP_TRY(open_sources(view, context, index, &mine, sources));
        pthread_mutex_lock(&view->lock);
        if (!view->indexes[index]) {
            rap_arena_adopt(&view->arena, &mine);
            view->indexes[index] = sources;
        }
        pthread_mutex_unlock(&view->lock);
    }
    *out = *view->indexes[index];
    return RAP_OK;
}
