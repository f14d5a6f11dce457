/* Where a Delta file's deletion vector is: in the log itself, or in a file. */
#pragma once

#include "builder/source/listing.h"
#include "lib/base/document.h"

typedef struct {
    const char *id;  /* Tells it from the file's other vectors. */
    const char *url; /* NULL if it is inline. */
    rap_bytes inline_bytes;
    int64_t offset;
    int64_t size;
    int64_t row_count;
} rap_delta_vector;

/* Takes an action's deletionVector, and gives NULL for NULL. No I/O. */
RAP_MUST_USE rap_status rap_delta_vector_parse(json_object *descriptor, const char *root,
                                               rap_arena *arena, const rap_delta_vector **out);

/* A listing's `deleted_rows`, for files whose `deletes` is a rap_delta_vector. */
RAP_MUST_USE rap_status rap_delta_vector_read(const rap_listing *listing,
                                              const rap_context *context,
                                              const rap_listed_file *file, rap_arena *arena,
                                              rap_row_runs *out);

/* The URL of a path in an action, which is percent-encoded. */
RAP_MUST_USE rap_status rap_delta_resolve(rap_arena *arena, const char *root, const char *path,
                                          const char **url);
