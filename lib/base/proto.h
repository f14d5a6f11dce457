/* protobuf-c messages in arenas.
 *
 * protobuf-c cuts a `string` at its first NUL, which could turn one key into another. So the build
 * generates C with `bytes` in place of each `string`; the two are the same on the wire. Whoever
 * fills a field that the .proto file calls `string` must keep it valid UTF-8. */
#pragma once

#include "lib/base/buffer.h"

#include <protobuf-c/protobuf-c.h>

/* A serialised FileDescriptorSet of all our .proto files, as they are written. */
extern const uint8_t rap_descriptor_set[];
extern const size_t rap_descriptor_set_size;

/* None of these three copies. */
static inline ProtobufCBinaryData rap_proto_of_bytes(rap_bytes bytes) {
    return (ProtobufCBinaryData){bytes.size, (uint8_t *)bytes.data};
}

static inline ProtobufCBinaryData rap_proto_of_text(const char *text) {
    return rap_proto_of_bytes(rap_bytes_of_text(text));
}

static inline rap_bytes rap_proto_bytes(ProtobufCBinaryData field) {
    return rap_bytes_of(field.data, field.len);
}

/* Copies a field that holds a name. Fails, naming `what`, if it has a NUL in it. */
RAP_MUST_USE rap_status rap_proto_text(rap_arena *arena, ProtobufCBinaryData field,
                                       const char *what, const char **out);

/* A message with its defaults set. */
void *rap_proto_new(rap_arena *arena, const ProtobufCMessageDescriptor *descriptor);

/* Returns NULL if the bytes are not such a message. Its type must not be recursive. */
void *rap_proto_unpack(rap_arena *arena, const ProtobufCMessageDescriptor *descriptor,
                       rap_bytes bytes);

rap_bytes rap_proto_pack(rap_arena *arena, const void *message);
void rap_proto_append(rap_buffer *buffer, const void *message);
