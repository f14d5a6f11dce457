/* Cursors: where a lookup stopped, as text that its caller hands back.
 *
 * The checksum catches damage, not forgery. A cursor grants nothing: it only says how many of the
 * rows that its request could read anyway are to be skipped. */
#pragma once

#include "router/binding.h"

#define RAP_CURSOR_MAX_LENGTH (8 << 20)

typedef struct {
    uint64_t dataset; /* The start of its UUID. */
    uint64_t version;
    uint64_t request; /* From rap_cursor_digest. */
    rap_position next;
} rap_cursor;

/* A hash of all in a request that decides its rows and their order. */
uint64_t rap_cursor_digest(const rap_binding *binding);

static inline uint64_t rap_cursor_dataset(const rap_version *version) {
    return rap_load_u64(version->uuid.bytes);
}

/* URL-safe Base64 that never starts with a dash. */
const char *rap_cursor_write(rap_arena *arena, const rap_cursor *cursor);

/* Anything else is RAP_INVALID_ARGUMENT. */
RAP_MUST_USE rap_status rap_cursor_read(rap_arena *arena, const char *text, rap_cursor *out);
