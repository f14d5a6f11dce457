/* What object stores and web servers each supply to the one remote back end. Private to lib/store.
 */
#pragma once

#include "lib/store/backend.h"
#include "lib/store/http/exchange.h"

/* For a listing's page, an object's description or a token. */
#define RAP_REMOTE_DOCUMENT_LIMIT ((uint64_t)32 << 20)

typedef struct {
    const char *bucket_url;
    const char *prefix; /* Empty, or ends in a slash. */
    const char *after;  /* A whole name, or NULL. The store may ignore it. */
    bool shallow;
    const char *token;  /* NULL for the first page. */
    const char *folder; /* The bucket's URL and the prefix together. */
} rap_listing_request;

typedef struct {
    rap_object_list objects; /* Each `path` is a whole name, and a folder's ends in a slash. */
    const char *next_token;  /* NULL after the last page. */
} rap_listing_page;

/* One file on its way to a store. */
typedef struct {
    const rap_context *context;
    rap_arena *arena; /* Lasts as long as the upload. */
    const char *url;
    bool if_absent;
    const char *tag; /* Stored with the object, to tell later whose write it was. */

    const char *session; /* Set while a multipart upload is open. */
    uint64_t sent;
    RAP_VECTOR(const char *) parts; /* What the store called each. */
} rap_upload;

typedef struct {
    /* Of an object store: the one that rap writes, its other names, and NULL. */
    const char *const *schemes;

    /* Checks and rewrites what stands between :// and the path. NULL for a plain bucket's name. */
    rap_status (*parse_authority)(rap_arena *arena, const char *authority, const char **out);

    /* See rap_store_full_url. May be NULL. */
    const char *(*full_url)(rap_store *store, rap_arena *arena, const char *url);

    /* A GET of the whole object, pinned unless `identity` is NULL. */
    rap_request (*download)(rap_arena *arena, const char *url, const char *identity);

    /* The identity that a download's reply shows, in the form of `pinned`, or NULL. */
    const char *(*identity_of)(rap_arena *arena, const rap_http_reply *reply, const char *pinned);

    /* `tag` is that of the upload that made the object, or NULL. */
    rap_status (*describe)(const rap_context *context, const char *url, rap_arena *arena,
                           rap_object *out, const char **tag);

    /* The rest is NULL for a store that can only be read. */

    rap_status (*list_page)(const rap_context *context, const rap_listing_request *wanted,
                            rap_arena *arena, rap_listing_page *out);
    rap_request (*deletion)(rap_arena *arena, const char *url);

    rap_status (*begin_upload)(rap_upload *upload);
    rap_status (*send_part)(rap_upload *upload, rap_bytes part);

    /* Has the store make the next part from a range of one of its own objects. May be NULL. */
    rap_status (*copy_part)(rap_upload *upload, const rap_object *origin, rap_range range);

    /* Sends the last bytes, which are all of them if no upload was begun, and makes the object. */
    rap_status (*finish_upload)(rap_upload *upload, rap_bytes rest, rap_http_outcome *out,
                                rap_request *request);
    rap_request (*abandonment)(const rap_upload *upload); /* NULL if none is needed. */
} rap_remote;

extern const rap_backend rap_remote_backend;

/* The object store with that scheme among its names, or NULL. */
const rap_remote *rap_remote_named(const char *scheme);

/* Any URL that is not of an object store counts as one of a web server. */
const rap_remote *rap_remote_of(const char *url);

/* For the `download` and the `identity_of` of a store whose identity is an ETag without its quotes.
 */
rap_request rap_remote_pin_etag(rap_request request, const char *identity, rap_arena *arena);
const char *rap_remote_etag_of(rap_arena *arena, const rap_http_reply *reply, const char *pinned);

/* The request for a read of at least one byte, and the check of its reply. */
rap_request rap_remote_read_request(rap_arena *arena, const rap_store_read *read);
RAP_MUST_USE rap_status rap_remote_check_read(const rap_store_read *read,
                                              const rap_request *request,
                                              const rap_http_reply *reply);

/* Reads "bytes FIRST-LAST/TOTAL". `total` is UINT64_MAX if the server does not know it. */
bool rap_remote_parse_range(const rap_http_reply *reply, rap_range *range, uint64_t *total);

/* The size of an upload's part, unless it is the last. R2 wants them equal, so they grow only when
 * the 10,000 that S3 allows are nearly used up. */
uint64_t rap_remote_part_size(size_t index);

RAP_MUST_USE rap_status rap_remote_fail_read_only(const char *url);
RAP_MUST_USE rap_status rap_remote_open_writer(const rap_context *context, const char *url,
                                               const rap_put_options *options,
                                               rap_store_writer **out);
