/* What every step of one request shares: its deadline, its cancellation and its trace. Functions
 * accept NULL for work that has none of them. Long loops and waits call rap_context_check. */
#pragma once

#include "lib/base/status.h"

#include <stdatomic.h>
#include <stdint.h>

#define RAP_MILLISECOND ((int64_t)1000000)
#define RAP_SECOND ((int64_t)1000000000)

/* Starts as {0}. */
typedef struct rap_context {
    int64_t deadline;      /* On the clock of rap_now, or 0 for none. */
    atomic_bool cancelled; /* Any thread may set it. */
    char trace_id[33];     /* The W3C trace id in hexadecimal, or empty. */

    /* If set, asked whether the caller has gone. Any thread may call it. */
    bool (*is_abandoned)(const struct rap_context *context);
} rap_context;

/* Fails with RAP_CANCELLED or RAP_DEADLINE_EXCEEDED once the work should stop. */
RAP_MUST_USE rap_status rap_context_check(const rap_context *context);

/* Nanoseconds until the deadline: 0 once it has passed, INT64_MAX if there is none. */
int64_t rap_context_remaining(const rap_context *context);

/* Waits for `duration` nanoseconds, or fails as soon as rap_context_check would. */
RAP_MUST_USE rap_status rap_context_sleep(const rap_context *context, int64_t duration);

/* Nanoseconds on CLOCK_MONOTONIC, and since 1970. */
int64_t rap_now(void);
int64_t rap_unix_now(void);
