#include "lib/base/metrics.h"

#include "lib/base/context.h"
#include "tests/unit/expect.h"

RAP_GAUGE(sizes, "test_size", "Sizes.", "name");
RAP_HISTOGRAM(waits, "test_wait_seconds", "Waits.");

TestSuite(metrics, .timeout = TEST_SECONDS);

static bool is_written(const char *line) {
    RAP_BUFFER(text);
    rap_metrics_write(&text);
    return strstr(rap_buffer_text(&text), line) != NULL;
}

Test(metrics, label_stays_text_and_can_be_hidden) {
    rap_metric_set(rap_metric_labelled(&sizes, "a\"b\\c\n"), 2);
    rap_metric_add(rap_metric_labelled(&sizes, "a\"b\\c\n"), -5);
    cr_assert(is_written("\ntest_size{name=\"a\\\"b\\\\c\\n\"} -3\n"));
    rap_metric_hide(rap_metric_labelled(&sizes, "a\"b\\c\n"));
    cr_assert_not(is_written("test_size{"));
}

Test(metrics, buckets_are_cumulative_and_include_their_bound) {
    rap_metric_observe(&waits, RAP_MILLISECOND);
    rap_metric_observe(&waits, RAP_MILLISECOND + 1);
    rap_metric_observe(&waits, 100 * RAP_SECOND);
    cr_assert(is_written("test_wait_seconds_bucket{le=\"0.0005\"} 0\n"
                         "test_wait_seconds_bucket{le=\"0.001\"} 1\n"
                         "test_wait_seconds_bucket{le=\"0.0025\"} 2\n"));
    cr_assert(is_written("test_wait_seconds_bucket{le=\"+Inf\"} 3\n"
                         "test_wait_seconds_sum 100.002000001\ntest_wait_seconds_count 3\n"));
}
