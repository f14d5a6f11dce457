/* What the parts of the server share. A call's life:
 *
 *     accepted -> token checked -> request received -> admitted to a lane -> dataset checked
 *              -> handler -> status sent -> recorded
 *
 * No request is read before its token is checked, and none holds a thread while it arrives. */
#pragma once

#include "lib/base/metrics.h"
#include "lib/base/vector.h"
#include "lib/rpc/core.h"
#include "lib/rpc/server/crew.h"
#include "lib/rpc/server/guard.h"

#include <pthread.h>
#include <semaphore.h>

/* Streams last long, so they have lanes of their own and cannot starve lookups or probes. */
typedef enum {
    RAP_LANE_UNARY,
    RAP_LANE_STREAMS,
    RAP_LANE_PROBES,
    RAP_LANE_WATCHES,
    RAP_LANE_REFLECTION,
    RAP_LANE_COUNT
} rap_lane_kind;

typedef struct {
    const rap_rpc_method *method;
    rap_bytes path;
    void *service;
    rap_lane *lane;
    const ProtobufCFieldDescriptor *dataset_field;
    atomic_bool was_quick; /* The last call was. */
    rap_metric *seconds;
    rap_metric *_Atomic calls[RAP_UNAUTHENTICATED + 1]; /* By code. */
} rap_route;

struct rap_rpc_server {
    rap_rpc_server_settings settings;
    rap_arena arena;
    rap_guard *guard;
    grpc_server *core;
    grpc_completion_queue *queue;
    rap_crew *crew;
    int port;
    RAP_VECTOR(rap_route *) routes;
    rap_lane lanes[RAP_LANE_COUNT];
    rap_rpc_server *health_server; /* The second port's, or NULL. */
    bool is_started;
    atomic_bool is_serving;
    atomic_bool is_stopping;

    atomic_size_t holds; /* One for each call, and one until gRPC has shut down. */
    sem_t released;
    rap_event shut_down;
};

enum { RAP_CALL_MAX_NOTES = 8 };

struct rap_rpc_call {
    rap_rpc_server *server;
    rap_route *route;
    grpc_call *core;
    grpc_call_details details;
    grpc_metadata_array headers;
    atomic_int references; /* One for each batch under way but `step`, or for the handler. */

    rap_context context;
    rap_arena arena;
    rap_caller caller;
    char *dataset; /* The last that was authorised, or NULL. */
    int64_t start;
    rap_job job;

    rap_event progress; /* Accepted, then received, then finished. */
    rap_event step;     /* A batch that the handler waits for. */
    sem_t step_done;
    bool step_succeeded;
    rap_event closed;
    atomic_bool is_watched; /* The batch that reports cancellation has been started. */
    int was_cancelled;

    grpc_byte_buffer *request;
    grpc_byte_buffer *reply; /* A single reply, which leaves with the status. */
    bool sent_headers;
    grpc_slice status_details;
    grpc_metadata trailer;

    size_t note_count;
    struct {
        const char *name;
        int64_t value;
    } notes[RAP_CALL_MAX_NOTES];
};

void rap_rpc_server_add_in_lane(rap_rpc_server *server, const rap_rpc_method *method, void *service,
                                rap_lane_kind lane);
rap_route *rap_rpc_server_find_route(const rap_rpc_server *server, rap_bytes path);
void rap_rpc_server_release(rap_rpc_server *server);

/* The "rap.v1.LookupService" of a route. */
rap_bytes rap_route_service(const rap_route *route);

/* Serves on `server` the health of `subject`. */
void rap_rpc_health_add(rap_rpc_server *server, rap_rpc_server *subject);
void rap_rpc_reflection_add(rap_rpc_server *server);

/* Asks gRPC for one more call. Each call that arrives asks for another. */
void rap_rpc_call_await(rap_rpc_server *server);

/* Unpacks `call->request` and checks the caller's right to its dataset. */
RAP_MUST_USE rap_status rap_rpc_call_take_request(rap_rpc_call *call, rap_arena *arena, void **out);

void rap_route_add_metrics(rap_route *route, const char *tier);

/* Counts a call that has ended, and logs it if it was slow, refused or a fault of ours. */
void rap_rpc_call_record(rap_rpc_call *call, rap_status status);

static inline bool rap_rpc_streams_requests(rap_rpc_kind kind) {
    return kind == RAP_RPC_CLIENT_STREAM || kind == RAP_RPC_BOTH_STREAM;
}

static inline bool rap_rpc_streams_replies(rap_rpc_kind kind) {
    return kind == RAP_RPC_SERVER_STREAM || kind == RAP_RPC_BOTH_STREAM;
}
