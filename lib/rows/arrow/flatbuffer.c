#include "lib/rows/arrow/flatbuffer.h"

enum { METADATA_V5 = 4 };

/* Pads until `ahead` more bytes would end on a multiple of `alignment`. */
static void align(rap_flatbuffer *self, size_t alignment, size_t ahead) {
    while ((self->out->size - self->start + ahead) % alignment) rap_buffer_put_u8(self->out, 0);
}

static void patch(rap_flatbuffer *self, size_t at, size_t value, size_t size) {
    memcpy(self->out->data + at, &value, size);
}

static void refer_here(rap_flatbuffer *self, size_t from) {
    patch(self, from, self->out->size - from, sizeof(uint32_t));
}

void rap_flatbuffer_table(rap_flatbuffer *self, size_t from, rap_flat_slot *slots, size_t count) {
    rap_buffer *out = self->out;
    align(self, 2, 0);
    size_t vtable = out->size, vtable_size = 4 + 2 * count;
    memset(rap_buffer_extend(out, vtable_size), 0, vtable_size);
    align(self, 4, 0);
    size_t table = out->size;
    refer_here(self, from);
    rap_buffer_put_u32(out, (uint32_t)(table - vtable));
    for (size_t i = 0; i < count; i++) {
        if (!slots[i].size) continue;
        align(self, slots[i].size, 0);
        slots[i].at = out->size;
        rap_buffer_put(out, &slots[i].value, slots[i].size);
        patch(self, vtable + 4 + 2 * i, slots[i].at - table, 2);
    }
    patch(self, vtable, vtable_size, 2);
    patch(self, vtable + 2, out->size - table, 2);
}

size_t rap_flatbuffer_vector(rap_flatbuffer *self, size_t from, size_t count, size_t item_size) {
    align(self, item_size >= 8 ? 8 : 4, 4);
    refer_here(self, from);
    rap_buffer_put_u32(self->out, (uint32_t)count);
    memset(rap_buffer_extend(self->out, count * item_size), 0, count * item_size);
    return self->out->size - count * item_size;
}

void rap_flatbuffer_string(rap_flatbuffer *self, size_t from, const char *text) {
    size_t at = rap_flatbuffer_vector(self, from, strlen(text), 1);
    rap_buffer_put_u8(self->out, 0);
    memcpy(self->out->data + at, text, strlen(text) + 1);
}

size_t rap_flatbuffer_begin(rap_flatbuffer *self, rap_buffer *out, uint8_t header_type) {
    rap_buffer_put_u64(out, UINT32_MAX);
    *self = (rap_flatbuffer){.out = out, .start = out->size};
    rap_buffer_put_u32(out, 0);
    enum { VERSION, HEADER_TYPE, HEADER, BODY_LENGTH };
    rap_flat_slot message[] = {
        [VERSION] = {.size = 2, .value = METADATA_V5},
        [HEADER_TYPE] = {.size = 1, .value = header_type},
        [HEADER] = {.size = 4},
        [BODY_LENGTH] = {.size = 8},
    };
    rap_flatbuffer_table(self, self->start, message, RAP_COUNT(message));
    self->body_length = message[BODY_LENGTH].at;
    return message[HEADER].at;
}

void rap_flatbuffer_end_header(rap_flatbuffer *self) {
    align(self, 8, 0);
    patch(self, self->start - 4, self->out->size - self->start, sizeof(uint32_t));
}
