/* Credentials that are found once and renewed before they expire. Private to lib/store. */
#pragma once

#include "lib/store/http/exchange.h"

#include <pthread.h>

/* Anonymous access has neither a key nor a token. */
typedef struct {
    const char *key_id;
    const char *secret;
    const char *token;
    const char *origin; /* Where they came from, for errors. It holds no secret. */
    int64_t expires;    /* Nanoseconds since 1970, or 0 if that is not known. */
} rap_credentials;

/* Threads may share it. All but the two first fields are private. */
typedef struct {
    rap_status (*find)(const rap_context *context, void *state, rap_arena *arena,
                       rap_credentials *out);
    void *state;

    pthread_mutex_t lock;
    rap_arena arena;
    rap_credentials current;
    bool is_known;
    int64_t forgotten_at;
    int64_t renew_at;
    bool is_renewing;
} rap_credential_cache;

#define RAP_CREDENTIAL_CACHE(finder, its_state)                                                    \
    { .find = (finder), .state = (its_state), .lock = PTHREAD_MUTEX_INITIALIZER }

/* Copies the credentials to `arena`. One caller renews them while the others use the old ones, and
 * a failure to renew is an error only once they have expired. */
RAP_MUST_USE rap_status rap_credentials_get(rap_credential_cache *cache, const rap_context *context,
                                            rap_arena *arena, rap_credentials *out);

/* For when a store says that they have expired. */
void rap_credentials_forget(rap_credential_cache *cache);

const char *rap_credentials_origin(rap_credential_cache *cache, rap_arena *arena);

/* A request to a server that hands out credentials. It follows no redirect, and its errors show no
 * more of the reply than an error code. */
rap_request rap_credentials_request(const char *method, const char *url);

/* The same with a form as its body, which must outlive it. */
rap_request rap_credentials_form(const char *url, const rap_buffer *form);

/* Makes a request whose reply is an OAuth access token. */
RAP_MUST_USE rap_status rap_credentials_fetch_token(const rap_context *context,
                                                    const rap_request *request, rap_arena *arena,
                                                    rap_credentials *out);
