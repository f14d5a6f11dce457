/* Hive-style `name=value` folders, which stand for text columns. */
#pragma once

#include "lib/rows/column.h"

/* The value that stands for null. */
#define RAP_PARTITION_NULL "__HIVE_DEFAULT_PARTITION__"

/* Whether one part of a path, of `size` bytes, is `name=value`. */
bool rap_partitions_is_folder(const char *part, size_t size);

/* The folders of a file's relative `path` as one row of nullable text columns, or NULL if it has
 * none. Names and values are percent-decoded, `+` is kept, and __HIVE_DEFAULT_PARTITION__ is null.
 * Fails if the path gives one name two values. */
RAP_MUST_USE rap_status rap_partitions_parse(rap_arena *arena, const char *path,
                                             const rap_column **out);
