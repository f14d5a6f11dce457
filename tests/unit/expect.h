/* What every unit test includes. The assertions about a rap_status free it. */
#pragma once

#include "lib/base/status.h"

#include <criterion/criterion.h>
#include <string.h>

/* Every suite's timeout. Criterion loses and leaks a running test's timer if a later test has a
 * shorter one. */
#define TEST_SECONDS 200

static inline void rap_assert_ok(rap_status status, const char *call) {
    cr_assert_null(status, "%s: %s", call, rap_status_message(status));
}

static inline void rap_assert_fails(rap_status status, rap_code code, const char *words,
                                    const char *call) {
    const char *message = rap_status_message(status);
    cr_assert_eq(rap_status_code(status), code, "%s gave %s: %s", call,
                 rap_code_name(rap_status_code(status)), message);
    cr_assert_not_null(strstr(message, words), "%s: \"%s\" is not in: %s", call, words, message);
    rap_status_free(status);
}

#define ASSERT_OK(call) rap_assert_ok(call, #call)
#define ASSERT_FAILS(call, code, words) rap_assert_fails(call, code, words, #call)
