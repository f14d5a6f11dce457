/* What unary and streaming calls share. */
#pragma once

#include "lib/rpc/client.h"
#include "lib/rpc/core.h"

/* How often a wait looks at its context. */
#define RAP_RPC_CHECK_INTERVAL (10 * RAP_MILLISECOND)

/* One call, and the memory that gRPC reads and fills during it. It must not move. */
typedef struct {
    rap_rpc_channel *channel;
    grpc_call *core;
    grpc_metadata headers[2];
    size_t header_count;
    grpc_metadata_array reply_headers;
    grpc_metadata_array trailers;
    grpc_status_code code;
    grpc_slice details;
    bool was_cancelled; /* By us. */
} rap_outgoing;

void rap_outgoing_open(rap_outgoing *call, rap_rpc_channel *channel, const rap_context *context,
                       const char *method, int64_t timeout, grpc_completion_queue *queue);
/* Whether the error of a call that has ended is a handler's, rather than gRPC's own. */
bool rap_outgoing_is_from_handler(const rap_outgoing *call);

void rap_outgoing_cancel(rap_outgoing *call);
void rap_outgoing_close(rap_outgoing *call);

grpc_op rap_outgoing_send_headers(rap_outgoing *call);
grpc_op rap_outgoing_receive_headers(rap_outgoing *call);
grpc_op rap_outgoing_receive_status(rap_outgoing *call);

/* The outcome, once the status has been received. */
RAP_MUST_USE rap_status rap_outgoing_status(const rap_outgoing *call);

RAP_MUST_USE rap_status rap_rpc_unpack_reply(const rap_rpc_channel *channel,
                                             const ProtobufCMessageDescriptor *type,
                                             rap_bytes bytes, rap_arena *arena, void **out);

/* Whether the context's caller has gone. gRPC itself watches the deadline. */
bool rap_rpc_is_cancelled(const rap_context *context);
