#include "lib/parquet/walker.h"

/* A header is tried in this many bytes first, and in more until the limit if it does not decode. */
enum { USUAL_HEADER_SIZE = 256, MAX_HEADER_SIZE = 16 << 20 };

/* Old versions of parquet-mr left the dictionary's header out of a chunk's size. */
enum { CHUNK_SLACK = 100 };

rap_range rap_parquet_walker_reach(const rap_parquet_file *file, const rap_parquet_chunk *chunk) {
    if (chunk->metadata.num_values == 0) return (rap_range){0};
    rap_range range = rap_parquet_chunk_range(chunk);
    range.size = RAP_MIN(range.size + CHUNK_SLACK, file->footer_offset - range.offset);
    return range;
}

void rap_parquet_walker_start(rap_parquet_walker *walker, const rap_parquet_file *file,
                              const rap_parquet_chunk *chunk, rap_parquet_walk_mode mode,
                              size_t window_size) {
    rap_range range = rap_parquet_walker_reach(file, chunk);
    *walker = (rap_parquet_walker){
        .source = file->source,
        .mode = mode,
        .at = range.offset,
        .end = range.offset + range.size,
        .values_left = chunk->metadata.num_values,
        .window_size = window_size,
        .wanted = 1,
        .window_at = range.offset,
        .window = {walker->window.data, 0, walker->window.capacity},
    };
}

void rap_parquet_walker_free(rap_parquet_walker *walker) {
    rap_buffer_free(&walker->window);
}

/* What the window holds from the next page on. */
static rap_bytes held(const rap_parquet_walker *walker) {
    size_t left = walker->end - walker->at;
    if (walker->lent.size) return rap_bytes_slice(walker->lent, walker->lent.size - left, left);
    uint64_t passed = RAP_MIN(walker->at - walker->window_at, walker->window.size);
    return rap_bytes_slice(rap_buffer_bytes(&walker->window), passed, walker->window.size - passed);
}

static size_t body_wanted(const rap_parquet_walker *walker, const rap_parquet_page_header *header) {
    if (walker->mode == RAP_PARQUET_WALK_HEADERS) return 0;
    if (walker->mode == RAP_PARQUET_WALK_BODIES || header->type == RAP_PARQUET_DATA_PAGE) {
        return (size_t)header->compressed_page_size;
    }
    if (header->type != RAP_PARQUET_DATA_PAGE_V2) return 0;
    return (size_t)header->data_v2.repetition_levels_byte_length +
           (size_t)header->data_v2.definition_levels_byte_length;
}

static rap_status want_more_header(rap_parquet_walker *walker, size_t held_size) {
    uint64_t left = walker->end - walker->at;
    if (held_size >= left) return rap_fail(RAP_DATA_LOSS, "a page header is corrupt or missing");
    if (held_size >= MAX_HEADER_SIZE)
        return rap_fail(RAP_DATA_LOSS, "a page header is corrupt, or past the limit of %d MB",
                        (int)(MAX_HEADER_SIZE >> 20));
    walker->wanted = RAP_MIN(RAP_MAX(held_size * 8, USUAL_HEADER_SIZE), left);
    return RAP_OK;
}

static rap_status pass_page(rap_parquet_walker *walker, const rap_parquet_walked_page *page) {
    const rap_parquet_page_header *header = &page->header;
    if (page->body.size == (size_t)header->compressed_page_size) {
        RAP_TRY(rap_parquet_page_check_crc(header, page->body));
    }
    int64_t values = rap_parquet_page_is_data(header) ? rap_parquet_page_num_values(header) : 0;
    if (values > walker->values_left) {
        return rap_fail(RAP_DATA_LOSS, "the pages have more values than the footer says");
    }
    walker->values_left -= values;
    walker->at += page->range.size;
    walker->last_page_size = page->range.size;
    return RAP_OK;
}

rap_status rap_parquet_walker_poll(rap_parquet_walker *walker, rap_parquet_walked_page *out,
                                   bool *has_page) {
    *has_page = false;
    if (rap_parquet_walker_is_done(walker)) return RAP_OK;
    rap_bytes bytes = held(walker);
    size_t header_size = rap_parquet_page_header_decode(bytes, &out->header);
    if (!header_size) return want_more_header(walker, bytes.size);
    RAP_TRY(rap_parquet_page_header_check(&out->header));
    out->range = (rap_range){walker->at, header_size + (size_t)out->header.compressed_page_size};
    if (out->range.size > walker->end - walker->at) {
        return rap_fail(RAP_DATA_LOSS, "a page is corrupt: it runs past the end of its column");
    }
    walker->wanted = header_size + body_wanted(walker, &out->header);
    if (walker->wanted > bytes.size) return RAP_OK;
    out->body = rap_bytes_slice(bytes, header_size, walker->wanted - header_size);
    walker->wanted = 0;
    *has_page = true;
    return pass_page(walker, out);
}

/* To a walk of headers, a whole window is worth reading only if it will hold several. */
static size_t next_window_size(const rap_parquet_walker *walker) {
    bool is_dense = walker->last_page_size && walker->last_page_size <= walker->window_size / 4;
    if (walker->mode != RAP_PARQUET_WALK_HEADERS || is_dense) return walker->window_size;
    return RAP_MIN(walker->window_size, walker->source->merge_gap);
}

/* Moves the window to the next page, and gives the read that completes it. */
static rap_source_read slide(rap_parquet_walker *walker) {
    rap_bytes kept = held(walker);
    if (kept.size) memmove(walker->window.data, kept.data, kept.size);
    walker->window.size = kept.size;
    walker->window_at = walker->at;
    size_t size = RAP_MAX(walker->wanted + USUAL_HEADER_SIZE, next_window_size(walker));
    size = RAP_MIN(size, walker->end - walker->at) - kept.size;
    return (rap_source_read){walker->at + kept.size, size,
                             rap_buffer_extend(&walker->window, size)};
}

rap_status rap_parquet_walkers_fill(rap_parquet_walker *walkers, size_t count) {
    RAP_ARENA(scratch);
    RAP_VECTOR(rap_source_read) reads = {0};
    for (size_t i = 0; i < count; i++) {
        rap_parquet_walker *walker = &walkers[i];
        if (rap_parquet_walker_is_done(walker) || walker->wanted <= held(walker).size) continue;
        *RAP_PUSH(&scratch, &reads) = slide(walker);
    }
    return reads.count ? rap_source_read_all(walkers->source, reads.items, reads.count) : RAP_OK;
}

rap_status rap_parquet_walker_next(rap_parquet_walker *walker, rap_parquet_walked_page *out) {
    for (bool has_page = false; !rap_parquet_walker_is_done(walker);) {
        RAP_TRY(rap_parquet_walker_poll(walker, out, &has_page));
        if (has_page) return RAP_OK;
        RAP_TRY(rap_parquet_walkers_fill(walker, 1));
    }
    return rap_fail(RAP_DATA_LOSS, "the pages have fewer rows than the footer says");
}

static int by_offset(const void *a, const void *b) {
    return RAP_COMPARE((*(const rap_range *const *)a)->offset,
                       (*(const rap_range *const *)b)->offset);
}

rap_status rap_parquet_read_ranges(const rap_source *source, const rap_range *ranges, size_t count,
                                   rap_arena *arena, rap_bytes *out) {
    RAP_ARENA(scratch);
    RAP_VECTOR(const rap_range *) sorted = {0};
    for (size_t i = 0; i < count; i++) {
        out[i] = (rap_bytes){0};
        if (ranges[i].size == 0) continue;
        if (ranges[i].offset > source->size || ranges[i].size > source->size - ranges[i].offset) {
            return rap_fail(RAP_DATA_LOSS, "%s: the footer is corrupt: it points outside the file",
                            source->name);
        }
        *RAP_PUSH(&scratch, &sorted) = &ranges[i];
    }
    rap_sort(sorted.items, sorted.count, sizeof *sorted.items, by_offset);
    RAP_VECTOR(rap_source_read) reads = {0};
    for (size_t first = 0, next; first < sorted.count; first = next) {
        uint64_t start = sorted.items[first]->offset, end = start;
        for (next = first; next < sorted.count; next++) {
            const rap_range *range = sorted.items[next];
            if (range->offset > end && range->offset - end > source->merge_gap) break;
            end = RAP_MAX(end, range->offset + range->size);
        }
        uint8_t *into = rap_arena_allocate(arena, end - start);
        *RAP_PUSH(&scratch, &reads) = (rap_source_read){start, end - start, into};
        for (size_t i = first; i < next; i++) {
            const rap_range *range = sorted.items[i];
            out[range - ranges] = rap_bytes_of(into + (range->offset - start), range->size);
        }
    }
    return reads.count ? rap_source_read_all(source, reads.items, reads.count) : RAP_OK;
}

rap_status rap_parquet_in_column(rap_status status, const rap_parquet_file *file, size_t leaf) {
    if (!status) return RAP_OK;
    const char *name = file->source->name, *message = rap_status_message(status);
    size_t size = strlen(name);
    if (strncmp(message, name, size) == 0 && message[size] == ':') return status;
    return rap_status_prefix(status, "%s: column `%s`", name, file->schema.leaves[leaf].name);
}
