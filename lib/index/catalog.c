#include "lib/index/catalog.h"

#include "lib/base/log.h"
#include "lib/base/random.h"
#include "lib/base/text.h"
#include "lib/index/catalog_files.h"
#include "lib/store/store.h"

#include <glib.h>
#include <inttypes.h>

enum { REMOTE_THREADS = 16, STEPS_BEFORE_LISTING = 16, FEW_FOLDERS = 8 };

rap_status rap_catalog_open(rap_arena *arena, const char *url, rap_catalog *out) {
    *out = (rap_catalog){0};
    RAP_TRY(rap_status_prefix(rap_url_parse(arena, url, &out->url), "--catalog"));
    if (rap_url_scheme(out->url) != RAP_SCHEME_HTTP) return RAP_OK;
    return rap_status_with_hint(rap_fail(RAP_INVALID_ARGUMENT, "a catalog cannot be at %s",
                                         rap_url_display(arena, out->url)),
                                "give --catalog a folder, or an s3://, gs:// or az:// URL");
}

static bool is_name(const char *name) {
    size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-.");
    return length > 0 && length <= RAP_DATASET_NAME_MAX && !name[length] && name[0] != '-' &&
           name[0] != '.';
}

rap_status rap_catalog_check_name(const char *what, const char *name) {
    if (is_name(name)) return RAP_OK;
    return rap_status_with_hint(
        rap_fail(RAP_INVALID_ARGUMENT, "\"%.200s\" cannot be a %s's name", name, what),
        "use up to %d letters, digits, `_`, `-` and `.`, starting with neither `-` nor `.`",
        RAP_DATASET_NAME_MAX);
}

rap_status rap_catalog_run(const rap_catalog *catalog, size_t count, rap_pool_task task,
                           void *state) {
    if (count > 1 && !rap_url_is_local(catalog->url))
        return rap_pool_run_on_threads(RAP_MIN(count, REMOTE_THREADS), count, task, state);
    for (size_t i = 0; i < count; i++) RAP_TRY(task(state, i, 0));
    return RAP_OK;
}

/* ---- Finding datasets and versions ---- */

rap_status rap_catalog_list_folders(const rap_catalog *catalog, const rap_context *context,
                                    rap_arena *arena, rap_names *out, bool *is_there) {
    rap_object_list objects = {0};
    RAP_TRY(rap_store_list(context, catalog->url, &(rap_list_options){.shallow = true}, arena,
                           &objects));
    const char **names = RAP_NEW(arena, const char *, objects.count);
    *out = (rap_names){names, 0};
    *is_there = objects.count > 0;
    for (size_t i = 0; i < objects.count; i++)
        if (objects.items[i].is_folder && is_name(objects.items[i].path))
            names[out->count++] = objects.items[i].path;
    return RAP_OK;
}

/* A first build that was killed can leave an id with no version. One with a damaged id counts. */
void rap_catalog_warn_empty(const rap_catalog *catalog) {
    RAP_ARENA(scratch);
    RAP_LOG(RAP_LOG_WARNING, NULL, "the catalog has no dataset",
            RAP_LOG_TEXT("catalog", rap_url_display(&scratch, catalog->url)),
            RAP_LOG_TEXT("hint", "check --catalog, or add one with `rap index`"));
}

rap_status rap_catalog_holds(const rap_catalog *catalog, const rap_context *context,
                             const char *name, bool *out) {
    const rap_dataset_folder *folder = &(rap_dataset_folder){catalog, context, name};
    rap_uuid uuid;
    uint64_t number;
    rap_status status = rap_dataset_folder_read_id(folder, out, &uuid);
    if (rap_status_code(status) == RAP_DATA_LOSS) {
        rap_status_free(status);
        return RAP_OK;
    }
    if (status || !*out) return status;
    RAP_TRY(rap_dataset_folder_hinted_number(folder, uuid, &number));
    *out = number > 0;
    return RAP_OK;
}

static rap_status keep_datasets(const rap_catalog *catalog, const rap_context *context,
                                rap_names folders, rap_arena *arena, rap_names *out) {
    const char **names = RAP_NEW(arena, const char *, folders.count);
    *out = (rap_names){names, 0};
    for (size_t i = 0; i < folders.count; i++) {
        bool is_dataset;
        RAP_TRY(rap_catalog_holds(catalog, context, folders.items[i], &is_dataset));
        if (is_dataset) names[out->count++] = folders.items[i];
    }
    return RAP_OK;
}

rap_status rap_catalog_list(const rap_catalog *catalog, const rap_context *context,
                            rap_arena *arena, rap_names *out) {
    rap_names folders;
    bool is_there;
    RAP_TRY(rap_catalog_list_folders(catalog, context, arena, &folders, &is_there));
    return keep_datasets(catalog, context, folders, arena, out);
}

/* Reads on from version `number` until one is absent, keeping the last in `*latest`. It gives up,
 * with `*reached_end` false, on one that has expired or if the way is long. */
static rap_status walk_forward(const rap_dataset_folder *folder, rap_uuid uuid, uint64_t number,
                               rap_arena *arena, const rap_version **latest, bool *reached_end) {
    rap_version_state state = RAP_VERSION_PRESENT;
    for (int step = 0; step < STEPS_BEFORE_LISTING && state == RAP_VERSION_PRESENT; step++)
        RAP_TRY(
            rap_dataset_folder_read_version(folder, uuid, number + step, arena, &state, latest));
    *reached_end = state == RAP_VERSION_ABSENT && *latest;
    return RAP_OK;
}

static rap_status find_by_listing(const rap_dataset_folder *folder, rap_uuid uuid, rap_arena *arena,
                                  const rap_version **out) {
    for (uint64_t tried = 0;;) {
        uint64_t number;
        rap_version_state state;
        *out = NULL;
        RAP_TRY(rap_dataset_folder_listed_number(folder, uuid, &number));
        if (number == 0) return RAP_OK;
        if (number == tried)
            return rap_status_with_hint(
                rap_fail(RAP_DATA_LOSS,
                         "version %" PRIu64 " of dataset %s, its latest, is an empty file", number,
                         folder->name),
                "restore the file, or `rap drop %s` and index it again", folder->name);
        RAP_TRY(rap_dataset_folder_read_version(folder, uuid, tried = number, arena, &state, out));
        if (*out) return RAP_OK;
    }
}

static rap_status find_latest(const rap_dataset_folder *folder, const rap_version *known,
                              rap_arena *arena, const rap_version **out) {
    bool found, reached_end;
    rap_uuid uuid;
    *out = NULL;
    RAP_TRY(rap_dataset_folder_read_id(folder, &found, &uuid));
    if (!found) return RAP_OK;

    uint64_t next;
    if (known && rap_uuid_equal(known->uuid, uuid)) {
        *out = rap_version_hold(arena, known);
        next = known->number + 1;
    } else {
        RAP_TRY(rap_dataset_folder_hinted_number(folder, uuid, &next));
        if (next == 0) return RAP_OK;
    }
    RAP_TRY(walk_forward(folder, uuid, next, arena, out, &reached_end));
    return reached_end ? RAP_OK : find_by_listing(folder, uuid, arena, out);
}

rap_status rap_catalog_find(const rap_catalog *catalog, const rap_context *context,
                            const char *name, rap_arena *arena, const rap_version **out) {
    RAP_TRY(rap_catalog_check_name("dataset", name));
    return find_latest(&(rap_dataset_folder){catalog, context, name}, NULL, arena, out);
}

rap_status rap_catalog_refresh(const rap_catalog *catalog, const rap_context *context,
                               const rap_version *known, rap_arena *arena,
                               const rap_version **out) {
    return find_latest(&(rap_dataset_folder){catalog, context, known->name}, known, arena, out);
}

rap_status rap_catalog_has_lost(const rap_catalog *catalog, const rap_context *context,
                                const rap_version *version, bool *out) {
    RAP_ARENA(scratch);
    rap_version_state state;
    const rap_version *stored = NULL;
    rap_status status =
        rap_dataset_folder_read_version(&(rap_dataset_folder){catalog, context, version->name},
                                        version->uuid, version->number, &scratch, &state, &stored);
    *out = !status &&
           (state == RAP_VERSION_ABSENT || (stored && !rap_uuid_equal(stored->id, version->id)));
    if (rap_status_code(status) != RAP_DATA_LOSS) return status;
    rap_status_free(status);
    return RAP_OK;
}

rap_status rap_catalog_fail_not_among(const rap_catalog *catalog, const char *name,
                                      rap_names datasets) {
    rap_status status =
        rap_fail(RAP_NOT_FOUND, "there is no dataset %s in the catalog %s", name, catalog->url);
    if (datasets.count)
        return rap_text_suggest(status, name, "datasets", datasets.items, datasets.count);
    return rap_status_with_hint(
        status, "make it with `rap index %s SOURCE --key COLUMN`, or give another --catalog", name);
}

/* A hint is not worth two requests for each of many folders, so it takes those for datasets. */
rap_status rap_catalog_fail_unknown(const rap_catalog *catalog, const rap_context *context,
                                    const char *name) {
    RAP_ARENA(scratch);
    rap_names folders;
    bool is_there;
    RAP_TRY(rap_catalog_list_folders(catalog, context, &scratch, &folders, &is_there));
    const char **others = RAP_NEW(&scratch, const char *, folders.count);
    rap_names names = {others, 0};
    for (size_t i = 0; i < folders.count; i++)
        if (strcmp(folders.items[i], name) != 0) others[names.count++] = folders.items[i];
    if (names.count <= FEW_FOLDERS)
        RAP_TRY(keep_datasets(catalog, context, names, &scratch, &names));
    return rap_catalog_fail_not_among(catalog, name, names);
}

rap_status rap_catalog_latest(const rap_catalog *catalog, const rap_context *context,
                              const char *name, rap_arena *arena, const rap_version **out) {
    RAP_TRY(rap_catalog_find(catalog, context, name, arena, out));
    return *out ? RAP_OK : rap_catalog_fail_unknown(catalog, context, name);
}

rap_status rap_version_fail_expired(const char *name, uint64_t number) {
    return rap_status_with_hint(rap_fail(RAP_FAILED_PRECONDITION,
                                         "version %" PRIu64 " of dataset %s has expired", number,
                                         name),
                                "start again from the latest version; `rap index %s --retain "
                                "DURATION` keeps versions longer",
                                name);
}

rap_status rap_catalog_version(const rap_catalog *catalog, const rap_context *context,
                               const rap_version *latest, uint64_t number, rap_arena *arena,
                               const rap_version **out) {
    if (number == 0 || number > latest->number)
        return rap_fail(RAP_NOT_FOUND,
                        "dataset %s has no version %" PRIu64 "; its latest is %" PRIu64,
                        latest->name, number, latest->number);
    if (number < latest->oldest_retained) return rap_version_fail_expired(latest->name, number);
    if (number == latest->number) {
        *out = rap_version_hold(arena, latest);
        return RAP_OK;
    }
    rap_version_state state;
    RAP_TRY(rap_dataset_folder_read_version(&(rap_dataset_folder){catalog, context, latest->name},
                                            latest->uuid, number, arena, &state, out));
    return state == RAP_VERSION_PRESENT ? RAP_OK : rap_version_fail_expired(latest->name, number);
}

/* ---- Parts and jobs ---- */

const char *rap_catalog_part_url(const rap_catalog *catalog, rap_arena *arena, const char *name,
                                 uint64_t part_id) {
    return rap_url_join(
        arena, catalog->url,
        rap_arena_format(arena, "%s/" RAP_CATALOG_PARTS "/%016" PRIx64, name, part_id));
}

const char *rap_catalog_job_url(const rap_catalog *catalog, rap_arena *arena, const char *name,
                                const char *job) {
    return rap_url_join(arena, catalog->url,
                        rap_arena_format(arena, "%s/" RAP_CATALOG_JOBS "/%s", name, job));
}

struct rap_catalog_upload {
    uint64_t id;
    rap_store_writer *writer;
};

static void free_upload(void *upload) {
    rap_store_writer_free(((rap_catalog_upload *)upload)->writer);
}

rap_status rap_catalog_upload_start(const rap_catalog *catalog, const rap_context *context,
                                    const char *name, rap_arena *arena, rap_catalog_upload **out) {
    RAP_TRY(rap_catalog_check_name("dataset", name));
    rap_catalog_upload *upload = *out = RAP_NEW(arena, rap_catalog_upload, 1);
    upload->id = rap_random_u64();
    RAP_TRY(rap_store_writer_open(context, rap_catalog_part_url(catalog, arena, name, upload->id),
                                  NULL, &upload->writer));
    rap_arena_defer(arena, free_upload, upload);
    return RAP_OK;
}

static rap_status write_upload(void *upload, rap_bytes bytes) {
    return rap_store_writer_write(((rap_catalog_upload *)upload)->writer, bytes);
}

rap_sink rap_catalog_upload_sink(rap_catalog_upload *upload) {
    return (rap_sink){write_upload, upload};
}

rap_status rap_catalog_upload_finish(rap_catalog_upload *upload, rap_part *part) {
    part->id = upload->id;
    return rap_store_writer_commit(upload->writer);
}
