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

static inline bool rap_is_utf8(rap_bytes text) {
    if (rap_is_ascii(text)) return true;
    const char *at = (const char *)text.data, *end = at + text.size;
    for (; !g_utf8_validate_len(at, (gsize)(end - at), &at); at++)
        if (*at) return false;
    return true;
}
