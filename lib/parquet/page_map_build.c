#include "lib/parquet/decode/cursor.h"
#include "lib/parquet/page_map_writer.h"
#include "lib/parquet/walker.h"

/* A walk reads through a source's merge gap, within these bounds, and with this much in all. */
enum { MIN_WINDOW = 1 << 10, MAX_WINDOW = 4 << 20, MAX_ROUND = 32 << 20 };

/* From a remote source it reads this many gaps at a time, if all chunks then fit in FAR_ROUND. */
enum { GAPS_PER_ROUND = 32, FAR_ROUND = 8 << 20 };

/* No page is smaller, so a footer cannot make the map grow faster than the file. */
enum { MIN_PAGE_SIZE = 8 };

/* One leaf in one row group. */
typedef struct {
    uint32_t leaf;
    const rap_parquet_chunk *chunk;
    uint64_t first_row, end_row;
    uint64_t next_row; /* It is `end_row` once the chunk is mapped. */
    RAP_VECTOR(rap_parquet_planned_page) pages;
} chunk_job;

typedef struct {
    const rap_parquet_file *file;
    rap_arena scratch;
    RAP_VECTOR(chunk_job) jobs;
    uint64_t page_count;
    rap_parquet_codecs *codecs;
    rap_buffer page_bytes;
} map_builder;

static void free_builder(map_builder *self) {
    rap_arena_free(&self->scratch);
    rap_parquet_codecs_free(self->codecs);
    rap_buffer_free(&self->page_bytes);
}

static rap_status add_jobs(map_builder *self, uint32_t leaf) {
    const rap_parquet_file *file = self->file;
    for (size_t i = 0; i < file->footer.row_group_count; i++) {
        uint64_t first = file->first_rows[i], end = file->first_rows[i + 1];
        if (first == end) continue;
        const rap_parquet_chunk *chunk = &file->footer.row_groups[i].chunks[leaf];
        RAP_TRY(rap_parquet_in_column(
            rap_parquet_codec_check_size(chunk->metadata.codec, (rap_bytes){0}, 0), file, leaf));
        *RAP_PUSH(&self->scratch, &self->jobs) =
            (chunk_job){leaf, chunk, first, end, .next_row = first};
    }
    return RAP_OK;
}

static rap_status add_page(map_builder *self, chunk_job *job, rap_parquet_planned_page page) {
    if (++self->page_count > self->file->source->size / MIN_PAGE_SIZE) {
        return rap_fail(RAP_DATA_LOSS,
                        "the footer is corrupt: it has more pages than fit in the file");
    }
    page.codec = job->chunk->metadata.codec;
    page.first_row = job->next_row;
    job->next_row += page.row_count;
    *RAP_PUSH(&self->scratch, &job->pages) = page;
    return RAP_OK;
}

/* ---- From offset indexes ---- */

static int64_t rows_of_page(const chunk_job *job, const rap_parquet_offset_index *index,
                            size_t page) {
    bool is_last = page + 1 == index->page_count;
    uint64_t end =
        is_last ? job->end_row - job->first_row : (uint64_t)index->pages[page + 1].first_row_index;
    return (int64_t)(end - (uint64_t)index->pages[page].first_row_index);
}

/* Whether the pages follow one another with no gap, and share out the row group's rows. */
static bool is_sound(const map_builder *self, const chunk_job *job,
                     const rap_parquet_offset_index *index) {
    if (index->page_count == 0 || index->pages->first_row_index != 0) return false;
    uint64_t start = rap_parquet_chunk_range(job->chunk).offset,
             at = (uint64_t)index->pages->offset;
    if (at < start || at - start > INT32_MAX) return false;
    for (size_t i = 0; i < index->page_count; i++) {
        const rap_parquet_page_location *page = &index->pages[i];
        int64_t rows = rows_of_page(job, index, i);
        if ((uint64_t)page->offset != at || page->compressed_page_size < MIN_PAGE_SIZE ||
            rows < 1 || rows > INT32_MAX) {
            return false;
        }
        at += (uint64_t)page->compressed_page_size;
    }
    return at <= self->file->footer_offset;
}

/* Writers fall back from a dictionary once and for all, so it is the first pages that use it. */
static size_t count_dictionary_users(const rap_parquet_column_metadata *metadata,
                                     size_t page_count) {
    size_t users = 0, all = 0;
    for (size_t i = 0; i < metadata->encoding_stats_count; i++) {
        const rap_parquet_encoding_stats *stats = &metadata->encoding_stats[i];
        if (stats->page_type == RAP_PARQUET_DICTIONARY_PAGE) continue;
        all += (size_t)stats->count;
        if (rap_parquet_encoding_is_dictionary(stats->encoding)) users += (size_t)stats->count;
    }
    return all == page_count ? users : page_count;
}

/* An index that makes no sense is passed over, and its chunk is then walked. */
static rap_status map_by_index(map_builder *self, chunk_job *job, rap_bytes bytes) {
    RAP_ARENA(scratch);
    rap_parquet_offset_index index;
    rap_status status = rap_parquet_offset_index_decode(bytes, &scratch, &index);
    bool is_usable = !status && is_sound(self, job, &index);
    rap_status_free(status);
    if (!is_usable) return RAP_OK;

    uint64_t start = rap_parquet_chunk_range(job->chunk).offset;
    rap_range dictionary = {start, (uint64_t)index.pages->offset - start};
    size_t users =
        dictionary.size ? count_dictionary_users(&job->chunk->metadata, index.page_count) : 0;
    RAP_RESERVE(&self->scratch, &job->pages, index.page_count + 1);
    if (users)
        RAP_TRY(add_page(self, job,
                         (rap_parquet_planned_page){.range = dictionary, .is_dictionary = true}));
    for (size_t i = 0; i < index.page_count; i++) {
        rap_parquet_planned_page page = {
            .range = {(uint64_t)index.pages[i].offset,
                      (uint64_t)index.pages[i].compressed_page_size},
            .uses_dictionary = i < users,
            .row_count = (uint32_t)rows_of_page(job, &index, i),
        };
        RAP_TRY(add_page(self, job, page));
    }
    return RAP_OK;
}

static rap_status map_by_indexes(map_builder *self) {
    RAP_ARENA(scratch);
    size_t count = self->jobs.count;
    rap_range *ranges = RAP_NEW(&scratch, rap_range, count);
    rap_bytes *indexes = RAP_NEW(&scratch, rap_bytes, count);
    for (size_t i = 0; i < count; i++) {
        const rap_parquet_chunk *chunk = self->jobs.items[i].chunk;
        if (chunk->offset_index_offset <= 0 || chunk->offset_index_length <= 0) continue;
        ranges[i] =
            (rap_range){(uint64_t)chunk->offset_index_offset, (uint64_t)chunk->offset_index_length};
    }
    RAP_TRY(rap_parquet_read_ranges(self->file->source, ranges, count, &scratch, indexes));
    for (size_t i = 0; i < count; i++) {
        chunk_job *job = &self->jobs.items[i];
        if (!indexes[i].size) continue;
        RAP_TRY(rap_parquet_in_column(map_by_index(self, job, indexes[i]), self->file, job->leaf));
    }
    return RAP_OK;
}

/* ---- From page headers ---- */

/* A version 2 header has a row count, but writers have got it wrong, and its levels are at hand. */
static rap_status count_rows(map_builder *self, const chunk_job *job,
                             const rap_parquet_walked_page *walked, rap_parquet_page_rows *out) {
    const rap_parquet_leaf *leaf = &self->file->schema.leaves[job->leaf];
    rap_parquet_open_page page = {.header = walked->header,
                                  .levels = rap_parquet_input_of(walked->body)};
    if (leaf->max_repetition && walked->header.type == RAP_PARQUET_DATA_PAGE) {
        RAP_TRY(rap_parquet_page_open(&page, &walked->header, walked->body,
                                      job->chunk->metadata.codec, self->codecs, &self->page_bytes));
    }
    return rap_parquet_page_count_rows(leaf, &page, out);
}

static rap_status map_walked_page(map_builder *self, chunk_job *job,
                                  const rap_parquet_walked_page *walked) {
    const rap_parquet_page_header *header = &walked->header;
    rap_parquet_planned_page page = {.range = walked->range,
                                     .is_dictionary = header->type == RAP_PARQUET_DICTIONARY_PAGE};
    if (page.is_dictionary) {
        if (job->pages.count) return rap_fail(RAP_DATA_LOSS, "a dictionary is not the first page");
        return add_page(self, job, page);
    }
    if (!rap_parquet_page_is_data(header) || !rap_parquet_page_num_values(header)) return RAP_OK;
    rap_parquet_page_rows rows;
    RAP_TRY(count_rows(self, job, walked, &rows));
    if (rows.starts_mid_row) {
        if (job->next_row == job->first_row) return rap_parquet_fail_corrupt("levels");
        job->pages.items[job->pages.count - 1].ends_mid_row = true;
    }
    page.starts_mid_row = rows.starts_mid_row;
    page.row_count = (uint32_t)rows.row_count;
    page.uses_dictionary = job->pages.count && job->pages.items->is_dictionary &&
                           rap_parquet_encoding_is_dictionary(rap_parquet_page_encoding(header));
    return add_page(self, job, page);
}

/* Goes as far as it can with no read. */
static rap_status walk_on(map_builder *self, chunk_job *job, rap_parquet_walker *walker) {
    for (;;) {
        rap_parquet_walked_page walked;
        bool has_page;
        RAP_TRY(rap_parquet_walker_poll(walker, &walked, &has_page));
        if (!has_page) break;
        RAP_TRY(map_walked_page(self, job, &walked));
    }
    if (!rap_parquet_walker_is_done(walker) || job->next_row == job->end_row) return RAP_OK;
    return rap_fail(RAP_DATA_LOSS, "the pages do not have the rows that the footer says");
}

/* Gives a walker the next chunk that is not mapped, if there is one. */
static chunk_job *start_next(map_builder *self, size_t *next, rap_parquet_walker *walker,
                             size_t window) {
    while (*next < self->jobs.count) {
        chunk_job *job = &self->jobs.items[(*next)++];
        if (job->pages.count) continue;
        bool is_repeated = self->file->schema.leaves[job->leaf].max_repetition;
        rap_parquet_walker_start(walker, self->file, job->chunk,
                                 is_repeated ? RAP_PARQUET_WALK_LEVELS : RAP_PARQUET_WALK_HEADERS,
                                 window);
        return job;
    }
    return NULL;
}

static rap_status walk_in_step(map_builder *self, rap_parquet_walker *walkers, size_t count,
                               size_t window) {
    chunk_job **jobs = RAP_NEW(&self->scratch, chunk_job *, count);
    for (size_t next = 0;;) {
        bool is_walking = false;
        for (size_t i = 0; i < count; i++) {
            if (jobs[i])
                RAP_TRY(rap_parquet_in_column(walk_on(self, jobs[i], &walkers[i]), self->file,
                                              jobs[i]->leaf));
            if (rap_parquet_walker_is_done(&walkers[i]))
                jobs[i] = start_next(self, &next, &walkers[i], window);
            is_walking |= jobs[i] != NULL;
        }
        if (!is_walking) return RAP_OK;
        RAP_TRY(rap_parquet_walkers_fill(walkers, count));
    }
}

/* A merge gap is the price of one more read in a round, but each step of a walk takes a round. */
static size_t window_of(const map_builder *self) {
    const rap_source *source = self->file->source;
    uint64_t window = source->merge_gap;
    if (!rap_parquet_source_is_near(source) && self->jobs.count)
        window = RAP_MAX(window, RAP_MIN(window * GAPS_PER_ROUND, FAR_ROUND / self->jobs.count));
    return RAP_MIN(RAP_MAX(window, MIN_WINDOW), MAX_WINDOW);
}

static rap_status map_by_headers(map_builder *self) {
    size_t window = window_of(self);
    /* A repeated leaf holds a whole page, so each walker is allowed the largest usual one. */
    size_t largest = 1;
    for (size_t i = 0; i < self->jobs.count; i++) {
        const chunk_job *job = &self->jobs.items[i];
        size_t most = self->file->schema.leaves[job->leaf].max_repetition ? MAX_WINDOW : window;
        largest = RAP_MAX(largest, RAP_MIN(rap_parquet_chunk_range(job->chunk).size, most));
    }
    size_t count = RAP_MIN(self->jobs.count, MAX_ROUND / largest);
    rap_parquet_walker *walkers = RAP_NEW(&self->scratch, rap_parquet_walker, count);
    rap_status status = walk_in_step(self, walkers, count, window);
    for (size_t i = 0; i < count; i++) rap_parquet_walker_free(&walkers[i]);
    return status;
}

rap_status rap_parquet_page_map_build(const rap_parquet_file *file, const uint32_t *leaves,
                                      size_t leaf_count, rap_arena *arena, rap_bytes *map) {
    RAP_CLEANUP(free_builder) map_builder self = {.file = file, .codecs = rap_parquet_codecs_new()};
    if (!leaves) leaf_count = file->schema.leaf_count;
    for (size_t i = 0; i < leaf_count; i++)
        RAP_TRY(add_jobs(&self, leaves ? leaves[i] : (uint32_t)i));
    RAP_TRY(map_by_indexes(&self));
    RAP_TRY(map_by_headers(&self));

    RAP_CLEANUP(rap_parquet_page_map_writer_free) rap_parquet_page_map_writer writer = {0};
    for (size_t i = 0; i < self.jobs.count; i++) {
        const chunk_job *job = &self.jobs.items[i];
        for (size_t j = 0; j < job->pages.count; j++)
            rap_parquet_page_map_put(&writer, job->leaf, &job->pages.items[j]);
    }
    *map = rap_parquet_page_map_finish(&writer, arena);
    return RAP_OK;
}
