/* A call's life, from its arrival to its status. */
#include "lib/rpc/server/internal.h"
#include "lib/rpc/trace.h"

#include <grpc/byte_buffer.h>

/* A call that ends sooner is not worth a second thread, nor a watch for its cancellation. */
static const int64_t quick_call = RAP_MILLISECOND / 2;

static void release(rap_rpc_call *call) {
    if (atomic_fetch_sub(&call->references, 1) > 1) return;
    rap_rpc_server *server = call->server;
    grpc_byte_buffer_destroy(call->request);
    grpc_byte_buffer_destroy(call->reply);
    grpc_slice_unref(call->status_details);
    grpc_call_details_destroy(&call->details);
    grpc_metadata_array_destroy(&call->headers);
    if (call->core) grpc_call_unref(call->core);
    rap_arena_free(&call->arena);
    sem_destroy(&call->step_done);
    free(call->dataset);
    free(call);
    rap_rpc_server_release(server);
}

static grpc_op close_op(rap_rpc_call *call) {
    return (grpc_op){.op = GRPC_OP_RECV_CLOSE_ON_SERVER,
                     .data.recv_close_on_server.cancelled = &call->was_cancelled};
}

static rap_job *on_closed(rap_event *event, bool succeeded) {
    rap_rpc_call *call = RAP_HOLDER(event, rap_rpc_call, closed);
    if (!succeeded || call->was_cancelled) call->context.cancelled = true;
    release(call);
    return NULL;
}

static void watch_for_cancellation(rap_rpc_call *call) {
    if (atomic_exchange(&call->is_watched, true)) return;
    call->references++;
    grpc_op op = close_op(call);
    rap_rpc_start_batch(call->core, &op, 1, &call->closed);
}

/* The answer comes through `cancelled`. This only starts the watch, once a call has run long. */
static bool is_abandoned(const rap_context *context) {
    rap_rpc_call *call = RAP_HOLDER(context, rap_rpc_call, context);
    if (!call->is_watched && rap_now() - call->start > quick_call) watch_for_cancellation(call);
    return false;
}

static rap_job *on_finished(rap_event *event, bool succeeded) {
    (void)succeeded;
    release(RAP_HOLDER(event, rap_rpc_call, progress));
    return NULL;
}

static grpc_op status_op(rap_rpc_call *call, rap_status status) {
    rap_code code = status ? rap_status_code(status) : RAP_CODE_OK;
    call->status_details = rap_rpc_details_of_status(status);
    call->trailer = (grpc_metadata){.key = grpc_slice_from_static_string("x-request-id"),
                                    .value = grpc_slice_from_static_string(call->context.trace_id)};
    return (grpc_op){.op = GRPC_OP_SEND_STATUS_FROM_SERVER,
                     .data.send_status_from_server = {.trailing_metadata_count = status ? 1 : 0,
                                                      .trailing_metadata = &call->trailer,
                                                      .status = (grpc_status_code)code,
                                                      .status_details = &call->status_details}};
}

/* Sends all that is left in one write, and gives up the caller's reference. */
static void finish(rap_rpc_call *call, rap_status status) {
    if (status && rap_status_code(status) > RAP_UNAUTHENTICATED)
        status = rap_status_with_code(status, RAP_INVALID_ARGUMENT);
    grpc_op ops[4];
    size_t count = 0;
    if (!call->sent_headers) ops[count++] = (grpc_op){.op = GRPC_OP_SEND_INITIAL_METADATA};
    if (call->reply && !status)
        ops[count++] =
            (grpc_op){.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = call->reply};
    ops[count++] = status_op(call, status);
    if (!atomic_exchange(&call->is_watched, true)) ops[count++] = close_op(call);

    rap_rpc_call_record(call, status);
    rap_status_free(status);
    call->references++;
    call->progress.handle = on_finished;
    rap_rpc_start_batch(call->core, ops, count, &call->progress);
    rap_arena_free(&call->arena);
    release(call);
}

static rap_status call_handler(rap_rpc_call *call) {
    const rap_rpc_method *method = call->route->method;
    RAP_TRY(rap_context_check(&call->context));
    void *request = NULL;
    if (call->request) RAP_TRY(rap_rpc_call_take_request(call, &call->arena, &request));
    RAP_TRY(method->handler(call->route->service, call, request));
    if (call->reply || rap_rpc_streams_replies(method->kind)) return RAP_OK;
    return rap_fail(RAP_INTERNAL, "%s gave no reply", method->path);
}

/* The hint for an unknown dataset names others, which not every caller may know of. */
static rap_status hide_other_datasets(const rap_rpc_call *call, rap_status status) {
    if (rap_status_code(status) != RAP_NOT_FOUND || !rap_status_hint(status) ||
        rap_rpc_call_allows(call, call->route->method->access, "*"))
        return status;
    rap_status bare = rap_fail(RAP_NOT_FOUND, "%s", rap_status_message(status));
    rap_status_free(status);
    return bare;
}

static void run(rap_job *job) {
    rap_rpc_call *call = RAP_HOLDER(job, rap_rpc_call, job);
    rap_status status = hide_other_datasets(call, call_handler(call));
    call->route->was_quick = rap_now() - call->start < quick_call;
    finish(call, status);
}

static rap_job *admit(rap_rpc_call *call) {
    bool is_unary = call->route->method->kind == RAP_RPC_UNARY;
    call->job = (rap_job){.run = run,
                          .lane = call->route->lane,
                          .size = call->request ? grpc_byte_buffer_length(call->request) : 0,
                          .is_quick = is_unary && call->route->was_quick};
    if (!call->job.is_quick) watch_for_cancellation(call);
    rap_admission admission = rap_crew_admit(call->server->crew, &call->job);
    if (admission == RAP_JOB_REFUSED)
        finish(call,
               rap_status_with_hint(rap_fail(RAP_RESOURCE_EXHAUSTED, "the server is overloaded"),
                                    "try again after a pause, add servers, or raise --max-queued"));
    return admission == RAP_JOB_RUN ? &call->job : NULL;
}

static rap_job *on_received(rap_event *event, bool succeeded) {
    rap_rpc_call *call = RAP_HOLDER(event, rap_rpc_call, progress);
    if (succeeded && call->request) return admit(call);
    finish(call, rap_fail(RAP_CANCELLED, "the call ended before its request arrived"));
    return NULL;
}

static rap_bytes find_header(const rap_rpc_call *call, const char *name) {
    for (size_t i = 0; i < call->headers.count; i++) {
        const grpc_metadata *header = &call->headers.metadata[i];
        if (rap_bytes_equal(rap_rpc_slice_bytes(&header->key), rap_bytes_of_text(name)))
            return rap_rpc_slice_bytes(&header->value);
    }
    return (rap_bytes){0};
}

static rap_status identify(rap_rpc_call *call) {
    rap_rpc_server *server = call->server;
    call->start = rap_now();
    call->context.deadline = rap_rpc_deadline_of(call->details.deadline);
    call->context.is_abandoned = is_abandoned;
    rap_trace_adopt(find_header(call, "traceparent"), call->context.trace_id);
    rap_guard_identify(server->guard, find_header(call, "authorization"), &call->caller);

    rap_bytes path = rap_rpc_slice_bytes(&call->details.method);
    call->route = rap_rpc_server_find_route(server, path);
    if (!call->route)
        return rap_fail(RAP_UNIMPLEMENTED, "this %s has no method %.*s", server->settings.tier,
                        RAP_BYTES_ARGS(path));
    return rap_guard_check(server->guard, &call->caller, call->route->method->access, NULL);
}

static rap_job *on_accepted(rap_event *event, bool succeeded) {
    rap_rpc_call *call = RAP_HOLDER(event, rap_rpc_call, progress);
    if (!succeeded) {
        release(call);
        return NULL;
    }
    rap_rpc_call_await(call->server);
    rap_status status = identify(call);
    if (status) {
        finish(call, status);
        return NULL;
    }
    if (rap_rpc_streams_requests(call->route->method->kind)) return admit(call);
    grpc_op op = {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &call->request};
    call->progress.handle = on_received;
    rap_rpc_start_batch(call->core, &op, 1, &call->progress);
    return NULL;
}

static rap_job *on_step(rap_event *event, bool succeeded) {
    rap_rpc_call *call = RAP_HOLDER(event, rap_rpc_call, step);
    call->step_succeeded = succeeded;
    sem_post(&call->step_done);
    return NULL;
}

void rap_rpc_call_await(rap_rpc_server *server) {
    rap_rpc_call *call = rap_allocate(sizeof *call);
    *call = (rap_rpc_call){.server = server,
                           .references = 1,
                           .progress = {on_accepted},
                           .step = {on_step},
                           .closed = {on_closed}};
    sem_init(&call->step_done, 0, 0);
    grpc_call_details_init(&call->details);
    server->holds++;
    if (grpc_server_request_call(server->core, &call->core, &call->details, &call->headers,
                                 server->queue, server->queue,
                                 rap_rpc_tag_release(&call->progress)) != GRPC_CALL_OK)
        release(call);
}
