/* The key-value metadata of files whose rows come from several others.
 *
 * The schemas of Arrow, pandas, Spark and GeoParquet are merged column by column, and written anew
 * for the new columns. Any other engine's is kept only while the columns are the same. Any other
 * pair is kept if every file has it. */
#pragma once

#include "builder/rewrite/metadata/categories.h"
#include "builder/rewrite/metadata/pandas.h"

/* What one file brings. It lives in an arena with the file. */
typedef struct {
    const rap_parquet_file *file;
    rap_key_value_list pairs; /* With those that only its Arrow schema has. */
    rap_embedded_field *arrow;
    rap_categories *categories;
    json_object *pandas;
    rap_range_index index;
} rap_file_metadata;

/* Threads may read files at once. */
RAP_MUST_USE rap_status rap_file_metadata_read(const rap_parquet_file *file, rap_arena *arena,
                                               rap_file_metadata *out);

/* A digest of what the file says its columns mean. A file adds no meaning to a merge that has one
 * with the same columns and the same digest. */
uint64_t rap_file_metadata_digest(const rap_file_metadata *file);

/* Lives in an arena. */
typedef struct rap_metadata_merge rap_metadata_merge;

rap_metadata_merge *rap_metadata_merge_new(rap_arena *arena);

/* Keeps nothing of the file's arena. */
void rap_metadata_merge_add(rap_metadata_merge *merge, const rap_file_metadata *file);

/* See rap_arrow_merge_meaning. What the other schemas say is either kept or refused. */
uint64_t rap_metadata_merge_meaning(const rap_metadata_merge *merge, const char *column);

/* Fails if a folder's name cannot say all that the files say of the top-level `column`. */
RAP_MUST_USE rap_status rap_metadata_merge_check_folder(const rap_metadata_merge *merge,
                                                        const char *column);

/* The files that are written. */
typedef struct {
    const rap_field *read; /* The source's columns that they hold in any form. */
    const rap_parquet_schema *schema;
    const char *grouped; /* The top-level list whose items are source rows, or NULL. */
} rap_metadata_target;

/* Call it once. It fails if the rows would change their meaning. `categories` has an item for each
 * leaf, which it points at the categories that the leaf must keep, if there are any. */
RAP_MUST_USE rap_status rap_metadata_merge_finish(rap_metadata_merge *merge,
                                                  const rap_metadata_target *target,
                                                  rap_key_value_list *out,
                                                  const rap_categories **categories);
