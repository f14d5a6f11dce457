/* Changes a dataset's list of hidden keys. Each change is safe beside other writers, and may be
 * repeated. Rows that were erased from the index are the concern of builder/index/erasure.h. */
#pragma once

#include "lib/index/hidden_rows.h"
#include "rap/v1/value.pb-c.h"

/* A dataset's list and its latest version, read in that order. So the list covers no file that
 * was committed later. */
typedef struct {
    const rap_hidden_list *list; /* Or NULL. */
    rap_snapshot snapshot;
} rap_hiding_state;

RAP_MUST_USE rap_status rap_hiding_open(const rap_catalog *catalog, const rap_context *context,
                                        const char *name, rap_arena *arena, rap_hiding_state *out);

#define RAP_HIDING_MAX_KEYS 10000000

/* Keys as a caller wrote them. */
typedef struct {
    const char *name;
    Rap__V1__Key **keys;
    size_t key_count;
} rap_hiding_request;

typedef struct {
    uint64_t changed;      /* The keys that were not yet as asked. */
    uint64_t hidden;       /* All that are hidden now. */
    uint64_t without_rows; /* Of those that were added, the ones that the latest version lacks. */
} rap_hiding_outcome;

RAP_MUST_USE rap_status rap_hiding_add(const rap_catalog *catalog, const rap_context *context,
                                       const rap_hiding_request *request, rap_hiding_outcome *out);

/* Logs a warning if some keys had no rows. */
void rap_hiding_warn(const rap_hiding_outcome *outcome);

/* The hashes of those of the request's keys that are hidden. */
RAP_MUST_USE rap_status rap_hiding_find(const rap_hiding_state *state, const rap_context *context,
                                        const rap_hiding_request *request, rap_arena *arena,
                                        rap_hidden_hashes *out);

/* Takes keys off the list. `*is_latest` is as for rap_hidden_list_write. */
RAP_MUST_USE rap_status rap_hiding_remove(const rap_catalog *catalog, const rap_context *context,
                                          const rap_hiding_state *state, rap_hidden_hashes leaving,
                                          bool *is_latest);

/* Makes the list cover the files of the latest version. Answers are right without it, but until
 * then each process that uses a secondary index must search the new files' entries itself. */
RAP_MUST_USE rap_status rap_hiding_cover(const rap_catalog *catalog, const rap_context *context,
                                         const char *name);

/* The first of a snapshot's files whose entries lack rows that are no longer hidden, or NULL. */
const rap_file *rap_hiding_find_incomplete(const rap_hidden_list *list,
                                           const rap_snapshot *snapshot);
