/* Reads and checks the small files that hold certificates, keys and tokens. No error quotes them.
 */
#pragma once

#include "lib/base/arena.h"

enum { RAP_SECRET_MAX_FILE_SIZE = 4 << 20 };

/* A text file's contents, less any byte-order mark. */
RAP_MUST_USE rap_status rap_secret_read(const char *path, rap_arena *arena, const char **out);

/* A file's name, and what it held. */
typedef struct {
    const char *path;
    const char *text;
} rap_secret;

/* Fails unless the PEM text holds a certificate. Gives the first one's expiry, in Unix seconds. */
RAP_MUST_USE rap_status rap_secret_check_certificate(rap_secret certificate, int64_t *expiry);

/* Fails unless `key` is an unencrypted private key that belongs to `certificate`. */
RAP_MUST_USE rap_status rap_secret_check_key(rap_secret key, rap_secret certificate);

/* Whether gRPC can carry the text as a bearer token: printable ASCII with no space. */
bool rap_secret_is_token(const char *text);
