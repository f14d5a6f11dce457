#include "lib/store/http/exchange.h"

#include "lib/base/metrics.h"
#include "lib/base/random.h"
#include "lib/base/text.h"
#include "lib/store/confine.h"
#include "lib/store/http/pace.h"
#include "lib/store/http/transport.h"
#include "lib/store/settings.h"
#include "lib/store/url.h"

#include <glib.h>
#include <pthread.h>

enum {
    MOST_ACTIVE = 1024, /* Of one exchange, so that a huge batch leaves the queue to others. */
    MOST_CALLS = 4,     /* An attempt and its hedges. */
    USUAL_ATTEMPTS = 9,
    MOST_ATTEMPTS = 100,
    MOST_IMMEDIATE_RETRIES = 2,
    MOST_REDIRECTS = 5,
};

#define TICK (5 * RAP_MILLISECOND)
#define FIRST_BACKOFF (40 * RAP_MILLISECOND)
#define LONGEST_BACKOFF (5 * RAP_SECOND)

RAP_COUNTER(retries, "rap_store_retries_total", "Requests to a store that were sent again.");
RAP_COUNTER(hedges, "rap_store_hedges_total", "Second requests for reads that were late.");
RAP_COUNTER(errors, "rap_store_errors_total", "Requests to a store that failed for good.");

/* A hedge reads into memory of its own, since a bad reply must not spoil a good one. */
typedef struct {
    rap_http_call *call;
    uint8_t *spare;
} attempt;

typedef struct {
    GList link;
    const rap_request *request;
    rap_pace *pace;
    attempt attempts[MOST_CALLS];
    size_t attempt_count; /* 0 while it waits for `retry_at`. */
    int64_t retry_at;
    unsigned failures;
    unsigned immediate_retries;
    unsigned redirects;
    char *location; /* Where redirects have led, or NULL. */
} job;

struct rap_exchange {
    const rap_context *context;
    const rap_request *requests;
    size_t count;
    size_t started;
    GQueue active;
    rap_http_mailbox *mailbox;
    int64_t next_tick;
    rap_http_call *reported; /* Holds the latest outcome's reply. */
    rap_status failed_to_start;
    rap_arena scratch;
};

static unsigned allowed_attempts;

static void read_settings(void) {
    allowed_attempts = rap_setting_count("RAP_STORE_ATTEMPTS", USUAL_ATTEMPTS, MOST_ATTEMPTS);
}

/* ---- Errors ---- */

static bool may_pass(const rap_http_reply *reply) {
    if (reply->failure) return reply->may_retry;
    return reply->status == 408 || reply->status == 429 ||
           (reply->status >= 500 && reply->status != 501);
}

static rap_code code_of(const rap_http_reply *reply) {
    if (reply->failure || may_pass(reply)) return RAP_UNAVAILABLE;
    switch (reply->status) {
    case 400: return RAP_INVALID_ARGUMENT;
    case 401:
    case 403: return RAP_PERMISSION_DENIED;
    case 404:
    case 410: return RAP_NOT_FOUND;
    case 501: return RAP_UNIMPLEMENTED;
    default: return RAP_UNKNOWN;
    }
}

rap_status rap_request_fail(const rap_request *request, const rap_http_reply *reply,
                            const char *detail) {
    RAP_ARENA(scratch);
    const char *reason = reply->failure
                             ? reply->failure
                             : rap_arena_format(&scratch, "HTTP %d%s%.300s", reply->status,
                                                detail ? " " : "", detail ? detail : "");
    return rap_fail(code_of(reply), "cannot %s %s: %s", request->action,
                    rap_url_display(&scratch, request->url), reason);
}

static rap_status fail_request(const rap_request *request, rap_code code, const char *reason) {
    RAP_ARENA(scratch);
    return rap_fail(code, "cannot %s %s: %s", request->action,
                    rap_url_display(&scratch, request->url), reason);
}

/* ---- Attempts ---- */

static rap_status send_attempt(rap_exchange *exchange, job *work) {
    const rap_request *request = work->request;
    rap_http_request http = request->http;
    rap_arena_reset(&exchange->scratch);
    if (request->service->address)
        RAP_TRY(request->service->address(exchange->context, request, &exchange->scratch, &http));
    if (work->location) http.url = work->location;

    bool is_hedge = work->attempt_count > 0;
    bool is_first = !is_hedge && !work->failures && !work->immediate_retries && !work->location;
    attempt *next = &work->attempts[work->attempt_count++];
    *next = (attempt){0};
    if (is_hedge) http.into = next->spare = rap_allocate(http.limit);
    rap_http_call_options options = {
        .owner = work, .share_key = is_first ? request->share_key : NULL, .is_urgent = !is_first};
    return rap_http_call_start(exchange->mailbox, &http, options, &next->call);
}

static void drop_attempt(attempt dropped) {
    rap_http_call_free(dropped.call);
    free(dropped.spare);
}

static void drop_attempts(job *work) {
    while (work->attempt_count) drop_attempt(work->attempts[--work->attempt_count]);
}

/* Takes the attempt out of its job, and keeps the others in the order they were sent. */
static attempt take_attempt(job *work, const rap_http_call *call) {
    attempt *at = work->attempts;
    while (at->call != call) at++;
    attempt taken = *at;
    memmove(at, at + 1, (size_t)(work->attempts + --work->attempt_count - at) * sizeof *at);
    return taken;
}

static void end_job(rap_exchange *exchange, job *work) {
    drop_attempts(work);
    g_queue_unlink(&exchange->active, &work->link);
    g_free(work->location);
    free(work);
}

static rap_status start_jobs(rap_exchange *exchange) {
    while (exchange->started < exchange->count && exchange->active.length < MOST_ACTIVE) {
        job *work = rap_allocate_zeroed(1, sizeof *work);
        work->link.data = work;
        work->request = &exchange->requests[exchange->started++];
        if (work->request->is_read) work->pace = rap_pace_of(work->request->url);
        g_queue_push_tail_link(&exchange->active, &work->link);
        RAP_TRY(send_attempt(exchange, work));
    }
    return RAP_OK;
}

static bool is_late(const job *work, int64_t now) {
    int64_t started, last_active;
    rap_http_call_progress(work->attempts[work->attempt_count - 1].call, &started, &last_active);
    return started &&
           now >= rap_pace_late_at(work->pace, work->request->http.limit, started, last_active);
}

static rap_status send_what_is_due(rap_exchange *exchange) {
    int64_t now = rap_now();
    exchange->next_tick = now + TICK;
    for (GList *at = exchange->active.head; at; at = at->next) {
        job *work = at->data;
        if (!work->attempt_count) {
            if (now >= work->retry_at) RAP_TRY(send_attempt(exchange, work));
        } else if (work->pace && work->attempt_count < MOST_CALLS && is_late(work, now) &&
                   rap_pace_take_hedge(work->pace)) {
            rap_metric_add(&hedges, 1);
            RAP_TRY(send_attempt(exchange, work));
        }
    }
    return RAP_OK;
}

/* ---- Replies ---- */

static int64_t backoff_after(unsigned failures, const rap_http_reply *reply) {
    int64_t most = RAP_MIN(FIRST_BACKOFF << RAP_MIN(failures - 1, 16), LONGEST_BACKOFF);
    uint64_t asked = 0;
    rap_http_parse_size(rap_http_find_header(reply, "retry-after"), &asked);
    int64_t least = (int64_t)RAP_MIN(asked, (uint64_t)(LONGEST_BACKOFF / RAP_SECOND)) * RAP_SECOND;
    return RAP_MAX(least, most / 2) + (int64_t)(rap_random_u64() % (uint64_t)(most / 2));
}

static rap_status retry_later(const rap_exchange *exchange, job *work,
                              const rap_http_reply *reply) {
    if (work->attempt_count) return RAP_OK; /* A hedge is still out. */
    int64_t wait = backoff_after(++work->failures, reply);
    if (work->failures >= allowed_attempts || wait >= rap_context_remaining(exchange->context))
        return rap_status_with_code(work->request->service->explain(work->request, reply),
                                    RAP_UNAVAILABLE);
    rap_metric_add(&retries, 1);
    work->retry_at = rap_now() + wait;
    return RAP_OK;
}

static rap_status follow_redirect(rap_exchange *exchange, job *work, const char *location) {
    const rap_request *request = work->request;
    const char *from = work->location ? work->location : request->http.url;
    char *to = g_uri_resolve_relative(from, location, G_URI_FLAGS_ENCODED, NULL);
    bool is_allowed =
        to && (g_str_has_prefix(to, "https://") ||
               (g_str_has_prefix(to, "http://") && g_str_has_prefix(from, "http://")));
    g_free(work->location);
    work->location = to;
    if (!is_allowed)
        return fail_request(request, RAP_PERMISSION_DENIED, "it redirects to a URL without TLS");
    if (++work->redirects > MOST_REDIRECTS)
        return fail_request(request, RAP_UNAVAILABLE, "too many redirects");
    RAP_TRY(rap_confine_check_url(rap_url_display(&exchange->scratch, to)));
    drop_attempts(work);
    return send_attempt(exchange, work);
}

static rap_status judge(rap_exchange *exchange, job *work, const rap_http_reply *reply,
                        bool *is_final) {
    const rap_service *service = work->request->service;
    if (reply->failure)
        return reply->may_retry ? retry_later(exchange, work, reply)
                                : service->explain(work->request, reply);

    const char *location = reply->status / 100 == 3 && service->follows_redirects
                               ? rap_http_find_header(reply, "location")
                               : NULL;
    if (location) return follow_redirect(exchange, work, location);

    rap_verdict verdict =
        service->review ? service->review(work->request, reply) : RAP_REPLY_IS_FINAL;
    if (verdict == RAP_RETRY_NOW && work->immediate_retries++ < MOST_IMMEDIATE_RETRIES) {
        drop_attempts(work);
        return send_attempt(exchange, work);
    }
    if (verdict == RAP_RETRY_LATER || may_pass(reply)) return retry_later(exchange, work, reply);
    *is_final = true;
    return RAP_OK;
}

static void report(rap_exchange *exchange, job *work, attempt winner, rap_outcome *out) {
    const rap_http_reply *reply = rap_http_call_reply(winner.call);
    drop_attempts(work);
    if (work->pace && rap_http_succeeded(reply)) {
        rap_pace_observe(work->pace, reply);
        if (winner.spare) memcpy(work->request->http.into, winner.spare, reply->size);
    }
    *out = (rap_outcome){(size_t)(work->request - exchange->requests), *reply, work->failures > 0};
    exchange->reported = winner.call;
    free(winner.spare);
    end_job(exchange, work);
}

static rap_status take_reply(rap_exchange *exchange, rap_http_call *call, rap_outcome *out) {
    job *work = rap_http_call_owner(call);
    attempt ended = take_attempt(work, call);
    bool is_final = false;
    rap_status status = judge(exchange, work, rap_http_call_reply(call), &is_final);
    if (is_final)
        report(exchange, work, ended, out);
    else
        drop_attempt(ended);
    if (status) rap_metric_add(&errors, 1);
    return status;
}

/* ---- The interface ---- */

rap_exchange *rap_exchange_start(const rap_context *context, const rap_request *requests,
                                 size_t count) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    rap_exchange *exchange = rap_allocate(sizeof *exchange);
    *exchange = (rap_exchange){.context = context,
                               .requests = requests,
                               .count = count,
                               .mailbox = rap_http_mailbox_new(),
                               .next_tick = rap_now() + TICK,
                               .failed_to_start = rap_context_check(context)};
    if (!exchange->failed_to_start) exchange->failed_to_start = start_jobs(exchange);
    return exchange;
}

rap_status rap_exchange_next(rap_exchange *exchange, rap_outcome *out) {
    RAP_TRY(g_steal_pointer(&exchange->failed_to_start));
    rap_http_call_free(g_steal_pointer(&exchange->reported));
    RAP_TRY(start_jobs(exchange));
    *out = (rap_outcome){.index = exchange->count};
    while (exchange->active.length && !exchange->reported) {
        if (rap_now() >= exchange->next_tick) {
            RAP_TRY(rap_context_check(exchange->context));
            RAP_TRY(send_what_is_due(exchange));
        }
        rap_http_call *call = rap_http_mailbox_wait(exchange->mailbox, exchange->next_tick);
        if (call) RAP_TRY(take_reply(exchange, call, out));
    }
    return RAP_OK;
}

void rap_exchange_free(rap_exchange *exchange) {
    if (!exchange) return;
    while (exchange->active.length) end_job(exchange, g_queue_peek_head(&exchange->active));
    rap_http_call_free(exchange->reported);
    rap_http_mailbox_free(exchange->mailbox);
    rap_status_free(exchange->failed_to_start);
    rap_arena_free(&exchange->scratch);
    free(exchange);
}

rap_status rap_exchange_one(const rap_context *context, const rap_request *request,
                            rap_arena *arena, rap_outcome *out) {
    rap_exchange *exchange = rap_exchange_start(context, request, 1);
    rap_status status = rap_exchange_next(exchange, out);
    if (!status) out->reply = rap_http_reply_copy(arena, &out->reply);
    rap_exchange_free(exchange);
    RAP_TRY(status);
    if (!out->reply.is_too_long || !rap_http_succeeded(&out->reply)) return RAP_OK;
    return fail_request(request, RAP_RESOURCE_EXHAUSTED,
                        rap_arena_format(arena, "it is larger than the limit of %s",
                                         rap_text_size(request->http.limit).text));
}

rap_status rap_exchange_call(const rap_context *context, const rap_request *request,
                             rap_arena *arena, rap_http_reply *out) {
    rap_outcome outcome;
    RAP_TRY(rap_exchange_one(context, request, arena, &outcome));
    *out = outcome.reply;
    return rap_http_succeeded(out) ? RAP_OK : request->service->explain(request, out);
}
