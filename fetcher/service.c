#include "fetcher/service.h"

#include "lib/index/calls.h"

#include <inttypes.h>

static rap_status find_snapshot(const rap_fetch_service *self, rap_rpc_call *call,
                                const Rap__V1__FetchRequest *sent, const rap_snapshot **out) {
    rap_arena *arena = rap_rpc_call_arena(call);
    const char *name;
    RAP_TRY(rap_proto_text(arena, sent->dataset, "dataset", &name));
    rap_status status = self->find_snapshot(self->files, rap_rpc_call_context(call), name,
                                            sent->selection->version, arena, out);
    if (rap_status_code(status) == RAP_NOT_FOUND) {
        return rap_status_with_hint(rap_status_with_code(status, RAP_FAILED_PRECONDITION),
                                    "give the fetchers the same --catalog as the shards");
    }
    return status ? status : rap_selection_check(sent->selection, (*out)->version);
}

static rap_status load_records(const rap_fetch_service *self, rap_rpc_call *call,
                               const Rap__V1__FetchRequest *sent, const rap_snapshot *snapshot,
                               const rap_file_record **out) {
    rap_arena *arena = rap_rpc_call_arena(call);
    uint32_t *ranks = RAP_NEW_RAW(arena, uint32_t, sent->n_file_ids);
    for (size_t i = 0; i < sent->n_file_ids; i++) {
        ranks[i] = rap_snapshot_find_id(snapshot, sent->file_ids[i]);
        if (ranks[i] != RAP_NO_FILE) continue;
        return rap_fail(RAP_INVALID_ARGUMENT, "version %" PRIu64 " of %s has no file %016" PRIx64,
                        snapshot->version->number, snapshot->version->name, sent->file_ids[i]);
    }
    return self->load_records(snapshot, rap_rpc_call_context(call), ranks, sent->n_file_ids, arena,
                              out);
}

static rap_status fetch(void *service, rap_rpc_call *call, const void *message) {
    const rap_fetch_service *self = service;
    const Rap__V1__FetchRequest *sent = message;
    rap_arena *arena = rap_rpc_call_arena(call);
    if (!sent->selection) return rap_fail(RAP_INVALID_ARGUMENT, "the request selects nothing");

    const rap_snapshot *snapshot;
    const rap_file_record **records = RAP_NEW(arena, const rap_file_record *, sent->n_file_ids);
    RAP_TRY(find_snapshot(self, call, sent, &snapshot));
    RAP_TRY(load_records(self, call, sent, snapshot, records));

    rap_fetch_request request;
    rap_fetch_reply reply;
    RAP_TRY(rap_fetch_request_read(arena, sent, snapshot->version, records, &request));
    RAP_TRY(self->fetcher.fetch(self->fetcher.self, rap_rpc_call_context(call), &request, arena,
                                &reply));
    rap_rpc_call_note(call, "rows", (int64_t)reply.rows.length);
    rap_rpc_call_note(call, "reads", (int64_t)reply.read_count);
    return rap_rpc_call_send(call, rap_fetch_reply_write(arena, &request, &reply));
}

const rap_rpc_method rap_fetch_methods[] = {
    {"/rap.v1.FetchService/Fetch", RAP_RPC_UNARY, RAP_ACCESS_CLUSTER,
     &rap__v1__fetch_request__descriptor, fetch},
    {0},
};
