#include "lib/base/context.h"

#include "lib/base/bytes.h"

#include <time.h>

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * RAP_SECOND + now.tv_nsec;
}

int64_t rap_now(void) {
    return read_clock(CLOCK_MONOTONIC);
}

int64_t rap_unix_now(void) {
    return read_clock(CLOCK_REALTIME);
}

int64_t rap_context_remaining(const rap_context *context) {
    if (!context || !context->deadline) return INT64_MAX;
    int64_t remaining = context->deadline - rap_now();
    return RAP_MAX(remaining, 0);
}

rap_status rap_context_check(const rap_context *context) {
    if (!context) return RAP_OK;
    if (rap_context_remaining(context) == 0) {
        return rap_fail(RAP_DEADLINE_EXCEEDED, "the deadline passed");
    }
    if (atomic_load(&context->cancelled) ||
        (context->is_abandoned && context->is_abandoned(context))) {
        return rap_fail(RAP_CANCELLED, "the request was cancelled");
    }
    return RAP_OK;
}

rap_status rap_context_sleep(const rap_context *context, int64_t duration) {
    const int64_t between_checks = 20 * RAP_MILLISECOND;
    for (int64_t start = rap_now();;) {
        RAP_TRY(rap_context_check(context));
        int64_t left = duration - (rap_now() - start);
        if (left <= 0) return RAP_OK;
        nanosleep(&(struct timespec){.tv_nsec = RAP_MIN(left, between_checks)}, NULL);
    }
}
