/* A read is accepted only if the reply proves that it holds the wanted bytes of the pinned file:
 * the request's condition alone is not trusted, since proxies and look-alikes may ignore it. */
#include "lib/store/remote.h"

#include <glib.h>
#include <inttypes.h>

rap_request rap_remote_pin_etag(rap_request request, const char *identity, rap_arena *arena) {
    if (identity)
        rap_http_add_header(&request.http.headers, "if-match",
                            rap_arena_format(arena, "\"%s\"", identity));
    return request;
}

const char *rap_remote_etag_of(rap_arena *arena, const rap_http_reply *reply, const char *pinned) {
    (void)pinned;
    return rap_http_bare_etag(arena, rap_http_find_header(reply, "etag"));
}

rap_request rap_remote_read_request(rap_arena *arena, const rap_store_read *read) {
    const rap_object *object = read->object;
    rap_request request =
        rap_remote_of(object->url)->download(arena, object->url, object->identity);
    const char *range = rap_arena_format(arena, "bytes=%" PRIu64 "-%" PRIu64, read->offset,
                                         read->offset + read->size - 1);
    rap_http_add_header(&request.http.headers, "range", range);
    request.http.into = read->into;
    request.http.limit = read->size;
    request.read_key = rap_arena_format(arena, "%s\n%s\n%s", range,
                                        object->identity ? object->identity : "", object->url);
    return request;
}

bool rap_remote_parse_range(const rap_http_reply *reply, rap_range *range, uint64_t *total) {
    const char *text = rap_http_find_header(reply, "content-range");
    if (!text || !g_str_has_prefix(text, "bytes ")) return false;
    g_auto(GStrv) parts = g_strsplit_set(text + strlen("bytes "), "-/", -1);
    uint64_t last;
    *total = UINT64_MAX;
    if (g_strv_length(parts) != 3 || !rap_http_parse_size(parts[0], &range->offset) ||
        !rap_http_parse_size(parts[1], &last) || last < range->offset)
        return false;
    range->size = last - range->offset + 1;
    return strcmp(parts[2], "*") == 0 || rap_http_parse_size(parts[2], total);
}

static rap_status fail_bad_reply(const rap_request *request, const char *reason) {
    RAP_ARENA(scratch);
    return rap_status_with_hint(rap_fail(RAP_UNAVAILABLE, "cannot read %s: %s",
                                         rap_url_display(&scratch, request->url), reason),
                                "the server, and any proxy before it, must serve byte ranges of "
                                "the object as it is stored");
}

static rap_status check_identity(const rap_object *object, const rap_request *request,
                                 const rap_http_reply *reply) {
    RAP_ARENA(scratch);
    const char *shown = rap_remote_of(object->url)->identity_of(&scratch, reply, object->identity);
    if (!shown) return fail_bad_reply(request, "the reply does not say which version it is of");
    return strcmp(shown, object->identity) == 0 ? RAP_OK : rap_store_fail_changed(object->url);
}

static rap_status check_whole(const rap_store_read *read, const rap_request *request,
                              const rap_http_reply *reply) {
    const rap_object *object = read->object;
    bool wants_whole = read->offset == 0 && (!object->identity || read->size == object->size);
    if (wants_whole && !reply->is_too_long && reply->size == read->size) return RAP_OK;
    return fail_bad_reply(request, "the server ignored the Range header");
}

static rap_status check_part(const rap_store_read *read, const rap_request *request,
                             const rap_http_reply *reply) {
    const rap_object *object = read->object;
    rap_range range;
    uint64_t total;
    if (!rap_remote_parse_range(reply, &range, &total))
        return fail_bad_reply(request, "the reply has no valid Content-Range");
    if (object->identity && total != UINT64_MAX && total != object->size)
        return rap_store_fail_changed(object->url);
    if (total < read->offset + read->size)
        return rap_store_fail_past_end(object->url, read->offset, read->size);
    if (range.offset != read->offset || range.size != read->size)
        return fail_bad_reply(request, "the server sent another range than was asked for");
    if (reply->is_too_long || reply->size != read->size)
        return fail_bad_reply(request, "the reply's body is not as long as its range");
    return RAP_OK;
}

/* A 404 may also be about the bucket, or the key that the file is encrypted with. */
static rap_status fail_not_found(const rap_request *request, const rap_http_reply *reply) {
    rap_status status = request->service->explain(request, reply);
    if (rap_status_code(status) != RAP_NOT_FOUND) return status;
    return rap_status_first(rap_store_fail_vanished(request->url), status);
}

rap_status rap_remote_check_read(const rap_store_read *read, const rap_request *request,
                                 const rap_http_reply *reply) {
    const rap_object *object = read->object;
    int status = reply->status;
    if (object->identity) {
        if (status == 404 || status == 410) return fail_not_found(request, reply);
        if (status == 412 || status == 416) return rap_store_fail_changed(object->url);
        if (status == 200 || status == 206) RAP_TRY(check_identity(object, request, reply));
    }
    if (status == 200) return check_whole(read, request, reply);
    if (status == 206) return check_part(read, request, reply);
    if (status == 416) return rap_store_fail_past_end(object->url, read->offset, read->size);
    return request->service->explain(request, reply);
}
