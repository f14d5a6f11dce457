/* Gathers what a footer and a column index say about a chunk, as its pages are written. */
#pragma once

#include "lib/parquet/write/chunk.h"

/* Starts as {.leaf = leaf, .arena = arena}. The other fields are private. */
typedef struct {
    const rap_parquet_leaf *leaf;
    rap_arena *arena;
    RAP_VECTOR(struct rap_page_summary) pages;
    int64_t value_count;
    int64_t row_count;
    bool lacks_bounds;
} rap_chunk_summary;

/* `distinct` has every value that `page` has, and may be `page`. */
void rap_chunk_summary_add(rap_chunk_summary *summary, const rap_parquet_values *page,
                           const rap_parquet_values *distinct, rap_parquet_encoding encoding);

/* Fills in all but the bytes, and the sizes and offsets of the chunk and of its pages. */
void rap_chunk_summary_finish(const rap_chunk_summary *summary, rap_parquet_codec codec,
                              rap_encoded_chunk *out);
