/* How the columns that `name=value` folders give compare in one version.
 *
 * An index stores their values as text, and nothing of their order. That is worked out from the
 * version's files when it is opened, so a word that arrives among numbers changes no entry.
 *
 * The keys of a range go by their *range form*, which is the encoded key except that each part
 * whose bytes are out of order is replaced by its place among the column's values. A range's bounds
 * and its positions are in that form. */
#pragma once

#include "lib/index/snapshot.h"
#include "lib/rows/path.h"

#include "rap/v1/cluster.pb-c.h"

typedef struct rap_folder_column {
    size_t position; /* In the schema. */
    rap_collation collation;
    int32_t scale;

    /* Only of a column in some index's key, whose collation is by value. */
    const rap_bytes *values; /* In that order. */
    size_t value_count;
    bool is_reordered; /* Whether that differs from the order of their bytes. */
} rap_folder_column;

/* Whether --partition-type names the column. */
bool rap_folder_column_has_given_type(const rap_dataset *dataset, const char *column,
                                      rap_arena *scratch);

/* Gives the snapshot's version with its `folder_columns`, and their collations in its schema. */
RAP_MUST_USE rap_status rap_folder_columns_find(const rap_snapshot *snapshot, rap_arena *arena,
                                                const rap_version **out);

/* The same version, as a shard sends it and as a router reads it. */
void rap_folder_columns_write(const rap_version *version, rap_arena *arena,
                              Rap__V1__GetVersionResponse *out);
RAP_MUST_USE rap_status rap_folder_columns_read(const Rap__V1__GetVersionResponse *message,
                                                rap_arena *arena, const rap_version **out);

/* Returns the column of a key's part if its `values` are known, or else NULL. */
const rap_folder_column *rap_folder_column_of_key(const rap_version *version, const rap_path *part);

/* Returns the place of the value that equals `text`, with `*excess` 0. If there is none, returns
 * that of a neighbour, with `*excess` as rap_value_parse sets it. */
size_t rap_folder_column_locate(const rap_folder_column *column, rap_bytes text, int *excess);

/* Appends one of the column's values to an encoded key, or to the range form of one. */
void rap_folder_column_put(rap_buffer *out, const rap_folder_column *column, size_t place,
                           bool as_range_form);

/* Appends the range form of a key of `parts`, which are resolved in the version's schema. */
RAP_MUST_USE rap_status rap_key_put_range_form(rap_buffer *out, const rap_version *version,
                                               const rap_path *parts, size_t part_count,
                                               rap_bytes key);
