/* Just enough of FlatBuffers to write the header of an Arrow message, for which Debian has no C
 * library. An object is written after the one that refers to it, and patches that reference.
 *
 *   message = 0xFFFFFFFF  header size:u32  header, padded to 8 bytes  body
 */
#pragma once

#include "lib/base/buffer.h"

typedef struct {
    rap_buffer *out;
    size_t start;       /* Of the header. Alignment counts from here. */
    size_t body_length; /* Where the header holds that number. */
} rap_flatbuffer;

/* A table's field, whose id is its position. A reference has size 4, and an absent field size 0. */
typedef struct {
    uint8_t size;
    int64_t value;
    size_t at; /* Set to where it was written. */
} rap_flat_slot;

/* Starts a message with a header of that type, and returns the reference to the header's table. */
size_t rap_flatbuffer_begin(rap_flatbuffer *self, rap_buffer *out, uint8_t header_type);
void rap_flatbuffer_end_header(rap_flatbuffer *self);

/* Each is the target of the reference at `from`. A vector returns where its zeroed items start. */
void rap_flatbuffer_table(rap_flatbuffer *self, size_t from, rap_flat_slot *slots, size_t count);
void rap_flatbuffer_string(rap_flatbuffer *self, size_t from, const char *text);
size_t rap_flatbuffer_vector(rap_flatbuffer *self, size_t from, size_t count, size_t item_size);
