#include "builder/index/index.h"

#define MAX_STARTS 8

typedef struct {
    const rap_catalog *catalog;
    const rap_context *context;
    const char *name;
} catalog_target;

rap_status rap_index_check_apart(const rap_catalog *catalog, const char *source) {
    RAP_ARENA(arena);
    const char *url = NULL;
    rap_status_free(rap_url_parse(&arena, source, &url));
    const char *inside = url ? rap_url_relative(url, catalog->url) : NULL;
    if (!inside) return RAP_OK;
    const char *path = rap_arena_format(&arena, "/%s", inside);
    if (strstr(path, "/.") || strstr(path, "/_")) return RAP_OK;
    return rap_status_with_hint(
        rap_fail(RAP_INVALID_ARGUMENT, "the catalog %s is inside the source", catalog->url),
        "pass a --catalog outside it, or one whose name starts with `.` or `_`");
}

rap_status rap_index_open_base(const rap_catalog *catalog, const rap_context *context,
                               const rap_index_request *request, rap_arena *arena, rap_base *out) {
    const rap_version *version = NULL;
    if (request->change.source) RAP_TRY(rap_index_check_apart(catalog, request->change.source));
    if (request->change.source || request->change.key.count)
        RAP_TRY(rap_catalog_find(catalog, context, request->name, arena, &version));
    else
        RAP_TRY(rap_catalog_latest(catalog, context, request->name, arena, &version));
    return rap_base_open(catalog, context, version, arena, out);
}

static rap_status open_catalog(void *state, const rap_index_request *request, rap_arena *arena,
                               rap_base *base, rap_uploader *uploader) {
    catalog_target *self = state;
    self->name = request->name;
    *uploader = rap_publish_uploader(self->catalog, self->context, self->name, arena);
    return rap_index_open_base(self->catalog, self->context, request, arena, base);
}

static rap_status publish_to_catalog(void *state, const rap_build_plan *plan, rap_arena *arena,
                                     rap_published *out) {
    const catalog_target *self = state;
    return rap_publish(self->catalog, self->context, self->name, &plan->draft, arena, out);
}

rap_index_target rap_index_target_of_catalog(const rap_catalog *catalog, const rap_context *context,
                                             rap_arena *arena) {
    catalog_target *self = RAP_NEW(arena, catalog_target, 1);
    *self = (catalog_target){.catalog = catalog, .context = context};
    return (rap_index_target){open_catalog, publish_to_catalog, self};
}

static rap_status update_once(const rap_index_target *target, const rap_context *context,
                              const rap_index_request *request, rap_arena *kept,
                              rap_published *out) {
    RAP_ARENA(arena);
    rap_base base;
    rap_uploader uploader;
    RAP_TRY(target->open(target->state, request, &arena, &base, &uploader));
    rap_build_plan plan;
    RAP_TRY(rap_build_plan_start(context, request, &base, &arena, &plan));
    RAP_TRY(rap_build_plan_bind(&plan, 0, plan.added.count, &arena));
    if (!rap_build_plan_can_keep(&plan)) {
        rap_build_plan_keep_nothing(&plan, &arena);
        RAP_TRY(rap_build_plan_bind(&plan, 0, plan.added.count, &arena));
    }
    RAP_TRY(rap_build_plan_run(&plan, 0, 1, &uploader, &arena));
    RAP_TRY(target->publish(target->state, &plan, &arena, out));
    rap_version_hold(kept, out->version);
    return RAP_OK;
}

rap_status rap_index_update(const rap_index_target *target, const rap_context *context,
                            const rap_index_request *request, rap_arena *arena,
                            rap_published *out) {
    for (int starts = 1;; starts++) {
        rap_status status = update_once(target, context, request, arena, out);
        if (rap_status_code(status) != RAP_ABORTED || starts == MAX_STARTS) return status;
        rap_status_free(status);
    }
}
