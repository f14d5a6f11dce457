/* Sends requests to the real handlers, through a server in this process. */
#include "fetcher/service.h"
#include "lib/rpc/client.h"
#include "lib/rpc/trace.h"
#include "router/flight/flight.h"
#include "router/service.h"
#include "shard/planner.h"
#include "shard/service.h"
#include "tests/fuzz/fuzz.h"

static rap_rpc_channel *start_server(void) {
    static rap_arena arena;
    static rap_shard shard;
    static rap_fetch_service fetch;
    static rap_rpc_server *server;
    const rap_fuzz_tiers *tiers = rap_fuzz_open_tiers();
    shard = (rap_shard){tiers->store, rap_planner_new(tiers->store, &arena), 0, 1};
    fetch = (rap_fetch_service){tiers->fetcher, rap_entry_store_catalog(tiers->store)};
    rap_rpc_server_settings settings = {tiers->runtime, rap_rpc_loop_new(&arena, 1), .tier = "fuzz",
                                        .listen = "127.0.0.1:0", .max_running = 16};
    rap_fuzz_expect_ok(rap_rpc_server_new(&settings, &server));
    rap_rpc_server_add(server, rap_lookup_methods, tiers->router);
    rap_rpc_server_add(server, rap_flight_methods, tiers->router);
    rap_rpc_server_add(server, rap_shard_methods, &shard);
    rap_rpc_server_add(server, rap_fetch_methods, &fetch);
    rap_rpc_server_start(server);
    rap_rpc_channel *channel;
    const char *address = rap_arena_format(&arena, "127.0.0.1:%d", rap_rpc_server_port(server));
    rap_fuzz_expect_ok(rap_rpc_channel_open(address, NULL, &channel));
    return channel;
}

static const rap_rpc_method *find_method(rap_bytes name) {
    const rap_rpc_method *services[] = {rap_lookup_methods, rap_flight_methods, rap_shard_methods,
                                        rap_fetch_methods};
    for (size_t i = 0; i < RAP_COUNT(services); i++)
        for (const rap_rpc_method *method = services[i]; method->path; method++)
            if (rap_bytes_equal(rap_bytes_of_text(strrchr(method->path, '/') + 1), name))
                return method;
    return NULL;
}

/* The sized name of a method, a sized `traceparent` header, then the request. */
rap_status rap_fuzz_requests(rap_reader *input, rap_arena *arena) {
    static rap_rpc_channel *channel;
    if (!channel) channel = start_server();
    const rap_rpc_method *method = find_method(rap_reader_sized(input));
    if (!method) return rap_fail(RAP_UNIMPLEMENTED, "there is no such method");
    rap_context context = {.deadline = rap_now() + 20 * RAP_SECOND};
    rap_trace_adopt(rap_reader_sized(input), context.trace_id);
    void *message = rap_proto_unpack(arena, method->request, rap_reader_rest(input));
    if (!message) return rap_fail(RAP_INVALID_ARGUMENT, "the bytes are no request");

    rap_rpc_stream *stream = rap_rpc_stream_open(channel, &context, method->path);
    rap_status status = rap_rpc_stream_send(stream, message);
    rap_rpc_stream_end_requests(stream);
    while (!status && message)
        status = rap_rpc_stream_receive(stream, &rap__v1__list_datasets_request__descriptor, arena,
                                        &message);
    rap_rpc_stream_free(stream);
    return status;
}
