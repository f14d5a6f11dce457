#include "cli/load/latencies.h"
#include "tests/unit/expect.h"

TestSuite(cli_latencies, .timeout = TEST_SECONDS);

Test(cli_latencies, percentiles_are_near_the_exact_ones_at_every_scale) {
    static rap_latencies halves[2];
    for (int64_t step = 1; step < INT64_MAX / 10000; step *= 7) {
        memset(halves, 0, sizeof halves);
        for (int64_t i = 1; i <= 1000; i++) rap_latencies_add(&halves[i % 2], i * step);
        rap_latencies_merge(&halves[0], &halves[1]);
        for (unsigned percent = 1; percent <= 100; percent++) {
            int64_t exact = step * 10 * percent;
            cr_assert_leq(llabs(rap_latencies_percentile(&halves[0], percent) - exact),
                          exact / 500);
        }
    }
}

Test(cli_latencies, no_durations_give_zero) {
    static rap_latencies none;
    cr_assert_eq(rap_latencies_percentile(&none, 99), 0);
}
