/* grpc.health.v1. Every service of a server has the server's health. */
#include "grpc/health/v1/health.pb-c.h"
#include "lib/rpc/server/internal.h"

typedef Grpc__Health__V1__HealthCheckRequest health_request;
typedef Grpc__Health__V1__HealthCheckResponse health_response;

#define HEALTH(name) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##name

/* The name that asks only whether the process answers, for a liveness probe. */
static const char liveness[] = "liveness";

static const int64_t watch_interval = 50 * RAP_MILLISECOND;

static bool has_service(const rap_rpc_server *server, rap_bytes name) {
    for (size_t i = 0; i < server->routes.count; i++)
        if (rap_bytes_equal(rap_route_service(server->routes.items[i]), name)) return true;
    return name.size == 0;
}

static health_response health_of(const rap_rpc_server *server, const health_request *request) {
    health_response response = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;
    rap_bytes name = rap_proto_bytes(request->service);
    if (rap_bytes_equal(name, rap_bytes_of_text(liveness)))
        response.status = HEALTH(SERVING);
    else if (!has_service(server, name))
        response.status = HEALTH(SERVICE_UNKNOWN);
    else
        response.status = server->is_serving ? HEALTH(SERVING) : HEALTH(NOT_SERVING);
    return response;
}

static rap_status check(void *server, rap_rpc_call *call, const void *request) {
    health_response response = health_of(server, request);
    if (response.status == HEALTH(SERVICE_UNKNOWN))
        return rap_fail(RAP_NOT_FOUND, "the server has no such service");
    return rap_rpc_call_send(call, &response);
}

/* It ends when the server stops, or it would hold up the drain. */
static rap_status watch(void *server, rap_rpc_call *call, const void *request) {
    health_response sent = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;
    for (;;) {
        bool is_last = call->server->is_stopping;
        health_response response = health_of(server, request);
        if (response.status != sent.status) RAP_TRY(rap_rpc_call_send(call, &response));
        sent = response;
        if (is_last) return rap_fail(RAP_UNAVAILABLE, "the server is shutting down");
        RAP_TRY(rap_context_sleep(&call->context, watch_interval));
    }
}

void rap_rpc_health_add(rap_rpc_server *server, rap_rpc_server *subject) {
    static const rap_rpc_method methods[] = {
        {"/grpc.health.v1.Health/Check", RAP_RPC_UNARY, RAP_ACCESS_PUBLIC,
         &grpc__health__v1__health_check_request__descriptor, check},
        {"/grpc.health.v1.Health/Watch", RAP_RPC_SERVER_STREAM, RAP_ACCESS_PUBLIC,
         &grpc__health__v1__health_check_request__descriptor, watch},
    };
    rap_rpc_server_add_in_lane(server, &methods[0], subject, RAP_LANE_PROBES);
    rap_rpc_server_add_in_lane(server, &methods[1], subject, RAP_LANE_WATCHES);
}
