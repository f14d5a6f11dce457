/* A server's life: binding, routes, start and drain. */
#include "lib/base/log.h"
#include "lib/rpc/address.h"
#include "lib/rpc/server/http/port.h"
#include "lib/rpc/server/internal.h"

#include <errno.h>
#include <grpc/grpc_security.h>
#include <unistd.h>

RAP_GAUGE(running_calls, "rap_rpc_running", "Calls that are under way.");
RAP_GAUGE(queued_calls, "rap_rpc_queued", "Calls that wait for their turn.");
RAP_GAUGE(serving_now, "rap_serving", "1 while health says SERVING.");

enum {
    AWAITED_CALLS = 16,
    LEAST_SHARE_OF_CALLS = 16,
    HEALTH_MEMORY = 16 << 20,
    MAX_HEALTH_REQUEST_SIZE = 4096,
    MAX_HEADERS_SIZE = 16 << 10, /* The longest signed token fits. */
    HANDSHAKE_MILLISECONDS = 20000,
    KEEPALIVE_MILLISECONDS = 60000,
    LEAST_PING_MILLISECONDS = 5000,
};

static grpc_server *create_core(const rap_rpc_server_settings *settings, int max_request_size) {
    grpc_resource_quota *quota = grpc_resource_quota_create("rap");
    grpc_resource_quota_resize(quota, RAP_RPC_MAX_BUFFERED_SIZE);
    int64_t age = settings->max_connection_age / RAP_MILLISECOND;
    grpc_arg list[] = {
        rap_rpc_integer_arg(GRPC_ARG_ALLOW_REUSEPORT, 0),
        rap_rpc_integer_arg(GRPC_ARG_ENABLE_CHANNELZ, 0),
        rap_rpc_integer_arg(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, max_request_size),
        rap_rpc_integer_arg(GRPC_ARG_MAX_METADATA_SIZE, MAX_HEADERS_SIZE),
        rap_rpc_integer_arg(GRPC_ARG_MAX_CONCURRENT_STREAMS, RAP_RPC_MAX_CONNECTION_CALLS),
        /* No compression: gRPC inflates a request whole before it looks at the size. */
        rap_rpc_integer_arg(GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET, 1),
        rap_rpc_integer_arg(GRPC_ARG_ENABLE_PER_MESSAGE_COMPRESSION, 0),
        rap_rpc_integer_arg(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0),
        rap_rpc_integer_arg(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, HANDSHAKE_MILLISECONDS),
        rap_rpc_integer_arg(GRPC_ARG_KEEPALIVE_TIME_MS, KEEPALIVE_MILLISECONDS),
        rap_rpc_integer_arg(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1),
        rap_rpc_integer_arg(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                            LEAST_PING_MILLISECONDS),
        rap_rpc_integer_arg(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                            age ? (int)RAP_MIN(age, INT32_MAX) : INT32_MAX),
        {.type = GRPC_ARG_POINTER,
         .key = GRPC_ARG_RESOURCE_QUOTA,
         .value.pointer = {quota, grpc_resource_quota_arg_vtable()}},
    };
    grpc_server *core = grpc_server_create(&(grpc_channel_args){RAP_COUNT(list), list}, NULL);
    grpc_resource_quota_unref(quota);
    return core;
}

/* gRPC does not say why it could not bind, so we try it ourselves. */
static rap_status explain_bind_failure(rap_address address, const char *text) {
    int descriptor, port;
    rap_status status = rap_address_listen(address, &descriptor, &port);
    if (!status) {
        close(descriptor);
        status = rap_fail(RAP_UNAVAILABLE, "cannot listen on %s", text);
    }
    return rap_status_with_hint(status, "give another address, or port 0 for any free port");
}

static rap_status bind_port(rap_rpc_server *server) {
    rap_address address;
    RAP_TRY(rap_address_parse(server->settings.listen, &server->arena, &address));
    const char *text = rap_address_text(address, &server->arena);
    grpc_server_credentials *credentials = rap_guard_credentials(server->guard);
    server->port = grpc_server_add_http2_port(server->core, text, credentials);
    grpc_server_credentials_release(credentials);
    return server->port ? RAP_OK : explain_bind_failure(address, text);
}

static void on_shut_down(rap_rpc_event *event, bool succeeded) {
    (void)succeeded;
    rap_rpc_server_release(RAP_HOLDER(event, rap_rpc_server, shut_down));
}

static rap_budget *places(rap_rpc_server *server, size_t count, const char *flag,
                          rap_metric *gauge) {
    const rap_runtime *runtime = server->settings.runtime;
    return rap_budget_new(&server->arena, (rap_budget_settings){.total = count,
                                                                .least_share = LEAST_SHARE_OF_CALLS,
                                                                .step = 1,
                                                                .longest_wait = 600 * RAP_SECOND,
                                                                .flag = flag,
                                                                .timers = runtime->timers,
                                                                .executor = runtime->cpu,
                                                                .reserved = gauge});
}

static rap_status create(const rap_rpc_server_settings *settings, int max_request_size,
                         rap_rpc_server **out) {
    rap_guard *guard;
    RAP_TRY(rap_guard_new(settings, &guard));
    rap_rpc_server *server = rap_allocate(sizeof *server);
    *server = (rap_rpc_server){.settings = *settings,
                               .guard = guard,
                               .core = create_core(settings, max_request_size),
                               .subject = server,
                               .watchers_lock = PTHREAD_MUTEX_INITIALIZER,
                               .holds = 1,
                               .shut_down = {on_shut_down}};
    for (size_t i = 0; i < RAP_COUNT(server->running); i++) {
        server->running[i] = places(server, settings->max_running, "--max-running", &running_calls);
        server->queued[i] = places(server, settings->max_queued, "--max-queued", &queued_calls);
    }
    server->health_memory = rap_budget_new(
        &server->arena,
        (rap_budget_settings){.total = HEALTH_MEMORY, .step = 1, .flag = "--memory"});
    sem_init(&server->released, 0, 0);
    for (size_t i = 0; i < settings->loop->count; i++)
        grpc_server_register_completion_queue(server->core, settings->loop->queues[i], NULL);
    rap_status status = bind_port(server);
    if (status)
        rap_rpc_server_free(server);
    else
        *out = server;
    return status;
}

static rap_status add_health_port(rap_rpc_server *server) {
    rap_rpc_server_settings settings = {.runtime = server->settings.runtime,
                                        .loop = server->settings.loop,
                                        .tier = server->settings.tier,
                                        .listen = server->settings.health_listen};
    RAP_TRY(create(&settings, MAX_HEALTH_REQUEST_SIZE, &server->health_server));
    server->health_server->subject = server;
    rap_rpc_health_add(server->health_server);
    return RAP_OK;
}

rap_status rap_rpc_server_new(const rap_rpc_server_settings *settings, rap_rpc_server **out) {
    rap_rpc_server *server;
    RAP_TRY(create(settings, RAP_RPC_MAX_REQUEST_SIZE, &server));
    rap_rpc_health_add(server);
    rap_rpc_reflection_add(server);
    rap_status status = settings->health_listen ? add_health_port(server) : RAP_OK;
    if (!status && settings->http.listen) status = rap_http_port_new(server, &server->http);
    if (status)
        rap_rpc_server_free(server);
    else
        *out = server;
    return status;
}

static const ProtobufCFieldDescriptor *find_dataset_field(const ProtobufCMessageDescriptor *type) {
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(type, "dataset");
    if (!field) return NULL;
    if (field->type == PROTOBUF_C_TYPE_BYTES && field->label != PROTOBUF_C_LABEL_REPEATED &&
        !(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF))
        return field;
    RAP_LOG(RAP_LOG_ERROR, NULL, "a request's `dataset` must be a plain string, to be authorised",
            RAP_LOG_TEXT("type", type->name));
    abort();
}

static void add_route(rap_rpc_server *server, const rap_rpc_method *method, void *service) {
    rap_route *route = RAP_NEW(&server->arena, rap_route, 1);
    *route = (rap_route){.method = method,
                         .name = method->path + 1,
                         .path = rap_bytes_of_text(method->path),
                         .service = service,
                         .dataset_field = find_dataset_field(method->request)};
    rap_route_add_metrics(route, server->settings.tier);
    *RAP_PUSH(&server->arena, &server->routes) = route;
}

void rap_rpc_server_add(rap_rpc_server *server, const rap_rpc_method *methods, void *service) {
    for (const rap_rpc_method *method = methods; method->path; method++)
        add_route(server, method, service);
}

rap_route *rap_rpc_server_find_route(const rap_rpc_server *server, rap_bytes path) {
    for (size_t i = 0; i < server->routes.count; i++)
        if (rap_bytes_equal(server->routes.items[i]->path, path)) return server->routes.items[i];
    return NULL;
}

rap_bytes rap_route_service(const rap_route *route) {
    const char *name = route->method->path + 1;
    return rap_bytes_of(name, strcspn(name, "/"));
}

void rap_rpc_server_start(rap_rpc_server *server) {
    grpc_server_start(server->core);
    const rap_rpc_loop *loop = server->settings.loop;
    for (size_t i = 0; i < AWAITED_CALLS * loop->count; i++)
        rap_grpc_call_await(server, loop->queues[i % loop->count]);
    server->is_started = true;
    if (server->http) rap_http_port_start(server->http);
    if (server->health_server) rap_rpc_server_start(server->health_server);
}

int rap_rpc_server_port(const rap_rpc_server *server) {
    return server->port;
}

int rap_rpc_server_health_port(const rap_rpc_server *server) {
    return server->health_server ? server->health_server->port : 0;
}

int rap_rpc_server_http_port(const rap_rpc_server *server) {
    return server->http ? rap_http_port_number(server->http) : 0;
}

void rap_rpc_server_set_serving(rap_rpc_server *server, bool serving) {
    if (atomic_exchange(&server->is_serving, serving) != serving) rap_rpc_health_announce(server);
    rap_metric_set(&serving_now, serving);
}

rap_status rap_rpc_server_check(const rap_rpc_server *server) {
    if (!rap_rpc_core_has_lost_listener()) return RAP_OK;
    return rap_status_with_hint(
        rap_fail(RAP_UNAVAILABLE, "%s can accept no more connections", server->settings.listen),
        "it probably ran out of file descriptors: raise `ulimit -n`, and start it again");
}

void rap_rpc_server_reload(rap_rpc_server *server) {
    rap_guard_reload(server->guard);
}

void rap_rpc_server_release(rap_rpc_server *server) {
    if (atomic_fetch_sub(&server->holds, 1) == 1) sem_post(&server->released);
}

static bool wait_until_released(rap_rpc_server *server, int64_t duration) {
    int64_t end = rap_unix_now() + RAP_MIN(duration, INT64_MAX / 2);
    struct timespec limit = {end / RAP_SECOND, end % RAP_SECOND};
    while (sem_timedwait(&server->released, &limit) != 0)
        if (errno == ETIMEDOUT) return false;
    return true;
}

/* gRPC waits 20 s for each caller to answer its goodbye, and an idle one may never look. So the
 * wait also ends once there has been no call for long enough that the last reply has left. */
static bool wait_for_drain(rap_rpc_server *server, int64_t grace) {
    const int64_t quiet_time = RAP_SECOND / 2;
    bool was_quiet = false;
    for (; grace > 0; grace -= quiet_time) {
        if (wait_until_released(server, RAP_MIN(grace, quiet_time))) return true;
        if (was_quiet) break;
        was_quiet = server->holds == 1;
    }
    return false;
}

void rap_rpc_server_stop(rap_rpc_server *server, int64_t grace) {
    if (atomic_exchange(&server->is_stopping, true)) return;
    rap_rpc_server_set_serving(server, false);
    rap_rpc_health_announce(server->subject);
    /* gRPC gives its ports back only after it has been started. */
    if (!server->is_started) grpc_server_start(server->core);
    grpc_server_shutdown_and_notify(server->core, server->settings.loop->queues[0],
                                    rap_rpc_tag_release(&server->shut_down));
    if (server->http) rap_http_port_drain(server->http, grace);
    if (!wait_for_drain(server, grace)) {
        grpc_server_cancel_all_calls(server->core);
        wait_until_released(server, INT64_MAX);
    }
    rap_http_port_free(server->http);
    server->http = NULL;
}

void rap_rpc_server_free(rap_rpc_server *server) {
    if (!server) return;
    rap_rpc_server_stop(server, 0);
    rap_rpc_server_free(server->health_server);
    grpc_server_destroy(server->core);
    rap_guard_free(server->guard);
    rap_arena_free(&server->arena);
    sem_destroy(&server->released);
    free(server);
}
