/* Manifest lists and manifests, from their bytes. No I/O. Results share no memory with the bytes.
 */
#pragma once

#include "builder/table/iceberg/metadata.h"
#include "lib/rows/column.h"

typedef struct {
    const char *path;
    int64_t spec_id;
    int64_t sequence;
    int64_t live_count; /* At least this many entries are not deleted. */
    bool holds_deletes;
} rap_iceberg_manifest;

typedef RAP_VECTOR(rap_iceberg_manifest) rap_iceberg_manifest_list;

RAP_MUST_USE rap_status rap_iceberg_manifest_list_parse(rap_bytes file, rap_arena *arena,
                                                        rap_iceberg_manifest_list *out);

typedef enum {
    RAP_ICEBERG_DATA,
    RAP_ICEBERG_POSITION_DELETES,
    RAP_ICEBERG_EQUALITY_DELETES,
    RAP_ICEBERG_DELETION_VECTOR,
} rap_iceberg_content;

/* The field id of file_path in a file of position deletes. */
#define RAP_ICEBERG_PATH_ID 2147483546

/* The least and greatest values of a column in a file, in Iceberg's binary form. */
typedef struct {
    int64_t id;
    rap_bytes lower;
    rap_bytes upper;
    bool may_hold_null;
} rap_iceberg_bounds;

typedef RAP_VECTOR(int64_t) rap_iceberg_ids;

/* A live data file or delete file. */
typedef struct {
    rap_iceberg_content content;
    const char *path;
    uint64_t size;
    int64_t row_count;
    int64_t sequence; /* Its data sequence number. */

    /* Equal for files of one spec and one partition, however their types were widened. */
    rap_bytes partition;
    bool is_unpartitioned;
    const rap_column *constants; /* Of a data file, or NULL. */

    RAP_VECTOR(rap_iceberg_bounds) bounds;
    rap_iceberg_ids equality_ids;
    const char *target; /* The one data file that it deletes from, or NULL. */
    int64_t vector_offset;
    int64_t vector_size;
} rap_iceberg_entry;

typedef RAP_VECTOR(rap_iceberg_entry) rap_iceberg_entry_list;

/* A data file keeps the bounds of the columns in `bounded`, and a delete file those of the columns
 * that it deletes by. */
RAP_MUST_USE rap_status rap_iceberg_manifest_parse(rap_bytes file,
                                                   const rap_iceberg_metadata *metadata,
                                                   const rap_iceberg_manifest *manifest,
                                                   rap_iceberg_ids bounded, rap_arena *arena,
                                                   rap_iceberg_entry_list *out);

/* NULL if the entry has none for that column. */
const rap_iceberg_bounds *rap_iceberg_entry_bounds(const rap_iceberg_entry *entry, int64_t id);
