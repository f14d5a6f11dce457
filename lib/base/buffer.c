#include "lib/base/buffer.h"

#include <glib.h>
#include <stdarg.h>

void rap_buffer_free(rap_buffer *buffer) {
    free(buffer->data);
    *buffer = (rap_buffer){0};
}

void rap_buffer_grow(rap_buffer *buffer, size_t more) {
    size_t needed = buffer->size + rap_array_size(more, 1) + 1;
    size_t doubled = RAP_MAX(buffer->capacity * 2, 64);
    buffer->capacity = RAP_MAX(needed, doubled);
    buffer->data = rap_reallocate(buffer->data, buffer->capacity, 1);
}

void rap_buffer_format(rap_buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    rap_buffer_put_text(buffer, text);
}

const char *rap_buffer_text(rap_buffer *buffer) {
    *rap_buffer_reserve(buffer, 0) = '\0';
    return (const char *)buffer->data;
}

rap_bytes rap_buffer_release(rap_buffer *buffer, rap_arena *arena) {
    rap_bytes bytes = rap_buffer_bytes(buffer);
    rap_arena_defer(arena, free, buffer->data);
    arena->held += buffer->capacity;
    *buffer = (rap_buffer){0};
    return bytes;
}
