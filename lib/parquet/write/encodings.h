/* Parquet's encodings of levels and values. Each appends to `out`. */
#pragma once

#include "lib/parquet/write/values.h"

/* How RLE and bit-packed runs end when the count is not a multiple of eight. */
typedef enum {
    RAP_RUNS_PADDED,
    RAP_RUNS_EXACT, /* No padding, so that other runs may follow in the same page. */
} rap_runs_ending;

static inline unsigned rap_bit_width(uint64_t largest) {
    return largest ? 64 - (unsigned)__builtin_clzll(largest) : 0;
}

void rap_encode_ids(rap_buffer *out, const uint32_t *ids, size_t count, unsigned bit_width,
                    rap_runs_ending ending);

/* Padded runs with no length. With `levels` NULL, each is `max_level`. */
void rap_encode_levels(rap_buffer *out, const uint8_t *levels, size_t count, uint8_t max_level);

/* What a version 1 page starts with: each kind of level that the leaf has, behind its length. */
void rap_encode_page_levels(rap_buffer *out, const rap_parquet_leaf *leaf,
                            const rap_parquet_values *values);

/* The values alone, in any encoding but a dictionary's. */
void rap_encode_values(rap_buffer *out, const rap_parquet_leaf *leaf,
                       const rap_parquet_values *values, rap_parquet_encoding encoding);
