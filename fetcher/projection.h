/* Where each wanted column comes from: the key, a file's constants, or the file's own leaves. */
#pragma once

#include "lib/index/fetch.h"
#include "lib/parquet/assemble.h"

/* The wanted columns that the slices' keys do not give. */
const rap_field *rap_projection_body(const rap_fetch_request *request, rap_arena *arena);

/* Adds the key's columns to `body`, whose rows belong to `row_slices`. */
RAP_MUST_USE rap_status rap_projection_add_keys(const rap_fetch_request *request,
                                                const rap_column *body, const uint32_t *row_slices,
                                                rap_arena *arena, rap_column *out);

/* How to make the body from files of one schema. Immutable, so threads may share it. */
typedef struct {
    const rap_file_record *file; /* The first that it was made for. */
    rap_parquet_schema schema;
    rap_parquet_selection selection;
    const rap_field *body;
    const rap_field *stored; /* The columns of the body that are not constants. */
    const size_t *constants; /* For each column of the body, its place in them, or SIZE_MAX. */
} rap_projection;

RAP_MUST_USE rap_status rap_projection_build(const rap_file_record *file, const rap_field *body,
                                             bool binary_as_text, rap_arena *arena,
                                             rap_projection *out);

bool rap_projection_fits(const rap_projection *projection, const rap_file_record *file);

/* Turns the decoded leaves of the selection into rows of the body. */
RAP_MUST_USE rap_status rap_projection_apply(const rap_projection *projection,
                                             const rap_file_record *file,
                                             const rap_parquet_leaf_data *leaves, size_t row_count,
                                             rap_arena *arena, rap_column *out);
