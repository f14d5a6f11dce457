#include "lib/rpc/server/tokens.h"

#include "tests/unit/expect.h"

TestSuite(rpc_tokens, .timeout = TEST_SECONDS);

static const rap_token *find(const rap_tokens *tokens, const char *text) {
    rap_token_digest digest = rap_token_digest_of(rap_bytes_of_text(text));
    return rap_tokens_find(tokens, &digest);
}

Test(rpc_tokens, rights_hold_for_their_own_datasets_only) {
    rap_tokens *tokens;
    ASSERT_OK(rap_tokens_parse("# callers\r\n\r\n"
                               "web\tweb-0123456789abc  READ=plays,users ingest=logs # why\r\n"
                               "ops ops-0123456789abc admin=*",
                               &tokens));
    const rap_token *web = find(tokens, "web-0123456789abc"),
                    *ops = find(tokens, "ops-0123456789abc");
    cr_assert_str_eq(rap_token_name(web), "web");
    cr_assert(rap_token_allows(web, RAP_ACCESS_READ, "users"));
    cr_assert(rap_token_allows(web, RAP_ACCESS_INGEST, NULL));
    const char *others[] = {"play", "plays2", "Plays", "logs", "", "*"};
    for (size_t i = 0; i < RAP_COUNT(others); i++)
        cr_assert_not(rap_token_allows(web, RAP_ACCESS_READ, others[i]), "%s", others[i]);
    cr_assert_not(rap_token_allows(web, RAP_ACCESS_INGEST, "plays"));
    cr_assert_not(rap_token_allows(web, RAP_ACCESS_ADMIN, NULL));
    cr_assert(rap_token_allows(ops, RAP_ACCESS_READ, "any"));
    cr_assert(rap_token_allows(ops, RAP_ACCESS_INGEST, "any"));
    cr_assert_not(rap_token_allows(ops, RAP_ACCESS_CLUSTER, NULL));
    cr_assert_null(find(tokens, "web-0123456789ab"));
    cr_assert_null(find(tokens, "web"));
    rap_tokens_free(tokens);
}

/* The digest is that of "abc" in FIPS 180-2. */
Test(rpc_tokens, digest_stands_for_its_token_but_is_not_one) {
#define DIGEST "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    rap_tokens *tokens;
    ASSERT_OK(rap_tokens_parse("a " DIGEST " read=x\n", &tokens));
    cr_assert_not_null(find(tokens, "abc"));
    cr_assert_null(find(tokens, DIGEST));
    rap_tokens_free(tokens);
}

Test(rpc_tokens, bad_line_is_named_by_number_and_never_quoted) {
    const char *lines[] = {
        "SECRET0123456789ab",           "SECRET0123456789ab read=x",
        "a SECRET0123456789ab",         "a SECRET read=x",
        "a read=x SECRET0123456789ab",  "a SECRET0123456789ab write=x",
        "a SECRET0123456789ab read=",   "a SECRET0123456789ab read=x, y",
        "a SECRET0123456789ab read=x*", "a sha256:SECRET0123456789ab read=x",
    };
    for (size_t i = 0; i < RAP_COUNT(lines); i++) {
        RAP_ARENA(arena);
        rap_tokens *tokens;
        rap_status status = rap_tokens_parse(rap_arena_format(&arena, "\n%s\n", lines[i]), &tokens);
        cr_assert_null(strstr(rap_status_message(status), "SECRET"));
        ASSERT_FAILS(status, RAP_INVALID_ARGUMENT, "line 2");
    }
}

Test(rpc_tokens, token_given_twice_is_refused) {
    rap_tokens *tokens;
    ASSERT_FAILS(rap_tokens_parse("a 0123456789abcdef read=x\nb 0123456789abcdef read=y", &tokens),
                 RAP_INVALID_ARGUMENT, "lines 1 and 2");
}
