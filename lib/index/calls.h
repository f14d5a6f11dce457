/* The requests and replies of locate.h and fetch.h as the messages of rap/v1/cluster.proto.
 *
 * Every result lives in `arena`, and may point into what it was made from. Reading checks all that
 * later code relies on: a bad request is RAP_INVALID_ARGUMENT, and a bad reply RAP_DATA_LOSS.
 *
 * A file crosses as its id. So the slices of a locate reply that was read have records with nothing
 * but an id and a path. */
#pragma once

#include "lib/index/locate.h"
#include "rap/v1/cluster.pb-c.h"

/* Fails unless `version` is of the same dataset as the caller's, rather than one made again. */
RAP_MUST_USE rap_status rap_selection_check(const Rap__V1__Selection *selection,
                                            const rap_version *version);

/* The caller sets `place`. */
Rap__V1__LocateRequest *rap_locate_request_write(rap_arena *arena,
                                                 const rap_locate_request *request);
RAP_MUST_USE rap_status rap_locate_request_read(rap_arena *arena,
                                                const Rap__V1__LocateRequest *message,
                                                const rap_version *version,
                                                rap_locate_request *out);

Rap__V1__LocateResponse *rap_locate_reply_write(rap_arena *arena, const rap_locate_request *request,
                                                const rap_locate_reply *reply);
RAP_MUST_USE rap_status rap_locate_reply_read(rap_arena *arena, const rap_locate_request *request,
                                              const Rap__V1__LocateResponse *message,
                                              rap_locate_reply *out);

/* `records` has the record of each of the message's `file_ids`. */
Rap__V1__FetchRequest *rap_fetch_request_write(rap_arena *arena, const rap_fetch_request *request);
RAP_MUST_USE rap_status rap_fetch_request_read(rap_arena *arena,
                                               const Rap__V1__FetchRequest *message,
                                               const rap_version *version,
                                               const rap_file_record *const *records,
                                               rap_fetch_request *out);

Rap__V1__FetchResponse *rap_fetch_reply_write(rap_arena *arena, const rap_fetch_request *request,
                                              const rap_fetch_reply *reply);
RAP_MUST_USE rap_status rap_fetch_reply_read(rap_arena *arena, const rap_fetch_request *request,
                                             const Rap__V1__FetchResponse *message,
                                             rap_fetch_reply *out);
