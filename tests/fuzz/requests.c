/* Hands requests to the real handlers, as a server does once their bytes have arrived. */
#include "fetcher/fetcher.h"
#include "fetcher/service.h"
#include "lib/rpc/server/internal.h"
#include "lib/rpc/trace.h"
#include "router/flight/flight.h"
#include "router/service.h"
#include "shard/service.h"
#include "tests/fuzz/fuzz.h"

#include <grpc/byte_buffer.h>

static rap_status find_snapshot(void *store, const rap_context *context, const char *dataset,
                                uint64_t version, rap_arena *arena, const rap_snapshot **out) {
    const rap_view *view;
    RAP_TRY(rap_entry_store_view(store, context, dataset, version, arena, &view));
    *out = &view->snapshot;
    return RAP_OK;
}

static rap_status load_records(const rap_snapshot *snapshot, const rap_context *context,
                               const uint32_t *ranks, size_t count, rap_arena *arena,
                               const rap_file_record **out) {
    const rap_view *view = (const void *)((const char *)snapshot - offsetof(rap_view, snapshot));
    return rap_view_load_records(view, context, ranks, count, arena, out);
}

static bool find_route(rap_bytes name, rap_arena *arena, rap_route *out) {
    const rap_fuzz_tiers *tiers = rap_fuzz_open_tiers();
    rap_shard shard = {tiers->store, rap_planner_new(tiers->store, arena), 0, 1};
    rap_fetch_service fetch = {rap_fetcher_interface(tiers->fetcher), find_snapshot, load_records,
                               tiers->store};
    const struct {
        const rap_rpc_method *methods;
        void *service;
    } services[] = {{rap_lookup_methods, tiers->router},
                    {rap_flight_methods, tiers->router},
                    {rap_shard_methods, rap_arena_duplicate(arena, &shard, sizeof shard)},
                    {rap_fetch_methods, rap_arena_duplicate(arena, &fetch, sizeof fetch)}};
    for (size_t i = 0; i < RAP_COUNT(services); i++) {
        for (const rap_rpc_method *method = services[i].methods; method->path; method++) {
            if (!rap_bytes_equal(rap_bytes_of_text(strrchr(method->path, '/') + 1), name)) continue;
            /* With no connection to send on, a stream's replies are kept as a single one is. */
            rap_rpc_method *unary = rap_arena_duplicate(arena, method, sizeof *method);
            unary->kind = RAP_RPC_UNARY;
            out->method = unary;
            out->service = services[i].service;
            out->dataset_field =
                protobuf_c_message_descriptor_get_field_by_name(method->request, "dataset");
            return true;
        }
    }
    return false;
}

/* The sized name of a method, a sized `traceparent` header, then the request. */
rap_status rap_fuzz_requests(rap_reader *input, rap_arena *arena) {
    static rap_rpc_server server;
    if (!server.guard) rap_fuzz_expect_ok(rap_guard_new(&server.settings, &server.guard));
    rap_route route = {0};
    if (!find_route(rap_reader_sized(input), arena, &route))
        return rap_fail(RAP_UNIMPLEMENTED, "there is no such method");
    rap_rpc_call call = {.server = &server, .route = &route};
    call.context.deadline = rap_now() + RAP_SECOND;
    rap_trace_adopt(rap_reader_sized(input), call.context.trace_id);
    rap_bytes bytes = rap_reader_rest(input);
    call.request = rap_rpc_payload_of_parts(&bytes, 1);

    void *request;
    rap_status status = rap_rpc_call_take_request(&call, &call.arena, &request);
    if (!status) status = route.method->handler(route.service, &call, request);
    grpc_byte_buffer_destroy(call.reply);
    free(call.dataset);
    rap_arena_free(&call.arena);
    return status;
}
