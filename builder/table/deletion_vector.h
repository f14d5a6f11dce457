/* Deletion vectors, which Delta and Iceberg store alike. These functions do no I/O.
 *
 *     framed    size of the vector (4, big-endian) | vector | its CRC-32 (4, big-endian)
 *     vector    magic (4) | bitmap count (8) | for each: high 32 bits (4), a Roaring bitmap
 *
 * Delta also has an older vector, in either byte order: magic (4) | bitmap count (4) | for each,
 * with high bits that count from 0: size (4), a Roaring bitmap. */
#pragma once

#include "lib/base/row_runs.h"

#define RAP_DELETION_VECTOR_FRAME_SIZE 8

/* Both fail with RAP_DATA_LOSS unless the vector holds exactly `row_count` rows. */
RAP_MUST_USE rap_status rap_deletion_vector_parse(rap_bytes vector, int64_t row_count,
                                                  rap_arena *arena, rap_row_runs *out);
RAP_MUST_USE rap_status rap_deletion_vector_parse_framed(rap_bytes framed, int64_t row_count,
                                                         rap_arena *arena, rap_row_runs *out);
