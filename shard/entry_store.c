#include "shard/entry_store.h"

#include "shard/store/follower.h"
#include "shard/store/hidden.h"

struct rap_entry_store {
    rap_arena arena;
    rap_view_shared shared;
    rap_view_cache *views;
    rap_follower *follower; /* Or NULL. */
};

static rap_status start(rap_entry_store *store, const rap_entry_store_options *options,
                        uint64_t half_cache) {
    rap_view_shared *shared = &store->shared;
    shared->follows_all = options->data_folder || options->follow_all;
    shared->is_quiet = options->is_quiet;
    shared->shard = options->shard;
    shared->shard_count = RAP_MAX(options->shard_count, 1);
    if (shared->shard_count > RAP_BUCKET_COUNT || shared->shard >= shared->shard_count)
        return rap_fail(RAP_INVALID_ARGUMENT,
                        "there is no shard %u/%u: they count from 0, and there are at most %d",
                        shared->shard, shared->shard_count, RAP_BUCKET_COUNT);
    shared->buckets = rap_shard_buckets(shared->shard, shared->shard_count);
    shared->max_record_bytes = half_cache;
    RAP_TRY(rap_catalog_open(&store->arena, options->catalog, &shared->catalog));
    if (options->data_folder)
        RAP_TRY(
            rap_status_prefix(options->open_part_db(options->data_folder, shared->buckets,
                                                    half_cache, &store->arena, &shared->part_db),
                              "--data-dir"));
    shared->is_followed = options->data_folder || options->follow;
    if (shared->is_followed)
        store->follower = rap_follower_start(shared, store->views, options->store);
    return RAP_OK;
}

rap_status rap_entry_store_open(const rap_entry_store_options *options, rap_entry_store **out) {
    rap_entry_store *store = rap_allocate_zeroed(1, sizeof *store);
    uint64_t half_cache = (options->cache_size ? options->cache_size : 512 << 20) / 2;
    rap_cache *blocks = options->follow && !options->data_folder
                            ? rap_cache_new(&store->arena, half_cache, (rap_cache_metrics){0})
                            : NULL;
    store->shared.parts = rap_open_parts_new(&store->shared.catalog,
                                             !options->data_folder && !options->follow, blocks);
    store->shared.hidden_keepers = rap_hidden_keepers_new(&store->arena);
    store->views = rap_view_cache_new();
    rap_status status = start(store, options, half_cache);
    if (status) rap_entry_store_close(store);
    *out = status ? NULL : store;
    return status;
}

void rap_entry_store_close(rap_entry_store *store) {
    if (!store) return;
    rap_follower_stop(store->follower);
    rap_view_cache_free(store->views);
    rap_open_parts_free(store->shared.parts);
    rap_arena_free(&store->arena);
    free(store);
}

bool rap_entry_store_is_ready(const rap_entry_store *store) {
    return !store->follower || rap_follower_is_ready(store->follower);
}

const _Atomic uint64_t *rap_entry_store_hide_count(const rap_entry_store *store) {
    return &store->shared.hide_count;
}

rap_catalog rap_entry_store_catalog(const rap_entry_store *store) {
    return (rap_catalog){store->shared.catalog.url, rap_open_parts_find_table, store->shared.parts};
}

rap_status rap_entry_store_list(rap_entry_store *store, const rap_context *context,
                                rap_arena *arena, rap_names *out) {
    if (!rap_context_may_block(context)) return rap_would_block();
    const rap_catalog *catalog = &store->shared.catalog;
    rap_names folders;
    bool is_there;
    RAP_TRY(rap_catalog_list_folders(catalog, context, arena, &folders, &is_there));
    if (!is_there && store->follower && rap_follower_has_seen_catalog(store->follower))
        return rap_view_fail_vanished(&store->shared);
    const char **names = RAP_NEW(arena, const char *, folders.count);
    *out = (rap_names){names, 0};
    for (size_t i = 0; i < folders.count; i++) {
        const char *name = folders.items[i];
        bool is_dataset = store->follower && rap_view_cache_peek(store->views, name, arena);
        if (!is_dataset) RAP_TRY(rap_catalog_holds(catalog, context, name, &is_dataset));
        if (is_dataset) names[out->count++] = name;
    }
    return RAP_OK;
}

const rap_version **rap_entry_store_current(rap_entry_store *store, rap_arena *arena,
                                            size_t *count) {
    rap_open_view **views = rap_view_cache_current(store->views, arena, count);
    const rap_version **versions = RAP_NEW(arena, const rap_version *, *count);
    for (size_t i = 0; i < *count; i++) versions[i] = views[i]->view.version;
    return versions;
}

/* A store that follows every dataset has the names for the hint at hand. */
static rap_status fail_unknown(rap_entry_store *store, const rap_context *context,
                               const char *dataset) {
    const rap_view_shared *shared = &store->shared;
    if (shared->has_vanished) return rap_view_fail_vanished(shared);
    if (!shared->follows_all || !rap_entry_store_is_ready(store))
        return rap_catalog_fail_unknown(&shared->catalog, context, dataset);
    RAP_ARENA(scratch);
    size_t count;
    const rap_version **versions = rap_entry_store_current(store, &scratch, &count);
    RAP_VECTOR(const char *) names = {0};
    for (size_t i = 0; i < count; i++)
        if (strcmp(versions[i]->name, dataset) != 0)
            *RAP_PUSH(&scratch, &names) = versions[i]->name;
    return rap_catalog_fail_not_among(&shared->catalog, dataset,
                                      (rap_names){names.items, names.count});
}

static rap_status find_current(rap_entry_store *store, const rap_context *context,
                               const char *dataset, rap_arena *arena, rap_open_view **out) {
    *out = rap_view_cache_find(store->views, dataset, 0, arena);
    if (*out) return RAP_OK;
    if (!rap_context_may_block(context)) return rap_would_block();
    const rap_version *latest;
    RAP_TRY(rap_catalog_find(&store->shared.catalog, context, dataset, arena, &latest));
    if (!latest) return fail_unknown(store, context, dataset);
    RAP_TRY(rap_open_view_new(&store->shared, context, latest, arena, out));
    rap_view_cache_offer(store->views, *out);
    return RAP_OK;
}

rap_status rap_entry_store_catch_up(rap_entry_store *store, const rap_context *context,
                                    const char *dataset) {
    RAP_ARENA(arena);
    if (!rap_view_cache_peek(store->views, dataset, &arena)) return RAP_OK;
    const rap_version *latest;
    rap_open_view *view;
    RAP_TRY(rap_catalog_latest(&store->shared.catalog, context, dataset, &arena, &latest));
    RAP_TRY(rap_open_view_new(&store->shared, context, latest, &arena, &view));
    rap_view_cache_publish(store->views, view);
    return rap_view_hidden_refresh(view->hidden, context);
}

/* Only a view's version has its folder columns, without which keys and filters compare as text. */
static rap_status read_version(rap_entry_store *store, const rap_context *context,
                               const char *dataset, uint64_t number, rap_arena *arena,
                               const rap_version **out) {
    const rap_catalog *catalog = &store->shared.catalog;
    rap_open_view *current;
    RAP_TRY(find_current(store, context, dataset, arena, &current));
    const rap_version *latest = *out = current->view.version;
    if (!number || number == latest->number) return RAP_OK;
    if (!rap_context_may_block(context)) return rap_would_block();
    RAP_TRY(rap_catalog_refresh(catalog, context, latest, arena, &latest));
    if (!latest) return fail_unknown(store, context, dataset);
    const rap_version *stored;
    rap_open_view *view;
    RAP_TRY(rap_catalog_version(catalog, context, latest, number, arena, &stored));
    RAP_TRY(rap_open_view_new(&store->shared, context, stored, arena, &view));
    rap_view_cache_offer(store->views, view);
    *out = view->view.version;
    rap_view_cache_keep_version(store->views, *out);
    return RAP_OK;
}

rap_status rap_entry_store_version(rap_entry_store *store, const rap_context *context,
                                   const char *dataset, uint64_t number, rap_arena *arena,
                                   const rap_version **out) {
    *out = rap_view_cache_find_version(store->views, dataset, number, arena);
    return *out ? RAP_OK : read_version(store, context, dataset, number, arena, out);
}

static rap_status open_numbered(rap_entry_store *store, const rap_context *context,
                                const char *dataset, uint64_t number, rap_arena *arena,
                                rap_open_view **out) {
    const rap_version *version;
    RAP_TRY(rap_entry_store_version(store, context, dataset, number, arena, &version));
    *out = rap_view_cache_find(store->views, dataset, number, arena);
    if (*out) return RAP_OK;
    RAP_TRY(rap_open_view_new(&store->shared, context, version, arena, out));
    rap_view_cache_offer(store->views, *out);
    return RAP_OK;
}

rap_status rap_entry_store_view(rap_entry_store *store, const rap_context *context,
                                const char *dataset, uint64_t number, rap_arena *arena,
                                const rap_view **out) {
    rap_open_view *view = rap_view_cache_find(store->views, dataset, number, arena);
    if (!view)
        RAP_TRY(number ? open_numbered(store, context, dataset, number, arena, &view)
                       : find_current(store, context, dataset, arena, &view));
    *out = &view->view;
    return RAP_OK;
}
