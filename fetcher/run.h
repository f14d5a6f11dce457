/* Reads and decodes a plan's portions on all cores.
 *
 * A local portion is read by the worker that decodes it. The reads of all remote portions are sent
 * at once, and each is decoded when its last read lands. Only a fetch of more than
 * RAP_RUN_WAVE_SIZE takes a further round. */
#pragma once

#include "fetcher/budget.h"
#include "fetcher/plan.h"

#define RAP_RUN_WAVE_SIZE ((uint64_t)256 << 20)

typedef struct {
    const rap_context *context;
    const rap_fetch_request *request;
    rap_caches caches;
    rap_budget *budget;
    int64_t start;
} rap_run_settings;

RAP_MUST_USE rap_status rap_run_plan(const rap_run_settings *settings, rap_plan *plan,
                                     rap_arena *arena);
