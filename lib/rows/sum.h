/* An exact sum of integers, decimals or floats. It counts in the least unit of its type, which for
 * floats is 2^-1074, and stays in 128 bits for as long as its terms are of like size. */
#pragma once

#include "lib/rows/number.h"

/* Starts as {0}. The total is small * 2^shift + big. */
typedef struct {
    rap_int128 small;
    uint32_t shift;
    uint8_t flags;
    BIGNUM *big;
} rap_sum;

/* Frees what the sum holds, and leaves it empty. */
void rap_sum_clear(rap_sum *sum);

/* `value` is not null. */
void rap_sum_add(rap_sum *sum, const rap_field *type, rap_value value);

void rap_sum_pack(rap_buffer *out, const rap_sum *sum);

/* Adds a sum that was packed over `from` to one over `type`. Returns false if it cannot. */
bool rap_sum_merge(rap_sum *sum, const rap_field *type, const rap_field *from, rap_reader *reader);

/* Null if nothing was added. Returns false if `result` cannot hold the total. */
bool rap_sum_result(const rap_sum *sum, rap_arena *arena, const rap_field *result, rap_value *out);
