#include "lib/rpc/server/tokens.h"

#include "lib/base/random.h"
#include "lib/base/vector.h"
#include "lib/rpc/secrets.h"

#include <glib.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <xxhash.h>

typedef struct {
    rap_access access;
    const char *dataset; /* "*" for all. */
} grant;

struct rap_token {
    uint64_t place; /* A hash of the digest under the set's random seed. Tokens are sorted by it. */
    rap_token_digest digest;
    const char *name;
    size_t line;
    RAP_VECTOR(grant) grants;
    RAP_VECTOR(const char *) sources;
};

struct rap_tokens {
    rap_arena arena;
    uint64_t seed;
    RAP_VECTOR(rap_token) list;
};

static const char *const access_names[] = {
    [RAP_ACCESS_ADMIN] = "admin",
    [RAP_ACCESS_READ] = "read",
    [RAP_ACCESS_INGEST] = "ingest",
    [RAP_ACCESS_CLUSTER] = "cluster",
};
static const char digest_prefix[] = "sha256:";
static const char blanks[] = " \t\r";

const char *rap_access_name(rap_access access) {
    return access < RAP_COUNT(access_names) ? access_names[access] : "call";
}

rap_token_digest rap_token_digest_of(rap_bytes token) {
    rap_token_digest digest;
    SHA256(token.data, token.size, digest.bytes);
    return digest;
}

static uint64_t place_of(const rap_tokens *tokens, const rap_token_digest *digest) {
    return XXH3_64bits_withSeed(digest->bytes, sizeof digest->bytes, tokens->seed);
}

static int compare_places(const void *left, const void *right) {
    return RAP_COMPARE(((const rap_token *)left)->place, ((const rap_token *)right)->place);
}

static rap_status parse_secret(const char *word, rap_token_digest *digest) {
    if (g_ascii_strncasecmp(word, digest_prefix, strlen(digest_prefix)) == 0) {
        size_t size = 0;
        bool is_hex = OPENSSL_hexstr2buf_ex(digest->bytes, sizeof digest->bytes, &size,
                                            word + strlen(digest_prefix), '\0');
        if (is_hex && size == sizeof digest->bytes) return RAP_OK;
        return rap_fail(RAP_INVALID_ARGUMENT, "a digest needs 64 hexadecimal digits");
    }
    size_t size = strlen(word);
    if (size < RAP_TOKEN_MIN_SIZE || size > RAP_TOKEN_MAX_SIZE || !rap_secret_is_token(word))
        return rap_fail(RAP_INVALID_ARGUMENT, "a token needs %d to %d printable ASCII characters",
                        RAP_TOKEN_MIN_SIZE, RAP_TOKEN_MAX_SIZE);
    *digest = rap_token_digest_of(rap_bytes_of(word, size));
    return RAP_OK;
}

static rap_status parse_sources(char *list, rap_arena *arena, rap_token *token) {
    for (const char *source; (source = strsep(&list, ","));) {
        if (*source != '/' && !strstr(source, "://"))
            return rap_fail(RAP_INVALID_ARGUMENT, "source= takes absolute paths or URLs");
        *RAP_PUSH(arena, &token->sources) = rap_arena_format(arena, "%s", source);
    }
    return RAP_OK;
}

static rap_status parse_right(char *word, rap_arena *arena, rap_token *token) {
    const char *right = strsep(&word, "=");
    if (word && g_ascii_strcasecmp(right, "source") == 0) return parse_sources(word, arena, token);
    rap_access access = 0;
    while (access < RAP_COUNT(access_names) && g_ascii_strcasecmp(right, access_names[access]) != 0)
        access++;
    if (!word || access == RAP_COUNT(access_names))
        return rap_fail(RAP_INVALID_ARGUMENT,
                        "a right is read=, ingest=, admin= or cluster=, and then datasets");
    /* A shard tells a router of all its datasets. */
    if (access == RAP_ACCESS_CLUSTER && strcmp(word, "*") != 0)
        return rap_fail(RAP_INVALID_ARGUMENT, "the right of a router is cluster=*");
    for (const char *dataset; (dataset = strsep(&word, ","));) {
        if (!*dataset || (strchr(dataset, '*') && dataset[1]))
            return rap_fail(RAP_INVALID_ARGUMENT,
                            "datasets are * alone, or whole names with commas and no spaces");
        *RAP_PUSH(arena, &token->grants) = (grant){access, rap_arena_format(arena, "%s", dataset)};
    }
    return RAP_OK;
}

static rap_status parse_line(rap_tokens *tokens, char *line, size_t number) {
    char *rest;
    const char *name = strtok_r(line, blanks, &rest);
    if (!name || *name == '#') return RAP_OK;
    if (strlen(name) > RAP_TOKEN_MAX_NAME_SIZE)
        return rap_fail(RAP_INVALID_ARGUMENT, "a name has at most %d bytes",
                        RAP_TOKEN_MAX_NAME_SIZE);
    rap_token token = {.name = rap_arena_format(&tokens->arena, "%s", name), .line = number};
    const char *secret = strtok_r(NULL, blanks, &rest);
    for (char *word; (word = strtok_r(NULL, blanks, &rest)) && *word != '#';)
        RAP_TRY(parse_right(word, &tokens->arena, &token));
    if (token.grants.count == 0)
        return rap_fail(RAP_INVALID_ARGUMENT, "a line needs a name, a token and a right");
    RAP_TRY(parse_secret(secret, &token.digest));
    token.place = place_of(tokens, &token.digest);
    *RAP_PUSH(&tokens->arena, &tokens->list) = token;
    return RAP_OK;
}

static rap_status parse_lines(rap_tokens *tokens, const char *text) {
    RAP_ARENA(scratch);
    char *rest = rap_arena_text(&scratch, rap_bytes_of_text(text));
    for (size_t number = 1; rest; number++)
        RAP_TRY(
            rap_status_prefix(parse_line(tokens, strsep(&rest, "\n"), number), "line %zu", number));
    rap_token *list = tokens->list.items;
    rap_sort(list, tokens->list.count, sizeof *list, compare_places);
    for (size_t i = 1; i < tokens->list.count; i++)
        if (list[i].place == list[i - 1].place)
            return rap_fail(RAP_INVALID_ARGUMENT, "lines %zu and %zu have the same token",
                            RAP_MIN(list[i].line, list[i - 1].line),
                            RAP_MAX(list[i].line, list[i - 1].line));
    return RAP_OK;
}

rap_status rap_tokens_parse(const char *text, rap_tokens **out) {
    rap_tokens *tokens = rap_allocate_zeroed(1, sizeof *tokens);
    tokens->seed = rap_random_u64();
    rap_status status = parse_lines(tokens, text);
    if (status)
        rap_tokens_free(tokens);
    else
        *out = tokens;
    return rap_status_with_hint(status, "a line reads `NAME TOKEN read=plays,users`; "
                                        "`openssl rand -hex 32` makes a token");
}

void rap_tokens_free(rap_tokens *tokens) {
    if (!tokens) return;
    rap_arena_free(&tokens->arena);
    free(tokens);
}

const rap_token *rap_tokens_find(const rap_tokens *tokens, const rap_token_digest *digest) {
    if (!tokens || tokens->list.count == 0) return NULL;
    rap_token wanted = {.place = place_of(tokens, digest)};
    const rap_token *found =
        bsearch(&wanted, tokens->list.items, tokens->list.count, sizeof wanted, compare_places);
    return found && CRYPTO_memcmp(&found->digest, digest, sizeof *digest) == 0 ? found : NULL;
}

void rap_tokens_revoke_absent(rap_tokens *tokens, const char *text) {
    if (!tokens) return;
    RAP_ARENA(scratch);
    bool *is_present = RAP_NEW(&scratch, bool, tokens->list.count);
    for (char *lines = rap_arena_text(&scratch, rap_bytes_of_text(text)); lines;) {
        char *rest, *word = strtok_r(strsep(&lines, "\n"), blanks, &rest);
        for (; word && *word != '#'; word = strtok_r(NULL, blanks, &rest)) {
            rap_token_digest digest;
            rap_status status = parse_secret(word, &digest);
            const rap_token *found = status ? NULL : rap_tokens_find(tokens, &digest);
            if (found) is_present[found - tokens->list.items] = true;
            rap_status_free(status);
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < tokens->list.count; i++)
        if (is_present[i]) tokens->list.items[kept++] = tokens->list.items[i];
    if (kept) tokens->list.count = kept;
}

const char *rap_token_name(const rap_token *token) {
    return token->name;
}

static bool includes(rap_access held, rap_access wanted) {
    return held == wanted ||
           (held == RAP_ACCESS_ADMIN && (wanted == RAP_ACCESS_READ || wanted == RAP_ACCESS_INGEST));
}

bool rap_token_allows(const rap_token *token, rap_access access, const char *dataset) {
    if (access == RAP_ACCESS_KNOWN || access == RAP_ACCESS_PUBLIC) return true;
    for (size_t i = 0; i < token->grants.count; i++) {
        const grant *held = &token->grants.items[i];
        if (includes(held->access, access) &&
            (!dataset || strcmp(held->dataset, "*") == 0 || strcmp(held->dataset, dataset) == 0))
            return true;
    }
    return false;
}

rap_names rap_token_sources(const rap_token *token) {
    return (rap_names){token->sources.items, token->sources.count};
}
