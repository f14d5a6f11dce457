#include "fetcher/sources.h"

#include "lib/index/snapshot.h"
#include "lib/store/confine.h"
#include "lib/store/url.h"

#include <inttypes.h>
#include <openssl/sha.h>

typedef struct {
    const char *root;
    const char *pattern; /* Of the paths under the root, or "" for all. */
    const char *vending_source;
    rap_names confined_to;
} source;

/* The hashes of the URLs outside its root that a table names, ascending. */
typedef RAP_VECTOR(uint64_t) outside_files;

/* Fills `out` from a version, in `memory`. */
typedef rap_status (*loader)(const rap_catalog *catalog, const rap_context *context,
                             const rap_version *version, rap_arena *memory, void **out);

typedef struct {
    const rap_catalog *catalog;
    rap_cache *cache;
    const rap_context *context;
    const rap_fetch_request *request;
    rap_arena *arena;
} checker;

static rap_status find_version(const checker *self, rap_arena *arena, const rap_version **out) {
    const rap_fetch_request *request = self->request;
    rap_status status =
        rap_catalog_latest(self->catalog, self->context, request->dataset, arena, out);
    if (!status && (*out)->number != request->version)
        status =
            rap_catalog_version(self->catalog, self->context, *out, request->version, arena, out);
    if (rap_status_code(status) == RAP_NOT_FOUND)
        return rap_status_with_hint(rap_status_with_code(status, RAP_FAILED_PRECONDITION),
                                    "give the fetchers the same --catalog as the shards");
    return status ? status : rap_version_check_id(*out, request->version_id);
}

typedef struct {
    rap_uuid version_id;
    void *value;
} loaded;

/* A dataset's versions take turns at a few keys, so that they do not pile up with commits. */
static rap_status find(const checker *self, loader load, uint64_t kind, void **out) {
    enum { KEPT_VERSIONS = 8 };
    const rap_fetch_request *request = self->request;
    rap_cache_key key =
        XXH3_128bits_withSeed(request->dataset, strlen(request->dataset),
                              kind * KEPT_VERSIONS + request->version % KEPT_VERSIONS);
    loaded *kept = rap_cache_get(self->cache, key, self->arena);
    if (!kept || !rap_uuid_equal(kept->version_id, request->version_id)) {
        if (!rap_context_may_block(self->context)) return rap_would_block();
        RAP_ARENA(scratch);
        RAP_ARENA(memory);
        const rap_version *version;
        RAP_TRY(find_version(self, &scratch, &version));
        kept = RAP_NEW(&memory, loaded, 1);
        kept->version_id = request->version_id;
        RAP_TRY(load(self->catalog, self->context, version, &memory, &kept->value));
        rap_cache_remove(self->cache, key);
        rap_cache_put_arena(self->cache, key, kept, 0, &memory, self->arena);
    }
    *out = kept->value;
    return RAP_OK;
}

static rap_status load_source(const rap_catalog *catalog, const rap_context *context,
                              const rap_version *version, rap_arena *memory, void **out) {
    (void)catalog, (void)context;
    const rap_dataset *dataset = &version->dataset;
    const char *pattern =
        dataset->table_format ? NULL : rap_url_relative(dataset->root, dataset->source);
    source *found = *out = RAP_NEW(memory, source, 1);
    found->root = rap_arena_text(memory, rap_bytes_of_text(dataset->root));
    found->pattern = rap_arena_text(memory, rap_bytes_of_text(pattern));
    const char **places = RAP_NEW(memory, const char *, dataset->confined_to.count);
    for (size_t i = 0; i < dataset->confined_to.count; i++)
        places[i] = rap_arena_text(memory, rap_bytes_of_text(dataset->confined_to.items[i]));
    found->confined_to = (rap_names){places, dataset->confined_to.count};
    if (dataset->has_vended_credentials)
        found->vending_source = rap_arena_text(memory, rap_bytes_of_text(dataset->source));
    return RAP_OK;
}

/* A caller chooses the path, so the hash must be one whose collisions cannot be made. */
static uint64_t hash_of(const char *path) {
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256((const uint8_t *)path, strlen(path), digest);
    return rap_load_u64(digest);
}

static rap_status load_outside_files(const rap_catalog *catalog, const rap_context *context,
                                     const rap_version *version, rap_arena *memory, void **out) {
    RAP_ARENA(scratch);
    rap_snapshot snapshot;
    RAP_TRY(rap_snapshot_open(catalog, context, version, &scratch, &snapshot));
    outside_files *files = *out = RAP_NEW(memory, outside_files, 1);
    for (size_t i = 0; i < snapshot.file_count; i++) {
        const char *path = snapshot.files[i].file->path;
        if (!rap_url_is_plain_path(path)) *RAP_PUSH(memory, files) = hash_of(path);
    }
    rap_sort(files->items, files->count, sizeof *files->items, rap_file_id_compare);
    return RAP_OK;
}

/* A web server decodes a path, so one that looks plain can still lead up and out. */
static rap_status check_escapes(const checker *self, const source *allowed, const char *path) {
    if (rap_url_scheme(allowed->root) != RAP_SCHEME_HTTP || strcmp(path, allowed->pattern) == 0)
        return RAP_OK;
    return rap_confine_check_inside(self->context, allowed->root,
                                    rap_url_join(self->arena, allowed->root, path));
}

static rap_status check_path(const checker *self, const source *allowed, const char *path) {
    if (rap_url_is_plain_path(path)) {
        if (rap_url_is_in_source(allowed->pattern, path)) return check_escapes(self, allowed, path);
    } else {
        outside_files *files = NULL;
        RAP_TRY(find(self, load_outside_files, 2, (void **)&files));
        uint64_t hash = hash_of(path);
        if (files->count &&
            bsearch(&hash, files->items, files->count, sizeof hash, rap_file_id_compare))
            return RAP_OK;
    }
    return rap_fail(RAP_PERMISSION_DENIED, "%s is not in the source of version %" PRIu64 " of %s",
                    rap_url_display(self->arena, path), self->request->version,
                    self->request->dataset);
}

rap_status rap_sources_check(const rap_catalog *catalog, rap_cache *cache,
                             const rap_context *context, rap_fetch_request *request,
                             rap_arena *arena) {
    const checker self = {catalog, cache, context, request, arena};
    source *allowed = NULL;
    RAP_TRY(find(&self, load_source, 1, (void **)&allowed));
    if (strcmp(request->root, allowed->root) != 0)
        return rap_fail(RAP_PERMISSION_DENIED, "%s is not the source of %s",
                        rap_url_display(arena, request->root), request->dataset);
    request->vending_source = allowed->vending_source;
    request->confined_to = allowed->confined_to;
    for (size_t i = 0; i < request->slice_count; i++)
        if (!i || request->slices[i].file != request->slices[i - 1].file)
            RAP_TRY(check_path(&self, allowed, request->slices[i].file->file.path));
    return RAP_OK;
}
