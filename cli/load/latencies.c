#include "cli/load/latencies.h"

#include "lib/base/bytes.h"

enum { STEPS = 1 << RAP_LATENCY_PRECISION };

/* Each power of two is cut into STEPS buckets. Those below 2 * STEPS hold one value each. */
static size_t bucket_of(uint64_t value) {
    unsigned shift = 63 - (unsigned)__builtin_clzll(value | STEPS) - RAP_LATENCY_PRECISION;
    return (size_t)shift * STEPS + (value >> shift);
}

static int64_t middle_of(size_t bucket) {
    size_t shift = RAP_MAX(bucket / STEPS, 1) - 1;
    return (int64_t)(((bucket - shift * STEPS) << shift) + (((uint64_t)1 << shift) >> 1));
}

void rap_latencies_add(rap_latencies *latencies, int64_t nanoseconds) {
    latencies->count++;
    latencies->longest = RAP_MAX(latencies->longest, nanoseconds);
    latencies->buckets[bucket_of((uint64_t)nanoseconds)]++;
}

void rap_latencies_merge(rap_latencies *into, const rap_latencies *other) {
    into->count += other->count;
    into->longest = RAP_MAX(into->longest, other->longest);
    for (size_t i = 0; i < RAP_LATENCY_BUCKETS; i++) into->buckets[i] += other->buckets[i];
}

int64_t rap_latencies_percentile(const rap_latencies *latencies, unsigned percent) {
    uint64_t rank = (latencies->count * percent + 99) / 100;
    size_t bucket = 0;
    for (uint64_t seen = latencies->buckets[0]; seen < rank;) seen += latencies->buckets[++bucket];
    return RAP_MIN(middle_of(bucket), latencies->longest);
}
