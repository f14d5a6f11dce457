/* Turns leaves' levels and values back into nested columns. */
#pragma once

#include "lib/parquet/decode.h"

/* `leaves` has the same `row_count` rows of each of selection->leaves, in that order. Gives a
 * struct column of type selection->root, which shares their memory. Shredded Variants are put
 * together. Leaves that disagree about their rows are an error. */
RAP_MUST_USE rap_status rap_parquet_assemble(const rap_parquet_selection *selection,
                                             const rap_parquet_leaf_data *leaves, size_t row_count,
                                             rap_arena *arena, rap_column *out);
