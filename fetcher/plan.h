/* Turns a request's slices into portions, and the portions' rows back into the slices' order.
 *
 * All slices of one file are planned together, so a page that they share is read once. */
#pragma once

#include "fetcher/portion.h"

/* The most rows in one fetch. */
#define RAP_PLAN_MAX_ROWS ((uint64_t)1 << 24)

/* A file's rows are split into portions of about this many stored bytes, unless they share pages.
 */
#define RAP_PLAN_PORTION_SIZE ((uint64_t)32 << 20)

typedef struct {
    const rap_field *body; /* The type of each portion's rows. */
    RAP_VECTOR(rap_portion) portions;

    /* For each row of the reply, before the filter. */
    size_t row_count;
    rap_row_ref *sources;
    uint32_t *row_slices;
    uint64_t *row_numbers;
} rap_plan;

/* The plan lives in `arena`. Release it, even after a failure. */
RAP_MUST_USE rap_status rap_plan_build(const rap_fetch_request *request, rap_arena *arena,
                                       rap_plan *out);

/* Makes the reply's rows from the decoded portions, whose memory `arena` takes over. */
RAP_MUST_USE rap_status rap_plan_gather(rap_plan *plan, const rap_fetch_request *request,
                                        rap_arena *arena, rap_fetch_reply *out);

void rap_plan_release(rap_plan *plan);

/* Names the file in an error that was found in it. */
RAP_MUST_USE rap_status rap_plan_blame(rap_status status, const rap_fetched_file *file);
