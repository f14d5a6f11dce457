/* The Blob API, which also reaches ADLS Gen2. An identity is the ETag without its quotes. */
#include "lib/store/azure/listing.h"
#include "lib/store/azure/service.h"
#include "lib/store/azure/url.h"

#define TAG_HEADER "x-ms-meta-rapupload"

static rap_request download(rap_arena *arena, const char *url, const char *identity) {
    return rap_remote_pin_etag(rap_azure_request("read", "GET", url, NULL), identity, arena);
}

static bool has_header(const rap_http_reply *reply, const char *name, const char *value) {
    return g_strcmp0(rap_http_find_header(reply, name), value) == 0;
}

static rap_status describe(const rap_context *context, const char *url, rap_arena *arena,
                           rap_object *out, const char **tag) {
    rap_request request = rap_azure_request("read", "HEAD", url, NULL);
    rap_http_reply reply;
    RAP_TRY(rap_exchange_call(context, &request, arena, &reply));
    if (has_header(&reply, "x-ms-resource-type", "directory") ||
        has_header(&reply, "x-ms-meta-hdi_isfolder", "true"))
        return rap_fail(RAP_NOT_FOUND, "%s is a folder, not a file", url);
    *tag = rap_http_find_header(&reply, TAG_HEADER);
    out->identity = rap_remote_etag_of(arena, &reply, NULL);
    out->modified = rap_http_parse_time(rap_http_find_header(&reply, "last-modified"));
    out->seems_archived = has_header(&reply, "x-ms-access-tier", "Archive");
    if (out->identity &&
        rap_http_parse_size(rap_http_find_header(&reply, "content-length"), &out->size))
        return RAP_OK;
    return rap_request_fail(&request, &reply, "with no ETag or size");
}

static rap_request deletion(rap_arena *arena, const char *url) {
    (void)arena;
    return rap_azure_request("delete", "DELETE", url, NULL);
}

/* ---- Listing ---- */

static bool names_file(const rap_context *context, const rap_listing_request *wanted,
                       rap_arena *arena) {
    if (!wanted->prefix[0]) return false;
    const char *url =
        rap_url_parent(arena, rap_url_join(arena, wanted->bucket_url, wanted->prefix));
    const char *tag;
    rap_status status = describe(context, url, arena, &(rap_object){0}, &tag);
    bool is_file = !status;
    rap_status_free(status);
    return is_file;
}

static rap_status list_page(const rap_context *context, const rap_listing_request *wanted,
                            rap_arena *arena, rap_listing_page *out) {
    RAP_BUFFER(query);
    rap_http_add_parameter(&query, "comp", "list");
    rap_http_add_parameter(&query, "delimiter", wanted->shallow ? "/" : NULL);
    rap_http_add_parameter(&query, "include", "metadata");
    rap_http_add_parameter(&query, "marker", wanted->token);
    rap_http_add_parameter(&query, "prefix", wanted->prefix[0] ? wanted->prefix : NULL);
    rap_http_add_parameter(&query, "restype", "container");
    rap_request request =
        rap_azure_request("list", "GET", wanted->bucket_url, rap_buffer_text(&query));
    request.listed_folder = wanted->folder;
    rap_http_reply reply = {0};
    rap_status status = rap_exchange_call(context, &request, arena, &reply);

    /* A hierarchical account refuses a prefix that passes through a file. */
    if ((reply.status == 400 || reply.status == 409) && names_file(context, wanted, arena)) {
        rap_status_free(status);
        return RAP_OK;
    }
    if (status || rap_azure_read_listing(arena, reply.body, out)) return status;
    return rap_request_fail(&request, &reply, "with a body that is not a whole Azure listing");
}

/* ---- Uploading ---- */

static rap_request put_request(const rap_upload *upload, const char *query, rap_bytes body) {
    rap_request request = rap_azure_request("write", "PUT", upload->url, query);
    request.http.body = body;
    rap_http_add_header(&request.http.headers, "content-type", "application/octet-stream");
    if (body.size)
        rap_http_add_header(&request.http.headers, "content-md5",
                            rap_http_md5(upload->arena, body));
    return request;
}

/* Blocks need no session, and Azure discards those that are never committed. */
static rap_status begin_upload(rap_upload *upload) {
    upload->session = upload->tag;
    return RAP_OK;
}

/* The tag keeps apart the blocks of writers that race for one name. */
static rap_status send_part(rap_upload *upload, rap_bytes part) {
    RAP_ARENA(scratch);
    const char *name = rap_arena_format(&scratch, "%s%08zu", upload->tag, upload->parts.count);
    const char *id = rap_http_base64(upload->arena, rap_bytes_of_text(name));
    const char *query =
        rap_arena_format(&scratch, "blockid=%s&comp=block", rap_http_escape(&scratch, id, NULL));
    rap_request request = put_request(upload, query, part);
    rap_http_reply reply;
    RAP_TRY(rap_exchange_call(upload->context, &request, &scratch, &reply));
    *RAP_PUSH(upload->arena, &upload->parts) = id;
    return RAP_OK;
}

static rap_bytes list_of_blocks(const rap_upload *upload) {
    RAP_BUFFER(xml);
    rap_buffer_put_text(&xml, "<?xml version=\"1.0\" encoding=\"utf-8\"?><BlockList>");
    for (size_t i = 0; i < upload->parts.count; i++)
        rap_buffer_format(&xml, "<Latest>%s</Latest>", upload->parts.items[i]);
    rap_buffer_put_text(&xml, "</BlockList>");
    return rap_buffer_release(&xml, upload->arena);
}

static rap_status finish_upload(rap_upload *upload, rap_bytes rest, rap_http_outcome *out,
                                rap_request *request) {
    if (upload->session) {
        RAP_TRY(send_part(upload, rest));
        *request = put_request(upload, "comp=blocklist", list_of_blocks(upload));
    } else {
        *request = put_request(upload, NULL, rest);
        rap_http_add_header(&request->http.headers, "x-ms-blob-type", "BlockBlob");
    }
    rap_http_add_header(&request->http.headers, TAG_HEADER, upload->tag);
    if (upload->if_absent) rap_http_add_header(&request->http.headers, "if-none-match", "*");
    RAP_TRY(rap_exchange_one(upload->context, request, upload->arena, out));

    /* Azure refuses a put-if-absent with 409, and uses 412 for other things, such as a lease. */
    const char *code = rap_azure_error_code(&out->reply);
    if (upload->if_absent &&
        RAP_IS_ONE_OF(code, "BlobAlreadyExists", "PathAlreadyExists", "ConditionNotMet"))
        out->reply.status = 412;
    else if (out->reply.status == 412)
        return request->service->explain(request, &out->reply);
    return RAP_OK;
}

const rap_remote rap_azure_remote = {
    .schemes = (const char *const[]){"az", "azure", "abfs", "abfss", "wasb", "wasbs", NULL},
    .parse_authority = rap_azure_parse_authority,
    .full_url = rap_azure_full_url,
    .download = download,
    .identity_of = rap_remote_etag_of,
    .describe = describe,
    .list_page = list_page,
    .deletion = deletion,
    .begin_upload = begin_upload,
    .send_part = send_part,
    .finish_upload = finish_upload,
};
