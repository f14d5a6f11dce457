#include "lib/base/row_runs.h"

#include "tests/unit/expect.h"

TestSuite(base_row_runs, .timeout = TEST_SECONDS);

static uint64_t bits(uint64_t first, uint64_t count) {
    return ((UINT64_C(1) << count) - 1) << first;
}

Test(base_row_runs, normalize_and_clip_agree_with_a_bit_set) {
    unsigned seed = 1;
    for (int round = 0; round < 2000; round++) {
        RAP_ARENA(arena);
        rap_row_run_list list = {0};
        uint64_t expected = 0;
        for (int i = rand_r(&seed) % 10; i > 0; i--) {
            rap_row_run run = {(uint64_t)rand_r(&seed) % 50, (uint64_t)rand_r(&seed) % 8};
            *RAP_PUSH(&arena, &list) = run;
            expected |= bits(run.first, run.count);
        }
        rap_row_runs_normalize(&list);
        uint64_t first = (uint64_t)rand_r(&seed) % 30, count = (uint64_t)rand_r(&seed) % 30;
        rap_row_runs runs = rap_row_runs_clip(&arena, rap_row_runs_of(&list), first, first + count);
        expected &= bits(first, count);

        uint64_t got = 0;
        for (size_t i = 0; i < runs.count; i++) {
            cr_assert(bits(runs.items[i].first, 1) > got);
            got |= bits(runs.items[i].first, runs.items[i].count);
        }
        cr_assert_eq(got, expected);
        cr_assert_eq(rap_row_runs_total(runs), (uint64_t)__builtin_popcountll(expected));
    }
}
