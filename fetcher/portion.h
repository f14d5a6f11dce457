/* The unit of a fetch's work: some rows of one file, few enough to read and decode at once.
 *
 *     plan -> consult the cache -> prepare reads -> (the caller reads) -> decode -> release
 *
 * Planning is done by one thread. The later steps of different portions may run in parallel. */
#pragma once

#include "fetcher/cache.h"
#include "fetcher/projection.h"
#include "fetcher/ranges.h"
#include "lib/parquet/layout/layout.h"
#include "lib/store/disk_cache.h"

/* What the portions of one file share. */
typedef struct {
    const rap_file_record *record;
    const rap_projection *projection;
    rap_object object;
    bool is_local;
    rap_layout layout;
    uint32_t slice; /* The first that names the file. */
} rap_fetched_file;

/* Either may be NULL. */
typedef struct {
    rap_cache *memory;
    rap_disk_cache *disk;
} rap_caches;

typedef struct {
    const rap_fetched_file *file;
    rap_row_runs rows;
    size_t row_count;
    uint64_t stored_size; /* Of all its pages and records, cached or not. */

    /* For each selected leaf: its pages, or none if it is in a group. */
    rap_parquet_leaf_plan *leaves;

    /* For each of the layout's groups: NULL if it is not wanted, else the bytes of each record. */
    rap_bytes **groups;
    const rap_layout_record *records;
    size_t record_count;

    uint64_t file_hash[2];
    rap_wanted_ranges wanted; /* What no cache held. */
    rap_read_list reads;
    uint64_t read_size;
    int64_t *read_times; /* If the reads are to be listed: when each started and ended. */

    rap_arena held;   /* Bytes that were read and cached items, until it is released. */
    rap_arena values; /* Of `body`. */
    rap_column body;
} rap_portion;

/* Finds the pages and records that hold `rows`. `records` are the file's, ascending. */
RAP_MUST_USE rap_status rap_portion_plan(const rap_fetched_file *file, rap_row_runs rows,
                                         rap_records records, rap_arena *arena, rap_portion *out);

/* Takes what the memory cache has, and lists the reads for the rest. */
void rap_portion_consult(rap_portion *portion, rap_caches caches, rap_arena *arena);

/* Takes what the disk cache has, and gives the reads that remain their memory. */
void rap_portion_prepare_reads(rap_portion *portion, rap_caches caches, rap_arena *arena);

/* Makes `body` once the reads are filled, and offers what was read to the caches. With `spread`,
 * leaves are decoded on several cores. */
RAP_MUST_USE rap_status rap_portion_decode(rap_portion *portion, rap_caches caches, bool spread);
