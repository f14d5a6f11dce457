/* Goes through a lookup's entries a stretch at a time: one call to the shards, then at most one to
 * the fetchers. */
#pragma once

#include "router/cursor.h"
#include "router/trace.h"

typedef struct {
    rap_locate_interface shards;
    rap_fetch_interface fetchers;
    const rap_context *context;
    rap_binding binding;
    rap_trace *trace; /* Or NULL. */

    uint64_t max_rows;      /* Of one stretch. It shrinks if rows turn out to be large. */
    uint64_t max_list_rows; /* If the rows hold lists, what `max_rows` may grow to. Else 0. */
    bool has_digest;
    uint64_t digest;

    bool has_total;
    uint64_t total_rows;
    uint64_t reads, bytes; /* Since the last page. */
} rap_walk;

/* The most rows that a lookup holds at once. Batches and ranges get more, because their keys share
 * pages and each stretch would decompress those again. */
#define RAP_WALK_ROWS 65536
#define RAP_WALK_BATCH_ROWS 262144

static inline size_t rap_walk_most_rows(const rap_query *query) {
    return query->key_count == 1 ? RAP_WALK_ROWS : RAP_WALK_BATCH_ROWS;
}

/* A lookup's rows are kept to about this much memory, beside those being fetched. */
#define RAP_WALK_BYTES ((size_t)64 << 20)

/* Sets the bounds of a walk whose binding is made. */
void rap_walk_start(rap_walk *walk);

/* Rows of one located item that pass the filter. */
typedef struct {
    const rap_located *located;
    uint32_t part; /* They are parts[part] from `first`, in row order. */
    uint32_t first;
    uint32_t count;
    const uint64_t *numbers; /* In their file. NULL if they are all of the slice's. */
} rap_span;

typedef struct {
    const rap_span *spans; /* One for each located item, in order. */
    size_t span_count;
    const rap_column *parts; /* Of the binding's `fields`. */
    size_t part_count;
    size_t row_count;
    bool is_complete;
    rap_position frontier;
} rap_stretch;

/* The positions and `wanted_rows` are as in rap_locate_request. */
RAP_MUST_USE rap_status rap_walk_next(rap_walk *walk, rap_position first_row,
                                      rap_position first_slice, uint64_t wanted_rows,
                                      rap_arena *arena, rap_stretch *out);

/* Fills in a page's version, total and reads. */
void rap_walk_describe(rap_walk *walk, rap_page *page);

/* The cursor of a lookup that goes on at `next`. */
const char *rap_walk_cursor(rap_walk *walk, rap_position next, rap_arena *arena);
