/* The interface of a fetcher: from the locations of rows to the rows. The router calls it, and
 * cli/ chooses its back end, a fetcher in this process or fetchers over gRPC. */
#pragma once

#include "lib/base/context.h"
#include "lib/base/source.h"
#include "lib/index/entry.h"
#include "lib/index/file.h"
#include "lib/index/version.h"
#include "lib/rows/filter.h"

/* Some rows of one key in one file. Slices may share a file, pages and even rows: each page is
 * read and decoded once for all of them. */
typedef struct {
    const rap_file_record *file;
    rap_bytes key;       /* Encoded. */
    rap_row_runs rows;   /* Any of its entry's rows. */
    rap_records records; /* They hold every one of `rows`, if the file has records. */
} rap_slice;

typedef struct {
    const rap_version *version;
    size_t index; /* The one of its `indexes` that the slices' keys are of. */

    /* A projection of the dataset's schema, which holds the filter's columns. */
    const rap_field *fields;
    rap_filter filter;

    /* The columns that the slices' keys are made of, in order. Where it can, the fetcher takes a
     * column's value from the key and does not read it. They need not be among `fields`. */
    const rap_path *key_columns;
    size_t key_column_count;

    const rap_slice *slices;
    size_t slice_count;

    /* If the decoded rows take more memory than this, and are more than one, the fetch fails with
     * RAP_OUT_OF_RANGE, a code that nothing else here gives: ask for fewer. 0 means the default. */
    uint64_t max_bytes;

    bool list_reads;
} rap_fetch_request;

#define RAP_FETCH_DEFAULT_MAX_BYTES ((uint64_t)256 << 20)

typedef struct {
    uint32_t slice; /* One of those in the file. */
    rap_range range;
    int64_t start; /* Nanoseconds from the start of the fetch. */
    int64_t duration;
} rap_fetch_read;

typedef struct {
    /* Of type `fields`: the rows that passed the filter, by slice and then by row number. */
    rap_column rows;
    const uint32_t *row_slices;  /* Each row's place in the request's slices. */
    const uint64_t *row_numbers; /* Each row's number in its file. */

    /* Of the lake. What a cache held does not count. */
    uint64_t read_count;
    uint64_t bytes_read;
    const rap_fetch_read *reads; /* `read_count` of them, if `list_reads` was set. */
} rap_fetch_reply;

/* Threads may call `fetch` at once. The reply lives in `arena`, and may point into the request. A
 * file that changed or vanished is RAP_FAILED_PRECONDITION, with its name and a hint. */
typedef struct {
    rap_status (*fetch)(void *self, const rap_context *context, const rap_fetch_request *request,
                        rap_arena *arena, rap_fetch_reply *out);
    void *self;
} rap_fetch_interface;
