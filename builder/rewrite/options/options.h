/* What `rap rewrite` is asked to do, and what it reports. Names are as the user typed them. */
#pragma once

#include "builder/source/partitions.h"
#include "lib/base/context.h"
#include "lib/base/key_set.h"
#include "lib/base/names.h"
#include "lib/base/vector.h"
#include "lib/parquet/layout/file_writer.h"

/* Columns that go together: a layout's group, or a blob. */
typedef struct {
    const char *name; /* Of a blob. */
    rap_names columns;
} rap_column_group;

typedef RAP_VECTOR(rap_column_group) rap_column_groups;

/* What to do when the destination already holds files. */
typedef enum {
    RAP_EXISTING_REFUSE,
    RAP_EXISTING_OVERWRITE,
    RAP_EXISTING_APPEND,
    RAP_EXISTING_SYNC
} rap_existing;

typedef enum { RAP_CURVE_ZORDER, RAP_CURVE_HILBERT } rap_curve_kind;
typedef enum { RAP_BLOB_VARIANT, RAP_BLOB_JSON, RAP_BLOB_PROTOBUF } rap_blob_format;

typedef struct {
    const rap_context *context;
    const char *source;
    const char *destination;
    rap_names excludes;
    bool not_a_table;
    rap_partition_types partition_types;
    rap_existing existing;
    const char
        *without_hidden; /* A dataset of `catalog` whose hidden keys are left out, or NULL. */
    const char *catalog;
    const rap_key_set *unused_categories; /* The rewrite sets it if it leaves out hidden keys. */

    /* The options that shape the files, each as --NAME or --NAME=VALUE, for DEST to remember. */
    rap_names arguments;

    /* With --sync. */
    bool rebuilds; /* Writes every row again. */
    bool merges;   /* Only merges small batches. */
    int64_t keep_replaced;
    const char *wait_for; /* The name of the file that ends a job in the source, or "" for none. */

    /* Where rows go. */
    rap_names keys;
    rap_names sort_by;      /* COL, or COL:desc. */
    rap_names partition_by; /* None keeps the source's folders. */
    uint32_t buckets;       /* Or 0. */
    bool cogroup;
    rap_names cluster_by;
    rap_curve_kind curve;

    /* How columns are stored. */
    rap_layout_kind layout;
    uint32_t alignment;
    rap_column_groups groups;
    rap_column_groups blobs;
    rap_blob_format blob_format;
    rap_names shredded;
    rap_names drops;
    rap_names encodings; /* Each is COL=ENCODING, or an encoding for every column that it fits. */
    rap_names roundings; /* Each is COL=PRECISION. */
    bool has_codec;      /* Without it, pages keep their codec, and moved rows get ZSTD. */
    rap_parquet_codec codec;
    int level; /* 0 is the codec's default. */
    bool is_seekable;

    uint64_t memory;
    uint64_t file_size;
    uint64_t row_group_size; /* Before compression. */
    bool resizes;            /* One of those two was asked for, so rows move. */

    /* May be NULL. Any thread calls it. */
    void (*progress)(void *state, const char *stage, uint64_t done, uint64_t total,
                     const char *unit);
    void *progress_state;
} rap_rewrite_options;

/* Whether no option takes a row out of its file. */
static inline bool rap_rewrite_keeps_rows_in_files(const rap_rewrite_options *options) {
    return !options->keys.count && !options->partition_by.count && !options->cluster_by.count &&
           !options->blobs.count && !options->resizes && !options->without_hidden;
}

static inline void rap_rewrite_progress(const rap_rewrite_options *options, const char *stage,
                                        uint64_t done, uint64_t total, const char *unit) {
    if (options->progress) options->progress(options->progress_state, stage, done, total, unit);
}

/* The source or the destination. */
typedef struct {
    uint64_t files;
    uint64_t bytes;

    /* Medians over a sample of keys, for all of a key's rows. 0 with no key. */
    uint64_t files_per_key;
    uint64_t bytes_per_lookup;
    uint64_t rows_per_key;
} rap_lake_stats;

typedef struct {
    const char *column;
    const char *largest_error; /* For people, with its unit. */
} rap_rounding_error;

typedef struct {
    uint64_t rows;
    uint64_t content_hash; /* Of what was checked against the source. */
    rap_lake_stats before, after;
    uint64_t merged_files, merged_bytes; /* Those that --sync merged, and what they became. */
    uint64_t skipped_files;              /* Of the source, whose rows the destination had. */
    RAP_VECTOR(rap_rounding_error) roundings;
} rap_rewrite_report;
