/* The categories of a pandas or Arrow categorical. Parquet keeps them, and their order, nowhere but
 * in the column's dictionary pages. So a copy starts each dictionary with them. */
#pragma once

#include "builder/rewrite/metadata/arrow_schema.h"
#include "lib/base/key_set.h"
#include "lib/parquet/footer.h"
#include "lib/parquet/write/chunk.h"

/* Starts as {.is_ordered = ...}. Lives in an arena. */
typedef struct {
    RAP_VECTOR(rap_bytes) values;
    bool is_ordered;
    /* Ordered: two dictionaries contradict each other. Unordered: two differ, or one is large. */
    bool is_disputed;
} rap_categories;

/* Returns one for each leaf of `file`, whose Arrow schema is `schema`. Those of other columns are
 * empty. */
RAP_MUST_USE rap_status rap_categories_read(const rap_parquet_file *file,
                                            const rap_embedded_field *schema, rap_arena *arena,
                                            rap_categories **out);

/* The plain size above which a dictionary is too large to be taken for such categories. */
size_t rap_categories_most_size(const rap_categories *categories);

/* Adds the values of `other`, which it copies, each after the one that comes before it there. */
void rap_categories_merge(rap_categories *categories, const rap_categories *other,
                          rap_arena *arena);

/* Names a value of a top-level column, however a file spells the column or nests its leaves. */
rap_bytes rap_category_key(const char *leaf_name, rap_bytes value, rap_buffer *buffer);

/* `unwanted` holds such keys, or is NULL. */
rap_categories rap_categories_without(const rap_categories *categories, const char *leaf_name,
                                      const rap_key_set *unwanted, rap_arena *arena);

RAP_MUST_USE rap_status rap_categories_fail_order(const char *column, const char *reason,
                                                  const char *hint);

/* Makes `options` write the categories of `column`. An order that cannot be kept is an error.
 * `is_prepared` is whether the column is in a layout, whose dictionaries are limited. */
RAP_MUST_USE rap_status rap_categories_keep(const rap_categories *categories, const char *column,
                                            bool is_prepared, rap_chunk_options *options);

/* Returns the child of `parent`, which may be NULL, that describes a child of `stored`, or NULL. */
const rap_embedded_field *rap_embedded_child(const rap_embedded_field *parent,
                                             const rap_field *stored, size_t child);
