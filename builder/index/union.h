/* The one schema of a set of files, and a dataset's settings bound to it. */
#pragma once

#include "builder/index/recipe.h"
#include "lib/base/vector.h"
#include "lib/index/file.h"

typedef RAP_VECTOR(const rap_file *) rap_file_list;

/* Sorts `files` by path, which decides how columns are ordered and spelled. A table's schema, if
 * given, stands in for their union; without one there must be a file. Types that cannot meet, and
 * a key that changes family, are errors that name both files. */
RAP_MUST_USE rap_status rap_union_bind(rap_arena *arena, const rap_dataset *dataset,
                                       const rap_field *table_schema, rap_file_list *files,
                                       rap_recipe *out);
