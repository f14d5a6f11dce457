#include "lib/store/credentials.h"

#include "lib/base/document.h"
#include "lib/base/log.h"
#include "lib/store/s3/xml.h"

#include <glib.h>

#define LONGEST_MARGIN (300 * RAP_SECOND)
#define REREAD_PERIOD (300 * RAP_SECOND) /* For keys in a file, which may be rotated. */
#define LONGEST_PAUSE (10 * RAP_SECOND)
#define FORGETTING_PAUSE RAP_SECOND
#define TIME_TO_RENEW_EARLY (2 * RAP_SECOND)
#define REPLY_LIMIT ((uint64_t)1 << 20)

static const char *copy_text(rap_arena *arena, const char *text) {
    return text ? rap_arena_text(arena, rap_bytes_of_text(text)) : NULL;
}

static rap_credentials copy_of(rap_arena *arena, const rap_credentials *from) {
    return (rap_credentials){copy_text(arena, from->key_id), copy_text(arena, from->secret),
                             copy_text(arena, from->token), copy_text(arena, from->origin),
                             from->expires};
}

static bool is_usable(const rap_credential_cache *cache, int64_t now) {
    return cache->is_known && (!cache->current.expires || now < cache->current.expires);
}

static void keep(rap_credential_cache *cache, const rap_credentials *found, int64_t now) {
    rap_arena_reset(&cache->arena);
    cache->current = copy_of(&cache->arena, found);
    cache->is_known = true;
    cache->renew_at = found->expires
                          ? found->expires - RAP_MIN((found->expires - now) / 2, LONGEST_MARGIN)
                          : now + REREAD_PERIOD;
}

/* Whatever went wrong, it must not look like a file that is missing or has changed. */
static rap_status as_credential_error(rap_status status) {
    rap_code code = rap_status_code(status);
    if (code == RAP_CANCELLED || code == RAP_DEADLINE_EXCEEDED || code == RAP_UNAVAILABLE)
        return status;
    return rap_status_with_code(status, RAP_PERMISSION_DENIED);
}

static rap_status renew(rap_credential_cache *cache, const rap_context *context, bool is_early,
                        rap_arena *arena, rap_credentials *out) {
    /* With good credentials in hand, a request does not wait long for better ones. */
    rap_context brief = {
        .deadline = rap_now() + RAP_MIN(TIME_TO_RENEW_EARLY, rap_context_remaining(context) / 2)};
    *out = (rap_credentials){0};
    rap_status status = cache->find(is_early ? &brief : context, cache->state, arena, out);
    int64_t now = rap_unix_now();

    pthread_mutex_lock(&cache->lock);
    cache->is_renewing = false;
    if (!status) {
        keep(cache, out, now);
    } else if (is_usable(cache, now)) {
        RAP_LOG(RAP_LOG_WARNING, context, "cannot renew credentials yet", RAP_LOG_STATUS(status));
        rap_status_free(g_steal_pointer(&status));
        int64_t left = cache->current.expires ? cache->current.expires - now : INT64_MAX;
        cache->renew_at = now + RAP_MIN(left / 2, LONGEST_PAUSE);
        *out = copy_of(arena, &cache->current);
    }
    pthread_mutex_unlock(&cache->lock);
    return as_credential_error(status);
}

rap_status rap_credentials_get(rap_credential_cache *cache, const rap_context *context,
                               rap_arena *arena, rap_credentials *out) {
    for (;;) {
        int64_t now = rap_unix_now();
        pthread_mutex_lock(&cache->lock);
        bool has_usable = is_usable(cache, now);
        bool must_renew = !cache->is_renewing && (!has_usable || now >= cache->renew_at);
        if (must_renew)
            cache->is_renewing = true;
        else if (has_usable)
            *out = copy_of(arena, &cache->current);
        pthread_mutex_unlock(&cache->lock);

        if (must_renew) return renew(cache, context, has_usable, arena, out);
        if (has_usable) return RAP_OK;
        RAP_TRY(rap_context_sleep(context, 2 * RAP_MILLISECOND));
    }
}

/* Many requests fail together, and the first has already caused a renewal. */
void rap_credentials_forget(rap_credential_cache *cache) {
    int64_t now = rap_unix_now();
    pthread_mutex_lock(&cache->lock);
    if (now - cache->forgotten_at >= FORGETTING_PAUSE) {
        cache->forgotten_at = now;
        cache->is_known = false;
    }
    pthread_mutex_unlock(&cache->lock);
}

const char *rap_credentials_origin(rap_credential_cache *cache, rap_arena *arena) {
    pthread_mutex_lock(&cache->lock);
    const char *origin = copy_text(arena, cache->current.origin);
    pthread_mutex_unlock(&cache->lock);
    return origin ? origin : "no credentials";
}

/* ---- Servers that hand them out ---- */

static rap_status explain(const rap_request *request, const rap_http_reply *reply) {
    RAP_ARENA(scratch);
    const char *code = rap_document_text(rap_document_parse(&scratch, reply->body), "error");
    if (!code)
        code = rap_xml_text(rap_xml_child(rap_xml_parse(&scratch, reply->body), "Error"), "Code");
    return rap_request_fail(request, reply, code);
}

rap_request rap_credentials_request(const char *method, const char *url) {
    static const rap_service service = {.explain = explain};
    return (rap_request){.service = &service,
                         .url = url,
                         .action = "get credentials from",
                         .http = {.method = method, .url = url, .limit = REPLY_LIMIT}};
}

rap_request rap_credentials_form(const char *url, const rap_buffer *form) {
    rap_request request = rap_credentials_request("POST", url);
    rap_http_add_header(&request.http.headers, "content-type", "application/x-www-form-urlencoded");
    request.http.body = rap_buffer_bytes(form);
    return request;
}

rap_status rap_credentials_fetch_token(const rap_context *context, const rap_request *request,
                                       rap_arena *arena, rap_credentials *out) {
    rap_http_reply reply;
    RAP_TRY(rap_exchange_call(context, request, arena, &reply));
    json_object *document = rap_document_parse(arena, reply.body);
    out->token = rap_document_text(document, "access_token");
    int64_t seconds = rap_document_integer(document, "expires_in", 0);
    if (seconds > 0) out->expires = rap_unix_now() + RAP_MIN(seconds, INT32_MAX) * RAP_SECOND;
    return out->token ? RAP_OK : rap_request_fail(request, &reply, "with no access_token");
}
