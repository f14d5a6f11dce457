#include "lib/store/http/pace.h"

#include "lib/base/context.h"
#include "tests/unit/expect.h"

TestSuite(pace, .timeout = TEST_SECONDS);

static rap_pace *pace_after(const char *url, int64_t latency_ms, int64_t ms_per_megabyte) {
    rap_pace *pace = rap_pace_of(url);
    rap_http_reply reply = {.size = 1 << 20,
                            .latency = latency_ms * RAP_MILLISECOND,
                            .duration = ms_per_megabyte * RAP_MILLISECOND};
    for (int i = 0; i < 200; i++) rap_pace_observe(pace, &reply);
    return pace;
}

Test(pace, gap_widens_with_latency_and_bandwidth) {
    uint64_t usual = rap_pace_merge_gap(pace_after("s3://usual/a", 30, 12));
    cr_assert_lt(rap_pace_merge_gap(pace_after("s3://near/a", 4, 12)), usual);
    cr_assert_lt(rap_pace_merge_gap(pace_after("s3://narrow/a", 30, 100)), usual);
    cr_assert_gt(rap_pace_merge_gap(pace_after("s3://far/a", 120, 12)), usual);
}

Test(pace, read_is_late_at_twice_the_usual_latency) {
    rap_pace *pace = pace_after("s3://steady", 30, 12);
    cr_assert_eq(rap_pace_late_at(pace, 1000, RAP_SECOND, RAP_SECOND), 1060 * RAP_MILLISECOND);
    cr_assert_lt(rap_pace_late_at(pace, 1000, RAP_SECOND, 9 * RAP_SECOND), 2 * RAP_SECOND,
                 "a trickle is late too");
}

Test(pace, hedges_stay_under_a_tenth_of_the_reads) {
    rap_pace *pace = rap_pace_of("s3://slow");
    int hedges = 0;
    for (int i = 0; i < 1000; i++) {
        rap_pace_observe(pace, &(rap_http_reply){.latency = RAP_SECOND});
        while (rap_pace_take_hedge(pace)) hedges++;
    }
    cr_assert(hedges > 50 && hedges < 100, "%d", hedges);
}
