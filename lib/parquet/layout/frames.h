/* Writes the `frames` and `interleaved` layouts, which other readers see as ordinary version 1
 * pages compressed with ZSTD.
 *
 * A group is N leaves. A stripe is a run of records, and one page of each leaf.
 *
 *     group   = stripe+
 *     stripe  = head(0) ... head(N-1)  record+
 *     head    = [dictionary page, in the first stripe]  HEADER PREFIX SKIP
 *     record  = [zero padding]  u32 checksum, cell(0) ... cell(N-1)
 *     cell    = varint (SIDE's size * 2 + whether FRAME follows), SIDE [FRAME SKIP]
 *     SIDE    = [varint entries, sized repetition runs] [sized definition runs] [boolean bits]
 *
 * SKIP is a ZSTD skippable frame that reaches to the leaf's next FRAME, else to its next HEADER,
 * else to the group's end. So a page's body runs over the other leaves' bytes, and decompresses to
 * PREFIX and the leaf's own FRAMEs.
 *
 * HEADER is the page header with its varints padded, so that it can be filled in last. It has a
 * CRC unless the group has more than 16 leaves.
 * PREFIX is a frame with the whole page's levels, then a bit width or the boolean bitmap.
 * FRAME has the record's values: PLAIN, or dictionary ids in runs with no padding.
 * SIDE repeats the record's own levels, which spares a lookup the read of PREFIX. Levels that
 * are all at their maximum have no runs.
 */
#pragma once

#include "lib/parquet/write/chunk.h"

#include <xxhash.h>

#define RAP_FRAMES_SKIP_SIZE 8
#define RAP_FRAMES_CHECKSUM_SIZE 4

/* Of the bytes after it. The rows are in the seed, so one record never passes for another. */
static inline uint32_t rap_frames_checksum(rap_bytes cells, uint64_t first_row, uint32_t row_count,
                                           uint32_t group) {
    uint64_t seed = first_row ^ (uint64_t)row_count << 48 ^ (uint64_t)group << 36;
    return (uint32_t)XXH3_64bits_withSeed(cells.data, cells.size, seed);
}

/* How a row group's rows are cut, which is the same for all its groups. */
typedef struct {
    RAP_VECTOR(uint32_t) record_rows;
    RAP_VECTOR(size_t) stripe_ends; /* Record numbers. */
} rap_frames_cuts;

/* `row_size` is the mean plain size of a row's values in the `leaf_count` prepared leaves. */
rap_frames_cuts rap_frames_cut(const uint32_t *key_rows, size_t key_count, size_t row_size,
                               size_t leaf_count, rap_arena *arena);

typedef struct {
    uint32_t size;     /* Without SKIP. */
    uint32_t frame_at; /* 0 if it has no FRAME. */
} rap_frames_cell;

typedef struct {
    rap_bytes prefix;
    uint32_t entry_count;
    uint32_t uncompressed_size;
} rap_frames_page;

/* One leaf's parts, compressed but not yet in their places. */
typedef struct {
    rap_encoded_chunk *chunk;
    rap_bytes dictionary_page; /* Empty if the values are PLAIN. */
    rap_bytes held_dictionary; /* As description.h draws it. */
    uint32_t dictionary_count;
    const rap_frames_page *pages; /* One for each stripe. */
    const rap_frames_cell *cells; /* One for each record. */
    rap_bytes cell_bytes;
} rap_frames_leaf;

/* Fills in `out`, whose `chunk` the caller has set, and what that says of the values. */
RAP_MUST_USE rap_status rap_frames_encode_leaf(const rap_parquet_leaf *leaf,
                                               const rap_parquet_values *values,
                                               rap_chunk_options options,
                                               const rap_frames_cuts *cuts,
                                               rap_parquet_codecs *codecs, rap_arena *arena,
                                               rap_frames_leaf *out);

typedef struct {
    const rap_frames_leaf *const *leaves;
    size_t leaf_count;
    const rap_frames_cuts *cuts;
    uint32_t number;
    uint64_t file_offset;
    uint64_t first_row;
    uint32_t alignment;
} rap_frames_group;

/* Puts the group's bytes in the empty `out`, sets each record's range, and gives the leaves' chunks
 * their sizes and offsets in the file. */
RAP_MUST_USE rap_status rap_frames_lay_out(const rap_frames_group *group, rap_buffer *out,
                                           rap_range *ranges);
