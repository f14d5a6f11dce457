/* DELTA_BINARY_PACKED, which also holds the lengths in the two delta encodings of bytes.
 *
 *     header = varint block size, varint miniblocks in a block, varint count, zigzag first value
 *     block  = zigzag least delta, a byte of bit width for each miniblock, the miniblocks
 *
 * Sums wrap in 64 bits, and a 32-bit value is the low half. That also reads the 33-bit miniblocks
 * that some writers make. Functions return false on corrupt bytes or too few values. */
#pragma once

#include "lib/parquet/decode/input.h"

typedef struct {
    rap_parquet_input input;
    rap_reader reader; /* At the next miniblock or block. */
    uint64_t miniblock_size;
    uint64_t miniblock_count;
    uint64_t left;
    bool is_at_first;
    uint64_t value; /* The last one given, or the first. */

    uint64_t least_delta;
    rap_reader widths; /* Of the block's miniblocks that are not yet started. */
    uint64_t miniblock_left;
    unsigned width;
    uint64_t bit;
} rap_parquet_delta;

bool rap_parquet_delta_start(rap_parquet_delta *delta, rap_bytes bytes);
bool rap_parquet_delta_read(rap_parquet_delta *delta, size_t count, uint64_t *out);

/* The bytes after all the values of a decoder that was just started. */
bool rap_parquet_delta_rest(const rap_parquet_delta *delta, rap_bytes *rest);
