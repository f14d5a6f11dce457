/* Puts Variant values back together from the columns that a writer shredded them into. */
#pragma once

#include "lib/rows/column.h"

/* `stored` is a struct of `metadata`, and one or both of `value` and `typed_value`. Fills in the
 * children of `out`, a Variant column of the same rows. Shredding that the format forbids is an
 * error. */
RAP_MUST_USE rap_status rap_parquet_unshred(const rap_column *stored, rap_arena *arena,
                                            rap_column *out);
