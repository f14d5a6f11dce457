/* Opens a Parquet file: reads its footer, checks it, and interprets its schema.
 *
 * Errors of functions that are given a file or a source start with the source's name. */
#pragma once

#include "lib/base/source.h"
#include "lib/parquet/schema.h"

/* A footer that is longer is refused. */
#define RAP_PARQUET_MAX_FOOTER_SIZE (256 << 20)

/* Lives in an arena. Immutable, so threads may share it.
 *
 * Every row group has a chunk for each leaf, of the leaf's type and with its metadata. Counts are
 * not negative, and each chunk that has values starts inside the file. */
typedef struct {
    const rap_source *source;
    rap_parquet_footer footer;
    rap_parquet_schema schema;
    uint64_t row_count;
    const uint64_t *first_rows; /* Of each row group, and then row_count. */
    uint64_t footer_offset;
} rap_parquet_file;

/* `source` must outlive the file. One that is not Parquet fails with RAP_INVALID_ARGUMENT, an
 * encrypted one with RAP_UNIMPLEMENTED, and a truncated or corrupt one with RAP_DATA_LOSS. */
RAP_MUST_USE rap_status rap_parquet_file_open(const rap_source *source,
                                              rap_parquet_schema_options options, rap_arena *arena,
                                              rap_parquet_file *out);

/* The value of a key in the footer's metadata. Its `data` is NULL if there is none. */
rap_bytes rap_parquet_file_metadata(const rap_parquet_file *file, const char *key);

/* Where the footer says that a chunk's pages are, its dictionary included. */
rap_range rap_parquet_chunk_range(const rap_parquet_chunk *chunk);

/* For each chunk of a row group, whether it shares bytes with another, as interleaved ones do. */
const bool *rap_parquet_overlapping_chunks(const rap_parquet_row_group *group, rap_arena *arena);
