/* The checked cursor that all parsing goes through. A read past the end returns zero or nothing,
 * moves to the end and sets `failed`, which stays set: so check once after a group of reads, and
 * before a value sizes an allocation or a loop. It reads what rap_buffer writes. */
#pragma once

#include "lib/base/bytes.h"

typedef struct {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
} rap_reader;

static inline rap_reader rap_reader_of(rap_bytes bytes) {
    const uint8_t *start = bytes.data ? bytes.data : (const uint8_t *)"";
    return (rap_reader){start, start + bytes.size, false};
}

static inline size_t rap_reader_left(const rap_reader *reader) {
    return (size_t)(reader->end - reader->at);
}

/* What is not yet read, without reading it. */
static inline rap_bytes rap_reader_rest(const rap_reader *reader) {
    return rap_bytes_of(reader->at, rap_reader_left(reader));
}

static inline void rap_reader_fail(rap_reader *reader) {
    reader->at = reader->end;
    reader->failed = true;
}

static inline rap_bytes rap_reader_take(rap_reader *reader, uint64_t size) {
    if (size > rap_reader_left(reader)) {
        rap_reader_fail(reader);
        size = 0;
    }
    reader->at += size;
    return rap_bytes_of(reader->at - size, size);
}

static inline uint8_t rap_reader_u8(rap_reader *reader) {
    rap_bytes bytes = rap_reader_take(reader, 1);
    return bytes.size ? bytes.data[0] : 0;
}

static inline uint32_t rap_reader_u32(rap_reader *reader) {
    rap_bytes bytes = rap_reader_take(reader, 4);
    return bytes.size ? rap_load_u32(bytes.data) : 0;
}

static inline uint64_t rap_reader_u64(rap_reader *reader) {
    rap_bytes bytes = rap_reader_take(reader, 8);
    return bytes.size ? rap_load_u64(bytes.data) : 0;
}

static inline uint64_t rap_reader_varint(rap_reader *reader) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && reader->at < reader->end; shift += 7) {
        uint8_t byte = *reader->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return value;
    }
    rap_reader_fail(reader);
    return 0;
}

static inline int64_t rap_reader_zigzag(rap_reader *reader) {
    uint64_t value = rap_reader_varint(reader);
    return (int64_t)((value >> 1) ^ (0 - (value & 1)));
}

/* A varint length, then that many bytes. */
static inline rap_bytes rap_reader_sized(rap_reader *reader) {
    return rap_reader_take(reader, rap_reader_varint(reader));
}

/* A varint count of items that each take at least a byte, so it is safe to allocate by. */
static inline size_t rap_reader_count(rap_reader *reader) {
    uint64_t count = rap_reader_varint(reader);
    if (count <= rap_reader_left(reader)) return count;
    rap_reader_fail(reader);
    return 0;
}
