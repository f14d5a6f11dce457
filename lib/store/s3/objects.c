/* The S3 API for objects. An identity is the ETag without its quotes. */
#include "lib/store/s3/errors.h"
#include "lib/store/s3/service.h"
#include "lib/store/s3/signature.h"
#include "lib/store/settings.h"

#include <glib.h>

#include <inttypes.h>

#define TAG_HEADER "x-amz-meta-rap-upload"

static rap_request download(rap_arena *arena, const char *url, const char *identity) {
    return rap_remote_pin_etag(rap_s3_request("read", "GET", url, NULL), identity, arena);
}

/* A reply to HEAD has no body to give a reason in, not even that a token has expired. So a refused
 * one is followed by a GET of one byte. */
static rap_status call_head(const rap_context *context, rap_request *head, rap_arena *arena,
                            rap_http_reply *out) {
    rap_http_outcome outcome;
    RAP_TRY(rap_exchange_one(context, head, arena, &outcome));
    *out = outcome.reply;
    if (rap_http_succeeded(out)) return RAP_OK;
    if (out->status != 400 && out->status != 403) return head->service->explain(head, out);

    rap_request get = download(arena, head->url, NULL);
    rap_http_add_header(&get.http.headers, "range", "bytes=0-0");
    RAP_TRY(rap_exchange_one(context, &get, arena, &outcome));
    if (!rap_http_succeeded(&outcome.reply) && outcome.reply.status != 416)
        return get.service->explain(&get, &outcome.reply);
    return rap_exchange_call(context, head, arena, out);
}

static bool needs_restoring(const char *storage_class) {
    return RAP_IS_ONE_OF(storage_class, "GLACIER", "DEEP_ARCHIVE");
}

static bool shows_archived(const rap_http_reply *reply) {
    const char *restore = rap_http_find_header(reply, "x-amz-restore");
    if (restore && strstr(restore, "expiry-date")) return false;
    return rap_http_find_header(reply, "x-amz-archive-status") ||
           needs_restoring(rap_http_find_header(reply, "x-amz-storage-class"));
}

static rap_status describe(const rap_context *context, const char *url, rap_arena *arena,
                           rap_object *out, const char **tag) {
    rap_request request = rap_s3_request("read", "HEAD", url, NULL);
    rap_http_reply reply;
    RAP_TRY(call_head(context, &request, arena, &reply));
    out->seems_archived = shows_archived(&reply);
    *tag = rap_http_find_header(&reply, TAG_HEADER);
    out->identity = rap_remote_etag_of(arena, &reply, NULL);
    out->modified = rap_http_parse_time(rap_http_find_header(&reply, "last-modified"));
    if (out->identity &&
        rap_http_parse_size(rap_http_find_header(&reply, "content-length"), &out->size))
        return RAP_OK;
    return rap_request_fail(&request, &reply, "with no ETag or size");
}

static rap_request deletion(rap_arena *arena, const char *url) {
    (void)arena;
    return rap_s3_request("delete", "DELETE", url, NULL);
}

/* ---- Listing ---- */

/* XML cannot hold every name, so they are asked for form-encoded. Not every store obliges. */
static const char *decode_name(rap_arena *arena, const char *name, bool is_encoded) {
    if (!name || !is_encoded) return name;
    char *spaced = g_strdelimit(rap_arena_text(arena, rap_bytes_of_text(name)), "+", ' ');
    char *decoded = g_uri_unescape_string(spaced, NULL);
    rap_arena_defer(arena, g_free, decoded);
    return decoded;
}

static bool read_entry(rap_arena *arena, const rap_xml *entry, bool is_encoded, rap_object *out) {
    *out = (rap_object){.is_folder = rap_xml_is(entry, "CommonPrefixes")};
    out->path =
        decode_name(arena, rap_xml_text(entry, out->is_folder ? "Prefix" : "Key"), is_encoded);
    if (!out->path || out->is_folder) return out->path;
    out->identity = rap_http_bare_etag(arena, rap_xml_text(entry, "ETag"));
    out->seems_archived =
        needs_restoring(rap_xml_text(entry, "StorageClass")) &&
        !rap_xml_child(rap_xml_child(entry, "RestoreStatus"), "RestoreExpiryDate");
    out->modified = rap_http_parse_time(rap_xml_text(entry, "LastModified"));
    return rap_http_parse_size(rap_xml_text(entry, "Size"), &out->size) &&
           (out->identity || !out->size);
}

static bool read_page(rap_arena *arena, const rap_xml *result, rap_listing_page *out) {
    if (!rap_xml_is(result, "ListBucketResult")) return false;
    bool is_encoded = g_strcmp0(rap_xml_text(result, "EncodingType"), "url") == 0;
    for (const rap_xml *entry = result->first_child; entry; entry = entry->next)
        if ((rap_xml_is(entry, "Contents") || rap_xml_is(entry, "CommonPrefixes")) &&
            !read_entry(arena, entry, is_encoded, RAP_PUSH(arena, &out->objects)))
            return false;
    const char *is_truncated = rap_xml_text(result, "IsTruncated");
    if (g_strcmp0(is_truncated, "false") == 0) return true;
    out->next_token = rap_xml_text(result, "NextContinuationToken");
    return out->next_token && out->next_token[0];
}

static rap_status fetch_page(const rap_context *context, rap_request *request, rap_arena *arena,
                             rap_listing_page *out) {
    rap_http_reply reply;
    RAP_TRY(rap_exchange_call(context, request, arena, &reply));
    *out = (rap_listing_page){0};
    if (read_page(arena, rap_xml_parse(arena, reply.body), out)) return RAP_OK;
    return rap_request_fail(request, &reply, "with a body that is not a whole S3 listing");
}

static bool has_archived(const rap_listing_page *page) {
    for (size_t i = 0; i < page->objects.count; i++)
        if (page->objects.items[i].seems_archived) return true;
    return false;
}

static rap_status list_page(const rap_context *context, const rap_listing_request *wanted,
                            rap_arena *arena, rap_listing_page *out) {
    RAP_BUFFER(query);
    rap_http_add_parameter(&query, "continuation-token", wanted->token);
    rap_http_add_parameter(&query, "delimiter", wanted->shallow ? "/" : NULL);
    rap_http_add_parameter(&query, "encoding-type", "url");
    rap_http_add_parameter(&query, "list-type", "2");
    rap_http_add_parameter(&query, "prefix", wanted->prefix);
    if (!wanted->token && !rap_s3_is_express(wanted->bucket_url))
        rap_http_add_parameter(&query, "start-after", wanted->after);
    rap_request request =
        rap_s3_request("list", "GET", wanted->bucket_url, rap_buffer_text(&query));
    request.listed_folder = wanted->folder;
    RAP_TRY(fetch_page(context, &request, arena, out));
    if (!has_archived(out)) return RAP_OK;
    /* Only a store that archives is sent this header, which others may refuse. */
    rap_http_add_header(&request.http.headers, "x-amz-optional-object-attributes", "RestoreStatus");
    return fetch_page(context, &request, arena, out);
}

/* ---- Uploading ---- */

/* Object Lock refuses a PUT with no checksum. Content-MD5 is the one that look-alikes know too, and
 * only directory buckets, which cannot be locked, do not take it. */
static rap_request upload_request(const rap_upload *upload, const char *method, const char *query,
                                  rap_bytes body) {
    rap_request request = rap_s3_request("write", method, upload->url, query);
    request.http.body = body;
    request.http.body_sha256 = rap_s3_hash(upload->arena, body);
    if (strcmp(method, "DELETE") != 0)
        rap_http_add_header(&request.http.headers, "content-type", "application/octet-stream");
    if (strcmp(method, "PUT") == 0 && !rap_s3_is_express(upload->url))
        rap_http_add_header(&request.http.headers, "content-md5",
                            rap_http_md5(upload->arena, body));
    return request;
}

/* Adds the headers of the request that gives an object its properties. */
static void add_properties(const rap_upload *upload, rap_http_headers *headers) {
    const char *key = rap_setting(rap_store_of(upload->context), "AWS_SSE_KMS_KEY_ID");
    rap_http_add_header(headers, TAG_HEADER, upload->tag);
    rap_http_add_header(headers, "x-amz-server-side-encryption", key ? "aws:kms" : NULL);
    rap_http_add_header(headers, "x-amz-server-side-encryption-aws-kms-key-id", key);
}

static const char *session_query(const rap_upload *upload) {
    return rap_arena_format(upload->arena, "uploadId=%s", upload->session);
}

static rap_status begin_upload(rap_upload *upload) {
    rap_request request = upload_request(upload, "POST", "uploads=", (rap_bytes){0});
    add_properties(upload, &request.http.headers);
    rap_http_reply reply;
    RAP_TRY(rap_exchange_call(upload->context, &request, upload->arena, &reply));
    const char *id = rap_xml_text(rap_xml_parse(upload->arena, reply.body), "UploadId");
    if (!id) return rap_request_fail(&request, &reply, "with no UploadId");
    upload->session = rap_http_escape(upload->arena, id, NULL);
    return RAP_OK;
}

static rap_status send_part(rap_upload *upload, rap_bytes part) {
    RAP_ARENA(scratch);
    const char *query = rap_arena_format(&scratch, "partNumber=%zu&uploadId=%s",
                                         upload->parts.count + 1, upload->session);
    rap_request request = upload_request(upload, "PUT", query, part);
    rap_http_reply reply;
    RAP_TRY(rap_exchange_call(upload->context, &request, &scratch, &reply));
    const char *etag = rap_remote_etag_of(upload->arena, &reply, NULL);
    if (!etag) return rap_request_fail(&request, &reply, "with no ETag for a part");
    *RAP_PUSH(upload->arena, &upload->parts) = etag;
    return RAP_OK;
}

static rap_status copy_part(rap_upload *upload, const rap_object *origin, rap_range range) {
    RAP_ARENA(scratch);
    const char *query = rap_arena_format(&scratch, "partNumber=%zu&uploadId=%s",
                                         upload->parts.count + 1, upload->session);
    rap_request request = rap_s3_request("write", "PUT", upload->url, query);
    request.http.body_sha256 = rap_s3_hash(&scratch, (rap_bytes){0});
    rap_http_headers *headers = &request.http.headers;
    rap_http_add_header(headers, "x-amz-copy-source",
                        rap_http_escape(&scratch, origin->url + strlen("s3:/"), "/"));
    rap_http_add_header(headers, "x-amz-copy-source-if-match",
                        rap_arena_format(&scratch, "\"%s\"", origin->identity));
    rap_http_add_header(headers, "x-amz-copy-source-range",
                        rap_arena_format(&scratch, "bytes=%" PRIu64 "-%" PRIu64, range.offset,
                                         range.offset + range.size - 1));
    rap_http_reply reply;
    RAP_TRY(rap_exchange_call(upload->context, &request, &scratch, &reply));
    const char *etag = rap_http_bare_etag(
        upload->arena, rap_xml_text(rap_xml_parse(&scratch, reply.body), "ETag"));
    if (!etag) return rap_request_fail(&request, &reply, "with no ETag for a part");
    *RAP_PUSH(upload->arena, &upload->parts) = etag;
    return RAP_OK;
}

static rap_bytes list_of_parts(const rap_upload *upload) {
    RAP_BUFFER(xml);
    rap_buffer_put_text(&xml, "<CompleteMultipartUpload>");
    for (size_t i = 0; i < upload->parts.count; i++) {
        g_autofree char *etag = g_markup_escape_text(upload->parts.items[i], -1);
        rap_buffer_format(&xml, "<Part><PartNumber>%zu</PartNumber><ETag>\"%s\"</ETag></Part>",
                          i + 1, etag);
    }
    rap_buffer_put_text(&xml, "</CompleteMultipartUpload>");
    return rap_buffer_release(&xml, upload->arena);
}

/* Returns the status that a refusal would have had, if 200 had not been sent before it. */
static int status_of(const rap_xml *error) {
    const char *code = rap_xml_text(error, "Code");
    if (RAP_IS_ONE_OF(code, "PreconditionFailed")) return 412;
    return RAP_IS_ONE_OF(code, "AccessDenied") ? 403 : 400;
}

static rap_status finish_upload(rap_upload *upload, rap_bytes rest, rap_http_outcome *out,
                                rap_request *request) {
    if (upload->session) {
        RAP_TRY(send_part(upload, rest));
        *request = upload_request(upload, "POST", session_query(upload), list_of_parts(upload));
        request->http.may_take_minutes = true;
    } else {
        *request = upload_request(upload, "PUT", NULL, rest);
        add_properties(upload, &request->http.headers);
    }
    if (upload->if_absent) rap_http_add_header(&request->http.headers, "if-none-match", "*");
    RAP_TRY(rap_exchange_one(upload->context, request, upload->arena, out));
    const rap_xml *error = rap_s3_error_of(upload->arena, &out->reply);
    if (error && rap_http_succeeded(&out->reply)) out->reply.status = status_of(error);
    return RAP_OK;
}

static rap_request abandonment(const rap_upload *upload) {
    return upload_request(upload, "DELETE", session_query(upload), (rap_bytes){0});
}

const rap_remote rap_s3_remote = {
    .schemes = (const char *const[]){"s3", "s3a", "s3n", NULL},
    .download = download,
    .identity_of = rap_remote_etag_of,
    .describe = describe,
    .list_page = list_page,
    .deletion = deletion,
    .begin_upload = begin_upload,
    .send_part = send_part,
    .copy_part = copy_part,
    .finish_upload = finish_upload,
    .abandonment = abandonment,
};
