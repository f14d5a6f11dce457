/* Sends HTTP requests, each once. One thread, started on first use, runs them all over kept-alive
 * connections, with a bounded number in flight to each host and the rest in a queue.
 *
 * A caller starts calls, collects them from its mailbox as they end, and frees them. A mailbox and
 * its calls belong to one thread at a time. */
#pragma once

#include "lib/store/http/message.h"

typedef struct rap_http_mailbox rap_http_mailbox;
typedef struct rap_http_call rap_http_call;

rap_http_mailbox *rap_http_mailbox_new(void);

/* Its calls must have been freed. */
void rap_http_mailbox_free(rap_http_mailbox *mailbox);

/* The next call that has ended, or NULL once rap_now() reaches `until`. */
rap_http_call *rap_http_mailbox_wait(rap_http_mailbox *mailbox, int64_t until);

typedef struct {
    void *owner; /* Given back by rap_http_call_owner. */

    /* Calls with equal keys that are in flight at once share one transfer. They must have `into`,
     * and equal limits. */
    const char *share_key;
    bool is_urgent; /* Goes to the front of the queue. */
} rap_http_call_options;

/* Copies the request, except `into`. */
RAP_MUST_USE rap_status rap_http_call_start(rap_http_mailbox *mailbox,
                                            const rap_http_request *request,
                                            rap_http_call_options options, rap_http_call **out);

void *rap_http_call_owner(const rap_http_call *call);

/* Of a call that has ended. Valid until it is freed. */
const rap_http_reply *rap_http_call_reply(const rap_http_call *call);

/* When the request left the queue, and when a byte last came. Both are 0 while it is queued, and
 * once it has ended. */
void rap_http_call_progress(const rap_http_call *call, int64_t *started, int64_t *last_active);

/* Stops the call if it has not ended. Nothing writes to `into` afterwards. Accepts NULL. */
void rap_http_call_free(rap_http_call *call);
