#include "lib/base/proto.h"

rap_status rap_proto_text(rap_arena *arena, ProtobufCBinaryData field, const char *what,
                          const char **out) {
    *out = rap_arena_text(arena, rap_proto_bytes(field));
    if (strlen(*out) == field.len) return RAP_OK;
    return rap_fail(RAP_INVALID_ARGUMENT, "%s has a NUL character after \"%s\"", what, *out);
}

void *rap_proto_new(rap_arena *arena, const ProtobufCMessageDescriptor *descriptor) {
    void *message = rap_arena_allocate(arena, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

static void *allocate_in_arena(void *arena, size_t size) {
    return rap_arena_allocate(arena, size);
}

static void leave_to_arena(void *arena, void *memory) {
    (void)arena;
    (void)memory;
}

void *rap_proto_unpack(rap_arena *arena, const ProtobufCMessageDescriptor *descriptor,
                       rap_bytes bytes) {
    ProtobufCAllocator allocator = {allocate_in_arena, leave_to_arena, arena};
    return protobuf_c_message_unpack(descriptor, &allocator, bytes.size, bytes.data);
}

rap_bytes rap_proto_pack(rap_arena *arena, const void *message) {
    uint8_t *data = rap_arena_allocate(arena, protobuf_c_message_get_packed_size(message));
    return rap_bytes_of(data, protobuf_c_message_pack(message, data));
}

void rap_proto_append(rap_buffer *buffer, const void *message) {
    size_t size = protobuf_c_message_get_packed_size(message);
    protobuf_c_message_pack(message, rap_buffer_extend(buffer, size));
}
