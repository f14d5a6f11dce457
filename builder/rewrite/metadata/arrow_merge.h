/* Gathers what the source's Arrow schemas say beyond Parquet's types, and says it again of a file
 * with other columns: zones, durations, categories, extension types and fields' metadata. */
#pragma once

#include "builder/rewrite/metadata/categories.h"

/* Lives in an arena. */
typedef struct rap_arrow_merge rap_arrow_merge;

rap_arrow_merge *rap_arrow_merge_new(rap_arena *arena);

/* Adds a file, and keeps nothing of its memory. `schema` and `categories` are NULL for a file that
 * has no Arrow schema. */
void rap_arrow_merge_add(rap_arrow_merge *merge, const rap_parquet_shape *stored,
                         const rap_embedded_field *schema, const rap_categories *categories);

/* Whether the files give the top-level column ordered categories. */
bool rap_arrow_merge_is_ordered(const rap_arrow_merge *merge, const char *column);

/* A digest of what the files together say of a top-level column, or 0 if none has it. It leaves out
 * what may differ between the files of one copy, such as unordered categories. */
uint64_t rap_arrow_merge_meaning(const rap_arrow_merge *merge, const char *column);

/* Makes the Arrow schema of `file`, and points each item of `categories` at those of a leaf, if it
 * has any. The items of the top-level list named `grouped`, which may be NULL, are source rows.
 * Fails if the files disagree on what one of its columns means. */
RAP_MUST_USE rap_status rap_arrow_merge_fit(const rap_arrow_merge *merge,
                                            const rap_parquet_schema *file, const char *grouped,
                                            rap_arena *arena, rap_embedded_field *out,
                                            const rap_categories **categories);

/* The Arrow schema that `schema` has when nothing more is known. */
rap_embedded_field rap_embedded_schema_of(const rap_field *schema, rap_arena *arena);
