/* UTF-8 checks for values, which unlike GLib's strings may hold a NUL. */
#pragma once

#include "lib/base/bytes.h"

#include <glib.h>

/* Most text is ASCII, which this finds out eight bytes at a time. */
static inline bool rap_is_ascii(rap_bytes text) {
    uint64_t seen = 0;
    if (text.size < 8) {
        for (size_t i = 0; i < text.size; i++) seen |= text.data[i];
    } else {
        for (size_t i = 0; i + 8 < text.size; i += 8) seen |= rap_load_u64(text.data + i);
        seen |= rap_load_u64(text.data + text.size - 8);
    }
    return !(seen & 0x8080808080808080);
}

/* Copies a value and tells whether it is ASCII. Most are too short to repay a call of memcpy. */
static inline bool rap_copy_ascii(uint8_t *to, rap_bytes from) {
    typedef uint64_t block __attribute__((vector_size(16), aligned(1), may_alias));
    const uint8_t *data = from.data;
    size_t size = from.size;
    uint64_t seen = 0;
    if (size >= sizeof(block)) {
        block all = *(block *)(to + size - 16) = *(const block *)(data + size - 16);
        for (size_t i = 0; i + 16 < size; i += 16)
            all |= *(block *)(to + i) = *(const block *)(data + i);
        seen = all[0] | all[1];
    } else if (size >= 8) {
        seen = rap_load_u64(data) | rap_load_u64(data + size - 8);
        memcpy(to, data, 8);
        memcpy(to + size - 8, data + size - 8, 8);
    } else if (size >= 4) {
        seen = rap_load_u32(data) | rap_load_u32(data + size - 4);
        memcpy(to, data, 4);
        memcpy(to + size - 4, data + size - 4, 4);
    } else {
        for (size_t i = 0; i < size; i++) seen |= to[i] = data[i];
    }
    return !(seen & 0x8080808080808080);
}

static inline bool rap_is_utf8(rap_bytes text) {
    if (rap_is_ascii(text)) return true;
    const char *at = (const char *)text.data, *end = at + text.size;
    for (; !g_utf8_validate_len(at, (gsize)(end - at), &at); at++)
        if (*at) return false;
    return true;
}
