/* A view of bytes that something else owns, and unaligned little-endian loads. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "rap needs a little-endian processor");

__extension__ typedef __int128 rap_int128;
__extension__ typedef unsigned __int128 rap_uint128;

/* `data` may be NULL when `size` is 0. */
typedef struct {
    const uint8_t *data;
    size_t size;
} rap_bytes;

#define RAP_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define RAP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define RAP_MAX(a, b) ((a) > (b) ? (a) : (b))

/* -1, 0 or 1, for sort callbacks. */
#define RAP_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* The arguments of a "%.*s" in a message, cut to a readable length. */
#define RAP_BYTES_ARGS(bytes)                                                                      \
    (int)RAP_MIN((bytes).size, 1024), (bytes).data ? (const char *)(bytes).data : ""

static inline rap_bytes rap_bytes_of(const void *data, size_t size) {
    return (rap_bytes){data, size};
}

static inline rap_bytes rap_bytes_of_text(const char *text) {
    return rap_bytes_of(text, text ? strlen(text) : 0);
}

/* The caller has checked the bounds. */
static inline rap_bytes rap_bytes_slice(rap_bytes bytes, size_t offset, size_t size) {
    return rap_bytes_of(bytes.data ? bytes.data + offset : NULL, size);
}

static inline bool rap_bytes_equal(rap_bytes a, rap_bytes b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* Unsigned lexicographic order. */
static inline int rap_bytes_compare(rap_bytes a, rap_bytes b) {
    size_t shared = RAP_MIN(a.size, b.size);
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : RAP_COMPARE(a.size, b.size);
}

static inline bool rap_bytes_starts_with(rap_bytes bytes, rap_bytes prefix) {
    return bytes.size >= prefix.size &&
           rap_bytes_equal(rap_bytes_of(bytes.data, prefix.size), prefix);
}

static inline uint16_t rap_load_u16(const void *at) {
    uint16_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint32_t rap_load_u32(const void *at) {
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint64_t rap_load_u64(const void *at) {
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return value;
}
