#include "lib/base/pool.h"

#include "tests/unit/expect.h"

#include <stdatomic.h>

TestSuite(base_pool, .timeout = TEST_SECONDS);

static rap_status add_index(void *sum, size_t index, size_t worker) {
    (void)worker;
    atomic_fetch_add((atomic_size_t *)sum, index + 1);
    return RAP_OK;
}

static rap_status add_inner_loop(void *sum, size_t index, size_t worker) {
    (void)index;
    if (worker >= rap_pool_width()) return rap_fail(RAP_INTERNAL, "worker %zu", worker);
    return rap_pool_run(100, add_index, sum);
}

Test(base_pool, nested_loops_run_each_task_once) {
    atomic_size_t sum = 0;
    ASSERT_OK(rap_pool_run(50, add_inner_loop, &sum));
    ASSERT_OK(rap_pool_run_on_threads(5, 100, add_index, &sum));
    cr_expect_eq(sum, 51 * 5050);
}

static rap_status fail_from_seven(void *state, size_t index, size_t worker) {
    (void)state;
    (void)worker;
    return index < 7 ? RAP_OK : rap_fail(RAP_ABORTED, "task %zu.", index);
}

Test(base_pool, earliest_failure_is_returned) {
    for (int round = 0; round < 100; round++) {
        ASSERT_FAILS(rap_pool_run(1000, fail_from_seven, NULL), RAP_ABORTED, "task 7.");
        ASSERT_FAILS(rap_pool_run_on_threads(4, 1000, fail_from_seven, NULL), RAP_ABORTED,
                     "task 7.");
    }
}
