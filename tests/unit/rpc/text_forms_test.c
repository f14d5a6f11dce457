#include "lib/rpc/address.h"
#include "lib/rpc/trace.h"
#include "tests/unit/expect.h"

TestSuite(rpc_text_forms, .timeout = TEST_SECONDS);

Test(rpc_text_forms, only_loopback_addresses_count_as_loopback) {
    const struct {
        const char *text;
        bool is_loopback;
    } cases[] = {
        {"127.0.0.1:1", true},          {"127.9.9.9:1", true},   {"[::1]:1", true},
        {"LocalHost:1", true},          {"unix:/run/rap", true}, {":1", false},
        {"0.0.0.0:1", false},           {"[::]:1", false},       {"128.0.0.1:1", false},
        {"127.0.0.1.example:1", false},
    };
    RAP_ARENA(arena);
    for (size_t i = 0; i < RAP_COUNT(cases); i++) {
        rap_address address;
        ASSERT_OK(rap_address_parse(cases[i].text, &arena, &address));
        cr_assert_eq(rap_address_is_loopback(address), cases[i].is_loopback, "%s", cases[i].text);
    }
}

Test(rpc_text_forms, malformed_addresses_are_refused) {
    const char *texts[] = {"",    "7070",        "host",  "host:", "host:65536", "h:-1", "::1:80",
                           "[:1", "http://h:80", "unix:", "[x]:1", "[]:1",       "a,b:1"};
    RAP_ARENA(arena);
    for (size_t i = 0; i < RAP_COUNT(texts); i++) {
        rap_address address;
        ASSERT_FAILS(rap_address_parse(texts[i], &arena, &address), RAP_INVALID_ARGUMENT,
                     "is not an address");
    }
}

#define TRACE "4bf92f3577b34da6a3ce929d0e0e4736"

Test(rpc_text_forms, only_a_well_formed_traceparent_is_adopted) {
    const struct {
        const char *header;
        bool is_adopted;
    } cases[] = {
        {"00-" TRACE "-00f067aa0ba902b7-01", true},
        {"01-" TRACE "-00f067aa0ba902b7-01-more", true},
        {"00-" TRACE "-00f067aa0ba902b7-01-more", false},
        {"ff-" TRACE "-00f067aa0ba902b7-01", false},
        {"00-" TRACE "-0000000000000000-01", false},
        {"00-" TRACE "-00F067AA0BA902B7-01", false},
        {"00-" TRACE "_00f067aa0ba902b7-01", false},
        {"00-" TRACE, false},
        {"", false},
    };
    for (size_t i = 0; i < RAP_COUNT(cases); i++) {
        char id[RAP_TRACE_ID_SIZE + 1];
        rap_trace_adopt(rap_bytes_of_text(cases[i].header), id);
        cr_assert_eq(strcmp(id, TRACE) == 0, cases[i].is_adopted, "%s", cases[i].header);
        cr_assert_eq(strspn(id, "0123456789abcdef"), RAP_TRACE_ID_SIZE);
    }
}
