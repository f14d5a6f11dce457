/* The only durable state: a folder, local or remote, with a folder for each dataset.
 *
 *     NAME/id                  the dataset's UUID, made by put-if-absent
 *     NAME/versions/UUID.N     version N, made by put-if-absent and emptied once it has expired
 *     NAME/latest              a recent version's number, which spares a listing
 *     NAME/source              the source's markers, and the changes that are held back
 *     NAME/fragments/ID        file tables and fragments
 *     NAME/jobs/JOB/...        what the parts of an open build share
 *     NAME/hidden/N            see hidden_list.h
 *     .changes/                see change_feed.h
 *
 * A catalog has nothing to close, and threads may share it. */
#pragma once

#include "lib/base/pool.h"
#include "lib/index/file_table.h"
#include "lib/index/version.h"

#define RAP_DATASET_NAME_MAX 128

typedef struct {
    const char *url;

    /* NULL, or gives a file table that this process has open already, which `holder` then holds. It
     * gives NULL for any other. */
    const rap_file_table *(*find_table)(void *state, const rap_part_file *source,
                                        rap_arena *holder);
    void *state;
} rap_catalog;

/* Takes the URL as the user typed it. It does no I/O. */
RAP_MUST_USE rap_status rap_catalog_open(rap_arena *arena, const char *url, rap_catalog *out);

/* A name is letters, digits, `_`, `-` and `.`, and starts with a letter, a digit or `_`. `what` is
 * "dataset" or "job". The functions below that can fail check their names. */
RAP_MUST_USE rap_status rap_catalog_check_name(const char *what, const char *name);

/* The datasets, in byte order. */
RAP_MUST_USE rap_status rap_catalog_list(const rap_catalog *catalog, const rap_context *context,
                                         rap_arena *arena, rap_names *out);

/* The folders that may be datasets, which takes only one request. `*is_there` is false if the
 * catalog holds nothing at all, not even the trace that a dropped dataset leaves. */
RAP_MUST_USE rap_status rap_catalog_list_folders(const rap_catalog *catalog,
                                                 const rap_context *context, rap_arena *arena,
                                                 rap_names *out, bool *is_there);

/* Logs that a server found no dataset, which usually comes of a mistyped URL. */
void rap_catalog_warn_empty(const rap_catalog *catalog);

/* Whether a folder is a dataset, which takes two small requests. */
RAP_MUST_USE rap_status rap_catalog_holds(const rap_catalog *catalog, const rap_context *context,
                                          const char *name, bool *out);

/* The errors for a dataset that is not there, and for a version that is no longer. */
RAP_MUST_USE rap_status rap_catalog_fail_unknown(const rap_catalog *catalog,
                                                 const rap_context *context, const char *name);
RAP_MUST_USE rap_status rap_version_fail_expired(const char *name, uint64_t number);

/* The first of those with no I/O, for a caller that knows the datasets. */
RAP_MUST_USE rap_status rap_catalog_fail_not_among(const rap_catalog *catalog, const char *name,
                                                   rap_names datasets);

/* Each version that these give is held by `arena`. */

/* Gives NULL if there is no such dataset. */
RAP_MUST_USE rap_status rap_catalog_find(const rap_catalog *catalog, const rap_context *context,
                                         const char *name, rap_arena *arena,
                                         const rap_version **out);

/* The same, but that is RAP_NOT_FOUND, with the nearest name as its hint. */
RAP_MUST_USE rap_status rap_catalog_latest(const rap_catalog *catalog, const rap_context *context,
                                           const char *name, rap_arena *arena,
                                           const rap_version **out);

/* rap_catalog_find, in two small requests if `known` is still the latest. Then it gives `known`. */
RAP_MUST_USE rap_status rap_catalog_refresh(const rap_catalog *catalog, const rap_context *context,
                                            const rap_version *known, rap_arena *arena,
                                            const rap_version **out);

/* Whether the catalog has lost a version, or has another by its number, as after a restore from a
 * backup. One that has expired or is damaged is not lost. */
RAP_MUST_USE rap_status rap_catalog_has_lost(const rap_catalog *catalog, const rap_context *context,
                                             const rap_version *version, bool *out);

/* An earlier version of `latest`'s dataset. One that has expired is RAP_FAILED_PRECONDITION, and
 * one after `latest` is RAP_NOT_FOUND. */
RAP_MUST_USE rap_status rap_catalog_version(const rap_catalog *catalog, const rap_context *context,
                                            const rap_version *latest, uint64_t number,
                                            rap_arena *arena, const rap_version **out);

const char *rap_catalog_part_url(const rap_catalog *catalog, rap_arena *arena, const char *name,
                                 uint64_t part_id);

/* Runs `count` tasks that each wait on the catalog: side by side if it is remote. */
RAP_MUST_USE rap_status rap_catalog_run(const rap_catalog *catalog, size_t count,
                                        rap_pool_task task, void *state);

/* The folder of one job, whose contents are the builder's. Clean-up spares every part that is newer
 * than the oldest file of any job, and deletes a job that has been idle for a week. */
const char *rap_catalog_job_url(const rap_catalog *catalog, rap_arena *arena, const char *name,
                                const char *job);

/* A new part on its way into the catalog. It is discarded if the arena is freed before the finish.
 * Clean-up deletes a finished part that no version has named after a day.
 *
 *     rap_catalog_upload_start(catalog, context, "plays", arena, &upload);
 *     writer = rap_fragment_writer_new(rap_catalog_upload_sink(upload));
 *     ...
 *     rap_fragment_writer_finish(writer, ids, count, &part);
 *     rap_catalog_upload_finish(upload, &part);
 */
typedef struct rap_catalog_upload rap_catalog_upload;

RAP_MUST_USE rap_status rap_catalog_upload_start(const rap_catalog *catalog,
                                                 const rap_context *context, const char *name,
                                                 rap_arena *arena, rap_catalog_upload **out);
rap_sink rap_catalog_upload_sink(rap_catalog_upload *upload);

/* Makes the part durable, and sets its id. */
RAP_MUST_USE rap_status rap_catalog_upload_finish(rap_catalog_upload *upload, rap_part *part);
