/* Prometheus metrics. A module declares its own at file scope, and any thread may update them.
 *
 *     RAP_COUNTER(reads, "rap_lake_reads_total", "Range reads of lake files.");
 *     RAP_GAUGE(versions, "rap_dataset_version", "The version being served.", "dataset");
 *
 *     rap_metric_add(&reads, 1);
 *     rap_metric_set(rap_metric_labelled(&versions, name), 7);
 */
#pragma once

#include "lib/base/buffer.h"

#include <stdatomic.h>

enum { RAP_METRIC_LABELS = 3, RAP_METRIC_BUCKETS = 19 };

typedef enum { RAP_METRIC_COUNTER, RAP_METRIC_GAUGE, RAP_METRIC_HISTOGRAM } rap_metric_kind;

/* A family of series, or one series. The fields are private. */
typedef struct rap_metric {
    rap_metric_kind kind;
    const char *name;
    const char *texts[RAP_METRIC_LABELS + 2]; /* The help, then the labels' names or values. */
    struct rap_metric *next;
    struct rap_metric *_Atomic series;
    atomic_bool hidden;
    _Atomic int64_t value;
    _Atomic uint64_t buckets[RAP_METRIC_BUCKETS];
} rap_metric;

/* After the name come the help text and the names of up to three labels. */
#define RAP_COUNTER(variable, name, ...) RAP_METRIC(variable, RAP_METRIC_COUNTER, name, __VA_ARGS__)
#define RAP_GAUGE(variable, name, ...) RAP_METRIC(variable, RAP_METRIC_GAUGE, name, __VA_ARGS__)
#define RAP_HISTOGRAM(variable, name, ...)                                                         \
    RAP_METRIC(variable, RAP_METRIC_HISTOGRAM, name, __VA_ARGS__)

#define RAP_METRIC(variable, its_kind, its_name, ...)                                              \
    static rap_metric variable;                                                                    \
    __attribute__((constructor)) static void register_##variable(void) {                           \
        rap_metric_register(&(variable));                                                          \
    }                                                                                              \
    static rap_metric variable = {its_kind, its_name, .texts = {__VA_ARGS__}}

void rap_metric_register(rap_metric *family);

/* The series with these label values, one per label. It lives for ever, so the values must come
 * from a bounded set, never from a caller. This is a linear search: keep the result on a hot path.
 */
rap_metric *rap_metric_labelled(rap_metric *family, ...);

/* Leaves a series out of the output until rap_metric_labelled finds it again. */
void rap_metric_hide(rap_metric *series);

static inline void rap_metric_add(rap_metric *metric, int64_t amount) {
    atomic_fetch_add_explicit(&metric->value, amount, memory_order_relaxed);
}

static inline void rap_metric_set(rap_metric *gauge, int64_t value) {
    atomic_store_explicit(&gauge->value, value, memory_order_relaxed);
}

/* Histograms hold durations, and are written in seconds. */
void rap_metric_observe(rap_metric *histogram, int64_t nanoseconds);

/* Appends every metric in Prometheus's text format. */
void rap_metrics_write(rap_buffer *out);
