/* The mix of repeated and bit-packed runs that holds levels, dictionary ids and booleans.
 *
 *     run = varint(count << 1)       value, in whole bytes
 *         | varint(groups << 1 | 1)  8 * groups values of `width` bits, lowest bit first
 *
 * Every function that can fail returns false when the runs are corrupt or too few. */
#pragma once

#include "lib/parquet/decode/input.h"

typedef struct {
    rap_parquet_input *input;
    size_t next; /* Where the next run starts. */
    size_t end;
    unsigned width; /* At most 32. */

    /* The current run. */
    enum { RAP_RUN_REPEATED, RAP_RUN_PACKED, RAP_RUN_PACKED_HIGH_FIRST } kind;
    uint64_t left;
    uint32_t value;
    uint64_t bit;
} rap_parquet_runs;

/* The bits that it takes to write numbers up to `max`. */
static inline unsigned rap_parquet_bit_width(uint32_t max) {
    return max ? 32 - (unsigned)__builtin_clz(max) : 0;
}

/* The runs between two offsets, which are inside the input. */
static inline rap_parquet_runs rap_parquet_runs_of(rap_parquet_input *input, size_t start,
                                                   size_t end, unsigned width) {
    return (rap_parquet_runs){.input = input, .next = start, .end = end, .width = width};
}

/* The deprecated BIT_PACKED encoding of levels: one bare run, highest bit first. */
rap_parquet_runs rap_parquet_runs_of_bit_packed(rap_parquet_input *input, size_t start,
                                                size_t count, unsigned width);

bool rap_parquet_runs_skip(rap_parquet_runs *runs, size_t count);
bool rap_parquet_runs_read(rap_parquet_runs *runs, size_t count, uint32_t *out);

/* Fails on a level above `max`. */
bool rap_parquet_runs_read_levels(rap_parquet_runs *runs, size_t count, uint8_t max, uint8_t *out);

/* Steps over `count` levels, and says how many were `level`. */
bool rap_parquet_runs_count(rap_parquet_runs *runs, size_t count, uint8_t level, size_t *matches);

/* Steps over `count` values only if one repeated run shows that all are `value`. */
bool rap_parquet_runs_skip_if_all(rap_parquet_runs *runs, size_t count, uint32_t value);
