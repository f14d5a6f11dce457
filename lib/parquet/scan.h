/* Reads chosen columns of a file from start to end, a batch at a time, in bounded memory.
 *
 *     rap_parquet_scan *scan = rap_parquet_scan_new(&file, &selection, options);
 *     while (!rap_parquet_scan_is_done(scan)) {
 *         rap_arena_reset(&batch_arena);
 *         RAP_TRY(rap_parquet_scan_next(scan, &batch_arena, &batch));
 *     }
 *     rap_parquet_scan_free(scan);
 *
 * It holds a page and a dictionary of each leaf, and `read_ahead` bytes of the file, or one row
 * group of many interleaved columns. A scan belongs to one thread at a time; several may share a
 * file. */
#pragma once

#include "lib/parquet/assemble.h"

typedef struct rap_parquet_scan rap_parquet_scan;

/* Zero is the default of each. */
typedef struct {
    size_t batch_rows;  /* The most rows in a batch: 8,192. */
    size_t batch_bytes; /* Batches are sized to stay near this, by the rows so far: 8 MB. */
    size_t read_ahead;  /* Shared among the leaves: 32 MB. */
    size_t first_row_group;
    size_t row_group_count; /* All from the first. */
    bool leaves_only;       /* A batch's `rows` has only its length, and a selection its leaves. */
} rap_parquet_scan_options;

/* Lives in the arena that it was read into, even once the scan is freed. Within one row group. */
typedef struct {
    rap_column rows; /* A struct of type selection->root, with at least one row. */
    uint64_t first_row;
    size_t row_group;
    const rap_parquet_leaf_data *leaves; /* Of selection->leaves, with their dictionary ids. */
} rap_parquet_batch;

/* The file and what the selection points to must outlive the scan and its batches. */
rap_parquet_scan *rap_parquet_scan_new(const rap_parquet_file *file,
                                       const rap_parquet_selection *selection,
                                       rap_parquet_scan_options options);
void rap_parquet_scan_free(rap_parquet_scan *scan); /* Accepts NULL. */

bool rap_parquet_scan_is_done(const rap_parquet_scan *scan);

/* After a failure the scan can only be freed. */
RAP_MUST_USE rap_status rap_parquet_scan_next(rap_parquet_scan *scan, rap_arena *arena,
                                              rap_parquet_batch *out);
