/* From physical values to the slots of a leaf's field. Each returns false if a decimal is too wide
 * for its precision. Slots of bytes are views of the input. */
#pragma once

#include "lib/parquet/schema.h"

/* `count` plain values of leaf->width bytes: the first ones, or those at `ids`. */
bool rap_parquet_convert(const rap_parquet_leaf *leaf, const uint8_t *plain, size_t count,
                         void *out);
bool rap_parquet_convert_at(const rap_parquet_leaf *leaf, const uint8_t *plain, const uint32_t *ids,
                            size_t count, void *out);

/* Converts a BYTE_ARRAY's values where they are. */
bool rap_parquet_convert_byte_arrays(const rap_parquet_leaf *leaf, void *values, size_t count);
