/* Creates a dataset, or brings it up to date with its source.
 *
 *     list -> compare with the last version -> read footers -> read keys -> sort -> commit
 *     source/       plan.h                     survey.h        run.h      sorter.h  publish.h
 *
 * Nothing is visible before the commit, so a build that is killed leaves the last version whole. */
#pragma once

#include "builder/index/plan.h"

/* Where a build finds the last version and puts the next: a catalog, or a server. */
typedef struct {
    rap_status (*open)(void *state, const rap_index_request *request, rap_arena *arena,
                       rap_base *base, rap_uploader *uploader);
    rap_status (*publish)(void *state, const rap_build_plan *plan, rap_arena *arena,
                          rap_published *out);
    void *state;
} rap_index_target;

/* Its arguments must outlive it. */
rap_index_target rap_index_target_of_catalog(const rap_catalog *catalog, const rap_context *context,
                                             rap_arena *arena);

/* Starts over if the source or the dataset changes under it. */
RAP_MUST_USE rap_status rap_index_update(const rap_index_target *target, const rap_context *context,
                                         const rap_index_request *request, rap_arena *arena,
                                         rap_published *out);

/* The latest version and its files, or none if the request can create the dataset. */
RAP_MUST_USE rap_status rap_index_open_base(const rap_catalog *catalog, const rap_context *context,
                                            const rap_index_request *request, rap_arena *arena,
                                            rap_base *out);

/* Refuses a catalog whose files a listing of `source` would take for data. */
RAP_MUST_USE rap_status rap_index_check_apart(const rap_catalog *catalog, const char *source);
