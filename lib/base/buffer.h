/* Growable bytes on the heap. Numbers are written little-endian. */
#pragma once

#include "lib/base/arena.h"

/* Starts as {0}. Setting `size` to 0 empties it and keeps its memory. */
typedef struct {
    uint8_t *data;
    size_t size;
    size_t capacity;
} rap_buffer;

/* Declares a buffer that is freed when it goes out of scope. */
#define RAP_BUFFER(name) RAP_CLEANUP(rap_buffer_free) rap_buffer name = {0}

void rap_buffer_free(rap_buffer *buffer);
void rap_buffer_grow(rap_buffer *buffer, size_t more);

/* Returns room for `more` bytes at the end. The caller adds what it wrote to `size`. */
static inline uint8_t *rap_buffer_reserve(rap_buffer *buffer, size_t more) {
    if (buffer->capacity - buffer->size <= more) rap_buffer_grow(buffer, more);
    return buffer->data + buffer->size;
}

/* Adds `more` uninitialised bytes, and returns where they start. */
static inline uint8_t *rap_buffer_extend(rap_buffer *buffer, size_t more) {
    uint8_t *start = rap_buffer_reserve(buffer, more);
    buffer->size += more;
    return start;
}

static inline void rap_buffer_put(rap_buffer *buffer, const void *data, size_t size) {
    if (size) memcpy(rap_buffer_extend(buffer, size), data, size);
}

static inline void rap_buffer_put_bytes(rap_buffer *buffer, rap_bytes bytes) {
    rap_buffer_put(buffer, bytes.data, bytes.size);
}

static inline void rap_buffer_put_text(rap_buffer *buffer, const char *text) {
    rap_buffer_put(buffer, text, strlen(text));
}

static inline void rap_buffer_put_u8(rap_buffer *buffer, uint8_t value) {
    *rap_buffer_extend(buffer, 1) = value;
}

static inline void rap_buffer_put_u32(rap_buffer *buffer, uint32_t value) {
    rap_buffer_put(buffer, &value, sizeof value);
}

static inline void rap_buffer_put_u64(rap_buffer *buffer, uint64_t value) {
    rap_buffer_put(buffer, &value, sizeof value);
}

/* ULEB128. */
static inline void rap_buffer_put_varint(rap_buffer *buffer, uint64_t value) {
    uint8_t *at = rap_buffer_reserve(buffer, 10);
    for (; value >= 0x80; value >>= 7) *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    buffer->size = (size_t)(at - buffer->data);
}

static inline void rap_buffer_put_zigzag(rap_buffer *buffer, int64_t value) {
    rap_buffer_put_varint(buffer, ((uint64_t)value << 1) ^ (uint64_t)(value >> 63));
}

/* A varint length, then the bytes. */
static inline void rap_buffer_put_sized(rap_buffer *buffer, rap_bytes bytes) {
    rap_buffer_put_varint(buffer, bytes.size);
    rap_buffer_put_bytes(buffer, bytes);
}

void rap_buffer_format(rap_buffer *buffer, const char *format, ...) RAP_PRINTF(2);

/* Both are valid until the next change. The text has a NUL after it that `size` leaves out. */
static inline rap_bytes rap_buffer_bytes(const rap_buffer *buffer) {
    return rap_bytes_of(buffer->data, buffer->size);
}
const char *rap_buffer_text(rap_buffer *buffer);

/* Hands the contents to `arena` with no copy, and leaves the buffer empty. */
rap_bytes rap_buffer_release(rap_buffer *buffer, rap_arena *arena);
