/* The bearer tokens that a server accepts. A token file has one caller on each line:
 *
 *     # name   token or its digest   rights
 *     web      9f3c0e7a41d2b86c      read=plays,users
 *     spark    sha256:5e88...42d8    ingest=plays admin=scratch source=s3://lake/plays
 *     routers  c41b77d09a6e35f2      cluster=*
 *
 * Only digests are kept. Threads may share a set that none of them changes. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/names.h"
#include "lib/rpc/access.h"

enum { RAP_TOKEN_MIN_SIZE = 16, RAP_TOKEN_MAX_SIZE = 4096, RAP_TOKEN_MAX_NAME_SIZE = 63 };

typedef struct {
    uint8_t bytes[32];
} rap_token_digest;

typedef struct rap_tokens rap_tokens;
typedef struct rap_token rap_token;

/* An error gives the line's number and never its text. */
RAP_MUST_USE rap_status rap_tokens_parse(const char *text, rap_tokens **out);
void rap_tokens_free(rap_tokens *tokens);

rap_token_digest rap_token_digest_of(rap_bytes token);

/* NULL if unknown, or if `tokens` is. The time that it takes tells nothing of how near a guess was.
 */
const rap_token *rap_tokens_find(const rap_tokens *tokens, const rap_token_digest *digest);

/* Removes the tokens that `text`, a file that does not parse, no longer holds, so that a slip on
 * one line does not undo a revocation on another. A text that holds none of them changes nothing.
 */
void rap_tokens_revoke_absent(rap_tokens *tokens, const char *text);

const char *rap_token_name(const rap_token *token);

/* With a NULL `dataset`, whether the token has that right on any. */
bool rap_token_allows(const rap_token *token, rap_access access, const char *dataset);

/* The folders and URLs under which the token may make a dataset, as its line spells them. */
rap_names rap_token_sources(const rap_token *token);

/* "read", "ingest", "admin" or "cluster". */
const char *rap_access_name(rap_access access);
