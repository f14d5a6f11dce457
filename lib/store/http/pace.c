#include "lib/store/http/pace.h"

#include "lib/base/context.h"

#include <glib.h>
#include <math.h>
#include <pthread.h>

/* What an object store usually does, until reads tell otherwise. */
#define USUAL_LATENCY (40.0 * RAP_MILLISECOND)
#define USUAL_BYTES_PER_NANOSECOND 0.08

#define FIRST_PATIENCE (500.0 * RAP_MILLISECOND)
#define LEAST_PATIENCE (25.0 * RAP_MILLISECOND)
#define SMOOTHING (1.0 / 32)

/* Smaller bodies come in one burst, and say nothing about bandwidth. */
#define LEAST_TIMED_SIZE (64 << 10)

#define HEDGES_PER_READ 0.08
#define FIRST_HEDGES 4.0
#define MOST_SAVED_HEDGES 64.0

/* Requests overlap, so one more costs a round only a small share of its latency. */
#define LATENCY_SHARE_OF_A_REQUEST (1.0 / 32)
#define LEAST_GAP ((uint64_t)16 << 10)
#define MOST_GAP ((uint64_t)256 << 10)

struct rap_pace {
    pthread_mutex_t lock;
    uint64_t reads;
    double latency;
    double deviation;
    double timed_bytes; /* Their ratio is the bandwidth of one connection. */
    double timed_nanoseconds;
    double hedges;
};

rap_pace *rap_pace_of(const char *url) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static GHashTable *paces;
    const char *host = strstr(url, "://") + 3;
    g_autofree char *name = g_strndup(url, (size_t)(host - url) + strcspn(host, "/?"));

    pthread_mutex_lock(&lock);
    if (!paces) paces = g_hash_table_new(g_str_hash, g_str_equal);
    rap_pace *pace = g_hash_table_lookup(paces, name);
    if (!pace) {
        pace = rap_allocate(sizeof *pace);
        *pace = (rap_pace){.lock = PTHREAD_MUTEX_INITIALIZER,
                           .latency = USUAL_LATENCY,
                           .timed_bytes = LEAST_TIMED_SIZE,
                           .timed_nanoseconds = LEAST_TIMED_SIZE / USUAL_BYTES_PER_NANOSECOND,
                           .hedges = FIRST_HEDGES};
        g_hash_table_insert(paces, g_steal_pointer(&name), pace);
    }
    pthread_mutex_unlock(&lock);
    return pace;
}

static double patience_of(const rap_pace *pace) {
    if (!pace->reads) return FIRST_PATIENCE;
    return fmax(LEAST_PATIENCE, fmax(2 * pace->latency, pace->latency + 4 * pace->deviation));
}

static double bandwidth_of(const rap_pace *pace) {
    return pace->timed_bytes / pace->timed_nanoseconds;
}

void rap_pace_observe(rap_pace *pace, const rap_http_reply *reply) {
    pthread_mutex_lock(&pace->lock);
    /* One straggler must not make the next look normal. */
    double latency = fmin((double)reply->latency, 2 * patience_of(pace));
    if (pace->reads)
        pace->deviation += SMOOTHING * (fabs(latency - pace->latency) - pace->deviation);
    pace->reads++;
    pace->latency += fmax(SMOOTHING, 1.0 / (double)pace->reads) * (latency - pace->latency);
    if (reply->size >= LEAST_TIMED_SIZE) {
        pace->timed_bytes += SMOOTHING * ((double)reply->size - pace->timed_bytes);
        pace->timed_nanoseconds +=
            SMOOTHING * (fmax((double)reply->duration, 1) - pace->timed_nanoseconds);
    }
    pace->hedges = fmin(pace->hedges + HEDGES_PER_READ, MOST_SAVED_HEDGES);
    pthread_mutex_unlock(&pace->lock);
}

/* A read is late when it falls silent, or when it trickles. */
int64_t rap_pace_late_at(rap_pace *pace, uint64_t size, int64_t started, int64_t last_active) {
    pthread_mutex_lock(&pace->lock);
    double patience = patience_of(pace);
    double transfer_time = (double)size / fmin(bandwidth_of(pace), USUAL_BYTES_PER_NANOSECOND);
    pthread_mutex_unlock(&pace->lock);
    return (int64_t)fmin((double)last_active + patience,
                         (double)started + 4 * (patience + transfer_time));
}

bool rap_pace_take_hedge(rap_pace *pace) {
    pthread_mutex_lock(&pace->lock);
    bool has_one = pace->hedges >= 1;
    if (has_one) pace->hedges -= 1;
    pthread_mutex_unlock(&pace->lock);
    return has_one;
}

/* A power of two, so that equal lookups keep making equal reads. */
uint64_t rap_pace_merge_gap(rap_pace *pace) {
    pthread_mutex_lock(&pace->lock);
    double worth = pace->latency * LATENCY_SHARE_OF_A_REQUEST * bandwidth_of(pace);
    pthread_mutex_unlock(&pace->lock);
    uint64_t gap = LEAST_GAP;
    while (gap < MOST_GAP && 2.0 * (double)gap <= worth) gap *= 2;
    return gap;
}
