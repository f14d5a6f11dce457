#include "lib/rpc/client/internal.h"

#include <grpc/byte_buffer.h>
#include <pthread.h>

typedef struct unary_call {
    rap_outgoing outgoing;
    size_t tag;
    int64_t start;
    bool is_dropped;
    grpc_byte_buffer *request;
    grpc_byte_buffer *reply;
    struct unary_call *next;
} unary_call;

struct rap_rpc_group {
    const rap_context *context;
    grpc_completion_queue *queue;
    unary_call *calls;
    size_t wanted; /* Calls under way that were not dropped. */
};

/* Each thread keeps its last group's empty queue for the next. */
static pthread_key_t spare_queue;

static void destroy_queue(void *queue) {
    grpc_completion_queue_shutdown(queue);
    grpc_completion_queue_destroy(queue);
}

static void make_spare_key(void) {
    pthread_key_create(&spare_queue, destroy_queue);
}

rap_rpc_group *rap_rpc_group_new(const rap_context *context) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_spare_key);
    rap_rpc_core_start();
    rap_rpc_group *group = rap_allocate(sizeof *group);
    *group = (rap_rpc_group){.context = context, .queue = pthread_getspecific(spare_queue)};
    pthread_setspecific(spare_queue, NULL);
    if (!group->queue) group->queue = grpc_completion_queue_create_for_next(NULL);
    return group;
}

static void start(rap_rpc_group *group, rap_rpc_channel *channel, const char *method,
                  grpc_byte_buffer *request, int64_t timeout, size_t tag) {
    unary_call *call = rap_allocate(sizeof *call);
    *call = (unary_call){.tag = tag, .start = rap_now(), .request = request, .next = group->calls};
    group->calls = call;
    group->wanted++;
    rap_outgoing_open(&call->outgoing, channel, group->context, method, timeout, group->queue);
    grpc_op ops[] = {
        rap_outgoing_send_headers(&call->outgoing),
        {.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = request},
        {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
        rap_outgoing_receive_headers(&call->outgoing),
        {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &call->reply},
        rap_outgoing_receive_status(&call->outgoing),
    };
    rap_rpc_start_batch(call->outgoing.core, ops, RAP_COUNT(ops), call);
}

void rap_rpc_group_start(rap_rpc_group *group, rap_rpc_channel *channel, const char *method,
                         rap_bytes request, int64_t timeout, size_t tag) {
    start(group, channel, method, rap_rpc_payload_of_parts(&request, 1), timeout, tag);
}

static void remove_call(rap_rpc_group *group, unary_call *call) {
    unary_call **place = &group->calls;
    while (*place != call) place = &(*place)->next;
    *place = call->next;
    if (!call->is_dropped) group->wanted--;
    grpc_byte_buffer_destroy(call->request);
    grpc_byte_buffer_destroy(call->reply);
    rap_outgoing_close(&call->outgoing);
    free(call);
}

static rap_rpc_result take_result(unary_call *call, rap_arena *arena) {
    rap_rpc_result result = {.tag = call->tag,
                             .status = rap_outgoing_status(&call->outgoing),
                             .elapsed = rap_now() - call->start};
    result.is_unreachable = rap_status_code(result.status) == RAP_UNAVAILABLE &&
                            !rap_outgoing_is_from_handler(&call->outgoing);
    if (result.status) return result;
    if (call->reply)
        result.reply = rap_rpc_payload_take(call->reply, arena);
    else
        result.status = rap_fail(RAP_INTERNAL, "%s sent no reply",
                                 rap_rpc_channel_address(call->outgoing.channel));
    call->reply = NULL;
    return result;
}

static unary_call *wait_for_call(rap_rpc_group *group, int64_t until) {
    grpc_event event = grpc_completion_queue_next(group->queue, rap_rpc_time_of(until), NULL);
    return event.type == GRPC_OP_COMPLETE ? rap_rpc_tag_acquire(event.tag) : NULL;
}

bool rap_rpc_group_next(rap_rpc_group *group, int64_t until, rap_arena *arena,
                        rap_rpc_result *out) {
    while (group->wanted) {
        int64_t next_check = group->context ? rap_now() + RAP_RPC_CHECK_INTERVAL : 0;
        unary_call *call =
            wait_for_call(group, until && (!next_check || until < next_check) ? until : next_check);
        if (call) {
            bool is_wanted = !call->is_dropped;
            if (is_wanted) *out = take_result(call, arena);
            remove_call(group, call);
            if (is_wanted) return true;
            continue;
        }
        if (rap_rpc_is_cancelled(group->context))
            for (call = group->calls; call; call = call->next) rap_outgoing_cancel(&call->outgoing);
        if (until && rap_now() >= until) break;
    }
    return false;
}

static void drop(rap_rpc_group *group, unary_call *call) {
    if (call->is_dropped) return;
    call->is_dropped = true;
    group->wanted--;
    rap_outgoing_cancel(&call->outgoing);
}

void rap_rpc_group_cancel(rap_rpc_group *group, size_t tag) {
    for (unary_call *call = group->calls; call; call = call->next)
        if (call->tag == tag) drop(group, call);
}

void rap_rpc_group_free(rap_rpc_group *group) {
    if (!group) return;
    for (unary_call *call = group->calls; call; call = call->next) drop(group, call);
    while (group->calls) remove_call(group, wait_for_call(group, 0));
    if (pthread_getspecific(spare_queue))
        destroy_queue(group->queue);
    else
        pthread_setspecific(spare_queue, group->queue);
    free(group);
}

rap_status rap_rpc_invoke(rap_rpc_channel *channel, const rap_context *context, const char *method,
                          const void *request, const ProtobufCMessageDescriptor *reply_type,
                          rap_arena *arena, void **reply) {
    RAP_TRY(rap_context_check(context));
    RAP_ARENA(scratch);
    rap_rpc_group *group = rap_rpc_group_new(context);
    start(group, channel, method, rap_rpc_payload_of_message(request), 0, 0);
    rap_rpc_result result = {0};
    rap_rpc_group_next(group, 0, &scratch, &result);
    rap_rpc_group_free(group);
    RAP_TRY(result.status);
    return rap_rpc_unpack_reply(channel, reply_type, result.reply, arena, reply);
}
