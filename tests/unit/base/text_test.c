#include "lib/base/text.h"

#include "lib/base/context.h"
#include "tests/unit/expect.h"

TestSuite(base_text, .timeout = TEST_SECONDS);

Test(base_text, sizes_take_any_case_and_spacing) {
    const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {
        {"0", 0}, {"4096", 4096}, {"64kb", 65536}, {"1.5 GiB", 1610612736}, {"2Mi", 2097152}};
    for (size_t i = 0; i < RAP_COUNT(cases); i++) {
        uint64_t bytes = 1;
        ASSERT_OK(rap_text_parse_size(cases[i].text, &bytes));
        cr_expect_eq(bytes, cases[i].bytes, "%s", cases[i].text);
    }
}

Test(base_text, malformed_sizes_are_refused) {
    const char *cases[] = {"",      "-1", "1e9",      "0x10",      "1,5GB",
                           "1.2.3", "GB", "5 apples", "99999999TB"};
    for (size_t i = 0; i < RAP_COUNT(cases); i++) {
        ASSERT_FAILS(rap_text_parse_size(cases[i], &(uint64_t){0}), RAP_INVALID_ARGUMENT, "size");
    }
}

Test(base_text, durations_add_up_and_need_a_unit) {
    int64_t duration = 1;
    ASSERT_OK(rap_text_parse_duration("1h30m", &duration));
    cr_expect_eq(duration, 5400 * RAP_SECOND);
    ASSERT_OK(rap_text_parse_duration("0", &duration));
    cr_expect_eq(duration, 0);
    ASSERT_FAILS(rap_text_parse_duration("30", &duration), RAP_INVALID_ARGUMENT, "30s");
    ASSERT_FAILS(rap_text_parse_duration("2000000h", &duration), RAP_INVALID_ARGUMENT, "73 years");
}

Test(base_text, messages_cannot_drive_a_terminal) {
    rap_status status = rap_fail(RAP_NOT_FOUND, "no %s", "\x1b[2J\n\xff\xc2\x9bZürich");
    cr_expect_str_eq(rap_status_message(status), "no \\x1b[2J\\x0a\\xff\\u009bZürich");
    rap_status_free(status);
}

Test(base_text, nearest_name_is_found_only_when_near) {
    const char *names[] = {"user_id", "ts", "track_uri"};
    cr_expect_str_eq(rap_text_nearest("usre_id", names, 3), "user_id");
    cr_expect_str_eq(rap_text_nearest("TRACK", names, 3), "track_uri");
    cr_expect_null(rap_text_nearest("platform", names, 3));
}
