/* A page's bytes, which are decompressed only as they come to be needed, and the packed numbers in
 * them. Like all of this folder, it is private to lib/parquet. */
#pragma once

#include "lib/parquet/codec.h"

typedef struct {
    const uint8_t *data;
    size_t size;
    size_t ready;                     /* How much of `data` may be read. */
    rap_parquet_inflation *inflation; /* What makes more ready. NULL if all is. */
} rap_parquet_input;

static inline rap_parquet_input rap_parquet_input_of(rap_bytes bytes) {
    return (rap_parquet_input){rap_reader_of(bytes).at, bytes.size, bytes.size, NULL};
}

bool rap_parquet_input_inflate(rap_parquet_input *input, uint64_t end);

/* Makes the bytes before `end` readable. False if there are not that many, or they are corrupt. */
static inline bool rap_parquet_input_need(rap_parquet_input *input, uint64_t end) {
    return end <= input->ready || rap_parquet_input_inflate(input, end);
}

/* The number of `width` bits, at most 64, that starts at `bit`, lowest bit first. It must be ready.
 */
static inline uint64_t rap_parquet_input_bits(const rap_parquet_input *input, uint64_t bit,
                                              unsigned width) {
    size_t at = bit / 8;
    if (width <= 57 && at + 8 <= input->ready) {
        return rap_load_u64(input->data + at) >> bit % 8 & ((UINT64_C(1) << width) - 1);
    }
    rap_uint128 word = 0;
    memcpy(&word, input->data + at, (bit % 8 + width + 7) / 8);
    return (uint64_t)(word >> bit % 8 & (((rap_uint128)1 << width) - 1));
}
