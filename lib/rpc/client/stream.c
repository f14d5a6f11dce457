#include "lib/rpc/client/internal.h"

#include <grpc/byte_buffer.h>

/* Each batch is plucked by its tag. Three are started at once and stay under way in the background:
 * the one that sends the headers, the one that receives them, and the one for the status. */
struct rap_rpc_stream {
    const rap_context *context;
    grpc_completion_queue *queue;
    rap_outgoing outgoing;
    bool ended_requests;
    bool has_status;
    char sent_headers_tag, got_headers_tag, status_tag, step_tag;
};

static bool wait_for(rap_rpc_stream *stream, void *tag) {
    for (;;) {
        int64_t next_check = stream->context ? rap_now() + RAP_RPC_CHECK_INTERVAL : 0;
        grpc_event event =
            grpc_completion_queue_pluck(stream->queue, tag, rap_rpc_time_of(next_check), NULL);
        if (event.type == GRPC_OP_COMPLETE) return event.success;
        if (rap_rpc_is_cancelled(stream->context)) rap_outgoing_cancel(&stream->outgoing);
    }
}

static void start(rap_rpc_stream *stream, grpc_op op, void *tag) {
    rap_rpc_start_batch(stream->outgoing.core, &op, 1, tag);
}

static bool step(rap_rpc_stream *stream, grpc_op op) {
    start(stream, op, &stream->step_tag);
    return wait_for(stream, &stream->step_tag);
}

rap_rpc_stream *rap_rpc_stream_open(rap_rpc_channel *channel, const rap_context *context,
                                    const char *method) {
    rap_rpc_stream *stream = rap_allocate(sizeof *stream);
    *stream =
        (rap_rpc_stream){.context = context, .queue = grpc_completion_queue_create_for_pluck(NULL)};
    rap_outgoing_open(&stream->outgoing, channel, context, method, 0, stream->queue);
    start(stream, rap_outgoing_send_headers(&stream->outgoing), &stream->sent_headers_tag);
    start(stream, rap_outgoing_receive_headers(&stream->outgoing), &stream->got_headers_tag);
    start(stream, rap_outgoing_receive_status(&stream->outgoing), &stream->status_tag);
    return stream;
}

static grpc_byte_buffer *receive_payload(rap_rpc_stream *stream) {
    grpc_byte_buffer *payload = NULL;
    if (stream->has_status) return NULL;
    step(stream, (grpc_op){.op = GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &payload});
    return payload;
}

/* gRPC holds the status back until every reply has been read. */
static rap_status finish(rap_rpc_stream *stream) {
    for (grpc_byte_buffer *unread; (unread = receive_payload(stream));)
        grpc_byte_buffer_destroy(unread);
    if (!stream->has_status) wait_for(stream, &stream->status_tag);
    stream->has_status = true;
    return rap_outgoing_status(&stream->outgoing);
}

rap_status rap_rpc_stream_send(rap_rpc_stream *stream, const void *request) {
    grpc_byte_buffer *payload = rap_rpc_payload_of_message(request);
    grpc_op op = {.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = payload};
    bool was_sent = !stream->has_status && step(stream, op);
    grpc_byte_buffer_destroy(payload);
    if (was_sent) return RAP_OK;
    RAP_TRY(finish(stream));
    return rap_fail(RAP_INTERNAL, "%s ended the call before it had read all requests",
                    rap_rpc_channel_address(stream->outgoing.channel));
}

void rap_rpc_stream_end_requests(rap_rpc_stream *stream) {
    if (stream->ended_requests || stream->has_status) return;
    stream->ended_requests = true;
    step(stream, (grpc_op){.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT});
}

rap_status rap_rpc_stream_receive(rap_rpc_stream *stream,
                                  const ProtobufCMessageDescriptor *reply_type, rap_arena *arena,
                                  void **reply) {
    *reply = NULL;
    grpc_byte_buffer *payload = receive_payload(stream);
    if (!payload) return finish(stream);
    RAP_ARENA(scratch);
    return rap_rpc_unpack_reply(stream->outgoing.channel, reply_type,
                                rap_rpc_payload_take(payload, &scratch), arena, reply);
}

void rap_rpc_stream_free(rap_rpc_stream *stream) {
    if (!stream) return;
    if (!stream->has_status) rap_outgoing_cancel(&stream->outgoing);
    rap_status_free(finish(stream));
    wait_for(stream, &stream->sent_headers_tag);
    wait_for(stream, &stream->got_headers_tag);
    rap_outgoing_close(&stream->outgoing);
    grpc_completion_queue_shutdown(stream->queue);
    grpc_completion_queue_destroy(stream->queue);
    free(stream);
}
