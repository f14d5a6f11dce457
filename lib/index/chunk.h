/* The unit that fragments and RocksDB both hold, and ways to walk and merge them. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/reader.h"

/* Some entries of one key. A long list is cut into several chunks, which follow one another. */
typedef struct {
    rap_bytes key;
    rap_bytes entries;
    uint32_t bucket;
} rap_chunk;

/* Walks a chunk's entries. It starts as {.reader = rap_reader_of(chunk.entries)}. */
typedef struct {
    rap_reader reader;
    uint64_t ordinal; /* Of the entry's file. */
    rap_bytes entry;
} rap_chunk_reader;

/* False at the end, and for bad bytes, which set `reader.failed`. */
static inline bool rap_chunk_next(rap_chunk_reader *chunk, size_t file_count) {
    if (!rap_reader_left(&chunk->reader)) return false;
    chunk->ordinal += rap_reader_varint(&chunk->reader);
    chunk->entry = rap_reader_sized(&chunk->reader);
    if (chunk->ordinal >= file_count) rap_reader_fail(&chunk->reader);
    return !chunk->reader.failed;
}

/* Gives chunks one at a time, in bounded memory. One thread uses it, while its arena lasts. */
typedef struct rap_chunk_cursor {
    /* A chunk is valid until the next call. At the end, its key has no bytes. */
    rap_status (*next)(struct rap_chunk_cursor *cursor, rap_chunk *out);
} rap_chunk_cursor;

typedef enum { RAP_BY_KEY, RAP_BY_KEY_DESCENDING, RAP_BY_BUCKET_AND_KEY } rap_chunk_order;

/* Merges cursors that are each in one order. Equal keys come in the order of their cursors. */
typedef struct {
    rap_chunk_cursor cursor;
    size_t source; /* The cursor that gave the last chunk. */
} rap_chunk_merge;

rap_chunk_merge *rap_chunk_merge_new(rap_arena *arena, rap_chunk_cursor *const *cursors,
                                     size_t count, rap_chunk_order order);
