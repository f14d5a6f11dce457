/* Sees requests through to their final replies: signs each attempt, retries what may pass with
 * jittered back-off inside the deadline, follows redirects, and hedges late reads. All of that
 * happens on the thread that asks for the next reply. One thread uses an exchange at a time. */
#pragma once

#include "lib/base/context.h"
#include "lib/store/http/message.h"

typedef struct rap_request rap_request;

typedef enum { RAP_REPLY_IS_FINAL, RAP_RETRY_NOW, RAP_RETRY_LATER } rap_verdict;

/* What differs between the servers that rap talks to. */
typedef struct {
    /* Gives one attempt its URL and its credentials. `attempt` starts as the request's `http`.
     * May be NULL. */
    rap_status (*address)(const rap_context *context, const rap_request *request, rap_arena *arena,
                          rap_http_request *attempt);

    /* Learns from a reply, such as a bucket's region or that a token has expired. May be NULL.
     * 408, 429 and 5xx are retried without its asking. */
    rap_verdict (*review)(const rap_request *request, const rap_http_reply *reply);

    /* The error that a reply stands for, or the lack of one. */
    rap_status (*explain)(const rap_request *request, const rap_http_reply *reply);

    bool follows_redirects; /* Only for a service that adds no credentials. */
} rap_service;

struct rap_request {
    const rap_service *service;
    const char *url;       /* What the request is about, as errors name it. */
    const char *action;    /* What it does to that: "read", "list", "write" or "delete". */
    rap_http_request http; /* The service says what its `url` holds. */

    /* Set for a read with `http.into`, which is then hedged, and made once for equal keys. */
    bool is_read;
    const char *share_key;
};

typedef struct {
    size_t index;         /* Of the request; their count when none is left. */
    rap_http_reply reply; /* Valid until the next call. Its status may be a refusal. */
    bool was_repeated;    /* An earlier attempt may have taken effect. */
} rap_outcome;

typedef struct rap_exchange rap_exchange;

/* The arguments must outlive the exchange. */
rap_exchange *rap_exchange_start(const rap_context *context, const rap_request *requests,
                                 size_t count);

/* Waits for the next final reply. After a failure the exchange can only be freed. */
RAP_MUST_USE rap_status rap_exchange_next(rap_exchange *exchange, rap_outcome *out);

/* Drops the requests that are still out. Accepts NULL. */
void rap_exchange_free(rap_exchange *exchange);

/* One request, whose reply is copied to `arena`. A body past the limit is an error. */
RAP_MUST_USE rap_status rap_exchange_one(const rap_context *context, const rap_request *request,
                                         rap_arena *arena, rap_outcome *out);

/* The same, but any reply other than 2xx is an error. */
RAP_MUST_USE rap_status rap_exchange_call(const rap_context *context, const rap_request *request,
                                          rap_arena *arena, rap_http_reply *out);

/* "cannot ACTION URL: ...", with the code that suits the reply. `detail` is what the server said,
 * or NULL. */
RAP_MUST_USE rap_status rap_request_fail(const rap_request *request, const rap_http_reply *reply,
                                         const char *detail);
