/* Steps through a chunk's pages, reading the file a window at a time.
 *
 * Alone, call rap_parquet_walker_next. To walk many chunks in few rounds of reads, alternate
 * rap_parquet_walkers_fill with rap_parquet_walker_poll. Errors do not name the column. */
#pragma once

#include "lib/parquet/footer.h"

typedef enum {
    RAP_PARQUET_WALK_HEADERS, /* Gives no bodies. */
    RAP_PARQUET_WALK_LEVELS,  /* Of data pages: version 1 bodies, and version 2 levels. */
    RAP_PARQUET_WALK_BODIES,  /* Whole pages, with their CRCs verified. */
} rap_parquet_walk_mode;

/* Starts as {0}, serves any number of chunks, and is then freed. The fields are private. */
typedef struct {
    const rap_source *source;
    rap_parquet_walk_mode mode;
    uint64_t at, end;
    int64_t values_left;
    size_t window_size;
    uint64_t last_page_size; /* 0 before the first. */
    size_t wanted;           /* Bytes from `at` that must be held before the walk can go on. */
    uint64_t window_at;
    rap_buffer window;
    rap_bytes lent;
} rap_parquet_walker;

/* Its bytes are valid until the walker next reads. */
typedef struct {
    rap_parquet_page_header header; /* Checked. */
    rap_range range;
    rap_bytes body;
} rap_parquet_walked_page;

/* The header and the body of a page from a walk of bodies. */
static inline rap_bytes rap_parquet_walked_bytes(const rap_parquet_walked_page *page) {
    return rap_bytes_of(page->body.data + page->body.size - page->range.size, page->range.size);
}

/* All that a walk of the chunk can read. */
rap_range rap_parquet_walker_reach(const rap_parquet_file *file, const rap_parquet_chunk *chunk);

void rap_parquet_walker_start(rap_parquet_walker *walker, const rap_parquet_file *file,
                              const rap_parquet_chunk *chunk, rap_parquet_walk_mode mode,
                              size_t window_size);

/* Gives a walk that has just started all the bytes of its reach, so that it reads nothing. */
static inline void rap_parquet_walker_lend(rap_parquet_walker *walker, rap_bytes reach) {
    walker->lent = reach;
}

void rap_parquet_walker_free(rap_parquet_walker *walker);

/* Whether the pages so far hold all of the chunk's values. */
static inline bool rap_parquet_walker_is_done(const rap_parquet_walker *walker) {
    return walker->values_left == 0;
}

RAP_MUST_USE rap_status rap_parquet_walker_next(rap_parquet_walker *walker,
                                                rap_parquet_walked_page *out);

/* Gives the next page if there is one and it takes no read. */
RAP_MUST_USE rap_status rap_parquet_walker_poll(rap_parquet_walker *walker,
                                                rap_parquet_walked_page *out, bool *has_page);

/* One round of reads, for those walkers of one file that are waiting for one. */
RAP_MUST_USE rap_status rap_parquet_walkers_fill(rap_parquet_walker *walkers, size_t count);

/* Whether a read is so cheap that many small ones do as well as one that is large. */
static inline bool rap_parquet_source_is_near(const rap_source *source) {
    return source->merge_gap <= 8 << 10;
}

/* Reads ranges of a file in one round, joining those that are near. `out` has `count` items. */
RAP_MUST_USE rap_status rap_parquet_read_ranges(const rap_source *source, const rap_range *ranges,
                                                size_t count, rap_arena *arena, rap_bytes *out);

/* Puts the file and the column before an error's message, unless it already starts with the file.
 */
RAP_MUST_USE rap_status rap_parquet_in_column(rap_status status, const rap_parquet_file *file,
                                              size_t leaf);
