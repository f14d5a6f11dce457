/* Reads a fragment: the entries of one index for some files, in blocks sorted by bucket and key. A
 * key costs one block, unless its entries fill several. */
#pragma once

#include "lib/base/reader.h"
#include "lib/index/key.h"
#include "lib/index/part.h"

/* Some entries of one key. A long list is cut into several chunks, which follow one another. */
typedef struct {
    rap_bytes key;
    rap_bytes entries;
} rap_chunk;

/* Walks a chunk's entries. It starts as {.reader = rap_reader_of(chunk.entries)}. */
typedef struct {
    rap_reader reader;
    uint64_t ordinal; /* Of the entry's file. The caller checks it against the file count. */
    rap_bytes entry;
} rap_chunk_reader;

/* False at the end, and for bad bytes, which set `reader.failed`. */
static inline bool rap_chunk_next(rap_chunk_reader *chunk) {
    if (!rap_reader_left(&chunk->reader)) return false;
    chunk->ordinal += rap_reader_varint(&chunk->reader);
    chunk->entry = rap_reader_sized(&chunk->reader);
    return !chunk->reader.failed;
}

/* Threads may share it. It lives in the arena that it was opened in. */
typedef struct rap_fragment {
    rap_part_file source;
    const uint64_t *file_ids; /* By ordinal. */
    size_t file_count;
    struct rap_block_index *index; /* Private. */
} rap_fragment;

/* Reads only the root. */
RAP_MUST_USE rap_status rap_fragment_open(const rap_context *context, const char *url,
                                          const rap_part *part, rap_arena *arena,
                                          rap_fragment *out);

/* Visits the chunks of some keys, key by key and then fragment by fragment. The keys are probed
 * together, in a few rounds of reads. A chunk is valid during its visit. */
typedef rap_status (*rap_probe_visitor)(void *state, size_t key, size_t fragment, rap_chunk chunk);
RAP_MUST_USE rap_status rap_fragment_probe(const rap_fragment *const *fragments,
                                           size_t fragment_count, const rap_context *context,
                                           const rap_bytes *keys, size_t key_count,
                                           rap_probe_visitor visit, void *state);

/* Gives chunks one at a time, in bounded memory. One thread uses it, while its arena lasts. */
typedef struct rap_chunk_cursor {
    /* A chunk is valid until the next call. At the end, its key has no bytes. */
    rap_status (*next)(struct rap_chunk_cursor *cursor, rap_chunk *out);
} rap_chunk_cursor;

/* Every chunk as it is stored: by bucket, then by key. */
rap_chunk_cursor *rap_fragment_scan(const rap_fragment *fragment, const rap_context *context,
                                    rap_arena *arena);

/* The chunks of some buckets in key order, which takes a merge of the buckets. A descending range
 * also reverses the chunks of one key. */
rap_chunk_cursor *rap_fragment_scan_range(const rap_fragment *fragment, const rap_context *context,
                                          rap_buckets buckets, rap_key_range range,
                                          rap_arena *arena);

/* Reads all of it, and checks its checksums, its order and the form of every entry. */
RAP_MUST_USE rap_status rap_fragment_verify(const rap_fragment *fragment,
                                            const rap_context *context);
