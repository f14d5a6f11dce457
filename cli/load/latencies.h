/* Counts durations in a fixed amount of memory, each to within 0.2%. */
#pragma once

#include <stdint.h>

enum { RAP_LATENCY_PRECISION = 8, RAP_LATENCY_BUCKETS = 64 << RAP_LATENCY_PRECISION };

/* Starts as {0}. */
typedef struct {
    uint64_t count;
    int64_t longest;
    uint64_t buckets[RAP_LATENCY_BUCKETS];
} rap_latencies;

void rap_latencies_add(rap_latencies *latencies, int64_t nanoseconds);
void rap_latencies_merge(rap_latencies *into, const rap_latencies *other);

/* The least duration that `percent` of them do not exceed, or 0 if there are none. */
int64_t rap_latencies_percentile(const rap_latencies *latencies, unsigned percent);
