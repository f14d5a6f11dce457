/* Reads every live row of a source in its one schema, on several threads.
 *
 * Opening an input reads the footers. It keeps only what the files have in common, so that its
 * size does not depend on theirs. Immutable, so threads may share it. */
#pragma once

#include "builder/rewrite/metadata/merge.h"
#include "builder/source/open.h"

/* Row groups of one file that one thread reads. */
typedef struct {
    size_t file;
    size_t first_row_group;
    size_t row_group_count;
} rap_input_split;

/* A geometry's or a geography's annotation, which holds its coordinate system. */
typedef struct {
    const char *leaf;
    rap_bytes logical_type;
} rap_spatial_type;

typedef RAP_VECTOR(rap_spatial_type) rap_spatial_types;

/* Lives in an arena. */
typedef struct {
    const rap_context *context;
    const rap_listing *listing;
    const rap_field
        *schema; /* A table's own, or else the union of the files' with their folders'. */
    const rap_field *stored; /* The same without the columns that only folders have. */

    const uint64_t *first_rows; /* Of each file, then the total. Deleted rows are counted. */
    uint64_t bytes;
    size_t witness_count;
    uint32_t permissions; /* Those that every file gives, or 0 if they are not local. */
    RAP_VECTOR(rap_input_split) splits;

    const rap_range_index *indexes; /* For each file: its pandas index, if that is now a column. */
    rap_partition_types folder_types; /* Of the folders' columns that are not text. */
    rap_spatial_types spatial_types;

    /* Set if the rows come from a stream, which the listing shows as one file. See input_stream.h.
     */
    struct rap_input_stream *stream;

    /* Its owner may set these for files that are to join the source's own table: the schema as
     * its files declare it, and pairs for their footers. */
    const rap_field *table_form;
    rap_key_value_list table_pairs;

    /* Its owner may set these, to leave out the rows that a file has for a folder of the copy. */
    bool (*wants_rows)(const void *state, size_t file, const char *folder);
    const void *wants_state;
    const rap_names *table_folders; /* It may set this too, in place of a table's partitions. */
} rap_rewrite_input;

/* Each may be left out. */
typedef struct {
    rap_names drops;
    /* Gathers the files' metadata, unless they are a table's. The schema is then fit for a copy. */
    rap_metadata_merge *metadata;
    const rap_field *preferred; /* See rap_schema_history. */

    /* For each file, whether it only adds to the schema and the metadata, and gives no rows. */
    const bool *is_witness;

    /* Needs `metadata`. Before the schema is made, it is told each file's form: a digest of its
     * columns and their meaning, which is never 0. It is not called for a table. */
    rap_status (*note_forms)(void *state, const uint64_t *forms);
    void *state;
} rap_input_options;

/* `listing` has a file, or a schema. Types that cannot meet are an error that names two files,
 * unless their column is dropped. */
RAP_MUST_USE rap_status rap_rewrite_input_open(const rap_context *context,
                                               const rap_listing *listing,
                                               rap_input_options options, rap_arena *arena,
                                               rap_rewrite_input *out);

/* Has no data if the leaf, named as in a rap_parquet_leaf, is not spatial. */
rap_bytes rap_rewrite_input_spatial_type(const rap_rewrite_input *input, const char *leaf);

/* A batch goes through several steps, and should stay in the processor's cache for all of them. */
#define RAP_INPUT_BATCH_ROWS 2048
#define RAP_INPUT_BATCH_BYTES ((size_t)4 << 20)

/* Valid during a visit. */
typedef struct {
    rap_column rows; /* At least one. */
    size_t file;
    uint64_t first_row; /* In the file. Rows that are deleted after it are left out with no gap. */
    size_t worker;
    rap_arena *arena; /* For the visitor too. */
} rap_input_batch;

typedef struct {
    const rap_field *wanted; /* A projection of the input's schema. */
    size_t workers;
    size_t memory; /* For the batches and pages of all workers. */
    rap_status (*visit)(void *state, const rap_input_batch *batch);
    void *state;
} rap_input_scan;

RAP_MUST_USE rap_status rap_rewrite_input_read(const rap_rewrite_input *input,
                                               const rap_input_scan *reading);
