#include "builder/rewrite/move/sample.h"

#include "builder/rewrite/move/digest.h"
#include "lib/base/pool.h"
#include "lib/index/part.h"
#include "lib/parquet/layout/directory.h"
#include "lib/parquet/seek.h"

#include <pthread.h>

#define SAMPLE_KEYS 63

/* A key with more runs than this is in most pages anyway, so it gets one run for each batch. */
#define EXACT_RUNS 4096

typedef struct {
    size_t file;
    size_t key;
    rap_row_run rows;
} key_run;

typedef RAP_VECTOR(key_run) key_run_list;

typedef struct {
    uint64_t hash;
    key_run_list runs;
    _Atomic uint64_t files, bytes, sought_bytes, rows;
} sampled_key;

struct rap_key_sample {
    const rap_path *paths;
    size_t path_count;
    _Atomic uint64_t highest; /* No key with a higher hash can enter. */
    pthread_mutex_t mutex;
    sampled_key keys[SAMPLE_KEYS];
    size_t count;
};

static void free_sample(void *object) {
    rap_key_sample *self = object;
    for (size_t i = 0; i < self->count; i++) free(self->keys[i].runs.items);
    pthread_mutex_destroy(&self->mutex);
}

rap_key_sample *rap_key_sample_new(const rap_path *keys, size_t key_count, rap_arena *arena) {
    rap_key_sample *self = RAP_NEW(arena, rap_key_sample, 1);
    self->paths = keys;
    self->path_count = key_count;
    self->highest = UINT64_MAX;
    pthread_mutex_init(&self->mutex, NULL);
    rap_arena_defer(arena, free_sample, self);
    return self;
}

/* ---- Finding the keys ---- */

/* A new key takes the place of the one with the highest hash. */
static sampled_key *key_of(rap_key_sample *self, uint64_t hash) {
    sampled_key *key = NULL;
    for (size_t i = 0; i < self->count; i++) {
        if (self->keys[i].hash == hash) return &self->keys[i];
        if (self->keys[i].hash == self->highest) key = &self->keys[i];
    }
    if (self->count < SAMPLE_KEYS || !key) key = &self->keys[self->count++];
    key->hash = hash;
    key->runs.count = 0;
    for (size_t i = 0; i < self->count; i++) hash = RAP_MAX(hash, self->keys[i].hash);
    if (self->count == SAMPLE_KEYS) self->highest = hash;
    return key;
}

static void add_row(sampled_key *key, const rap_input_batch *batch, uint64_t row) {
    key_run *last = key->runs.count ? &key->runs.items[key->runs.count - 1] : NULL;
    if (last && last->file == batch->file && last->rows.first < row) {
        uint64_t end = last->rows.first + last->rows.count;
        if (end == row || (key->runs.count > EXACT_RUNS && end > batch->first_row)) {
            last->rows.count = RAP_MAX(end, row + 1) - last->rows.first;
            return;
        }
    }
    *RAP_PUSH(NULL, &key->runs) = (key_run){.file = batch->file, .rows = {row, 1}};
}

static bool has_null(const rap_column *key, size_t row) {
    for (size_t i = 0; i < key->field->child_count; i++)
        if (rap_column_is_null(&key->children[i], row)) return true;
    return false;
}

rap_status rap_key_sample_add(rap_key_sample *sample, const rap_input_batch *batch) {
    if (sample->path_count == 0) return RAP_OK;
    rap_field type = {.kind = RAP_KIND_STRUCT, .child_count = sample->path_count};
    rap_column key = {.field = &type,
                      .length = batch->rows.length,
                      .children = RAP_NEW(batch->arena, rap_column, sample->path_count)};
    for (size_t i = 0; i < sample->path_count; i++)
        key.children[i] = *rap_path_column(&sample->paths[i], &batch->rows);
    uint64_t *hashes;
    RAP_TRY(rap_digest_rows(&key, false, batch->arena, &hashes));

    bool is_locked = false;
    for (size_t row = 0; row < key.length; row++) {
        if (hashes[row] > sample->highest || has_null(&key, row)) continue;
        if (!is_locked) pthread_mutex_lock(&sample->mutex);
        is_locked = true;
        if (hashes[row] <= sample->highest)
            add_row(key_of(sample, hashes[row]), batch, batch->first_row + row);
    }
    if (is_locked) pthread_mutex_unlock(&sample->mutex);
    return RAP_OK;
}

rap_key_hashes rap_key_sample_hashes(const rap_key_sample *sample, rap_arena *arena) {
    rap_key_hashes hashes = {0};
    for (size_t i = 0; i < sample->count; i++) *RAP_PUSH(arena, &hashes) = sample->keys[i].hash;
    return hashes;
}

/* ---- Measuring them ---- */

typedef struct {
    rap_key_sample *sample;
    const rap_rewrite_input *input;
    key_run_list runs;         /* By file, then key. */
    RAP_VECTOR(size_t) starts; /* Of each file's runs, then their count. */
    bool tries_seek_points;
    _Atomic uint64_t tried_bytes, seek_point_bytes; /* Of the pages that were tried. */
} measuring;

typedef struct {
    const rap_parquet_file *parquet;
    rap_layout_found found;
    rap_layout layout;
    bool *is_group_read;
    RAP_VECTOR(uint32_t) paged_leaves;
    rap_bytes page_map;
} mapped_file;

static bool is_key(const rap_key_sample *sample, const rap_parquet_schema *schema, size_t leaf) {
    const rap_field *field = schema->leaves[leaf].field;
    for (size_t i = 0; i < sample->path_count; i++)
        if (rap_path_field(&sample->paths[i], schema->root) == field)
            return field->kind != RAP_KIND_FLOAT;
    return false;
}

static rap_status map_file(const rap_key_sample *sample, const rap_parquet_file *file,
                           rap_arena *arena, mapped_file *out) {
    out->parquet = file;
    RAP_TRY(rap_parquet_page_map_build(file, NULL, 0, arena, &out->page_map));
    RAP_TRY(rap_layout_detect(file, out->page_map, arena, &out->found));
    RAP_TRY(rap_layout_open(out->found.description, arena, &out->layout));
    out->is_group_read = RAP_NEW(arena, bool, out->found.group_count);
    for (uint32_t leaf = 0; leaf < file->schema.leaf_count; leaf++) {
        if (is_key(sample, &file->schema, leaf)) continue;
        uint32_t group = rap_layout_group_of(&out->layout, leaf);
        if (group == RAP_LAYOUT_NO_GROUP)
            *RAP_PUSH(arena, &out->paged_leaves) = leaf;
        else
            out->is_group_read[group] = true;
    }
    return RAP_OK;
}

static rap_status count_bytes(const mapped_file *file, rap_bytes page_map, rap_row_runs rows,
                              rap_arena *arena, uint64_t *bytes) {
    rap_layout_record_list records = {0};
    if (file->found.directory)
        rap_layout_find_records(file->found.directory, rows, arena, &records);
    for (size_t i = 0; i < records.count; i++)
        for (size_t group = 0; group < file->found.group_count; group++)
            if (file->is_group_read[group]) *bytes += records.items[i].ranges[group].size;

    for (size_t i = 0; i < file->paged_leaves.count; i++) {
        uint32_t leaf = file->paged_leaves.items[i];
        rap_parquet_leaf_plan plan;
        RAP_TRY(rap_parquet_page_map_find(page_map, leaf, rows, arena, &plan));
        RAP_TRY(rap_parquet_seek_plan(&file->parquet->schema.leaves[leaf], &plan, arena));
        rap_layout_supply_dictionaries(&file->layout, leaf, &plan);
        for (size_t page = 0; page < plan.page_count; page++)
            if (!plan.pages[page].stored.size)
                *bytes += rap_parquet_seek_read_size(&plan.pages[page]);
    }
    return RAP_OK;
}

/* Gives a map, with seek points, of the pages that hold the runs. */
static rap_status try_seek_points(measuring *self, const mapped_file *file, const key_run *runs,
                                  size_t count, rap_arena *arena, rap_bytes *out) {
    rap_row_run_list rows = {0};
    for (size_t i = 0; i < count; i++) *RAP_PUSH(arena, &rows) = runs[i].rows;
    rap_row_runs_normalize(&rows);
    const rap_parquet_seek_request request = {file->parquet, file->page_map,
                                              file->paged_leaves.items, file->paged_leaves.count,
                                              .rows = rap_row_runs_of(&rows)};
    RAP_TRY(rap_parquet_seek_points_add(&request, arena, out));
    RAP_BUFFER(points);
    for (size_t i = 0; i < request.leaf_count; i++) {
        rap_parquet_leaf_plan plan;
        RAP_TRY(rap_parquet_page_map_find(*out, request.leaves[i], request.rows, arena, &plan));
        for (size_t page = 0; page < plan.page_count; page++) {
            self->tried_bytes += plan.pages[page].range.size;
            rap_buffer_put_bytes(&points, plan.pages[page].seek_points);
        }
    }
    RAP_BUFFER(stored);
    if (points.size)
        self->seek_point_bytes += rap_block_compress(&stored, rap_buffer_bytes(&points)).size;
    return RAP_OK;
}

static rap_status measure_file(void *state, size_t index, size_t worker) {
    (void)worker;
    measuring *self = state;
    const key_run *at = self->runs.items + self->starts.items[index];
    const key_run *end = self->runs.items + self->starts.items[index + 1];
    RAP_ARENA(arena);
    mapped_file file = {0};
    const rap_listing *listing = self->input->listing;
    rap_opened_file opened;
    RAP_TRY(rap_listing_open_file(listing, self->input->context, &listing->files.items[at->file],
                                  (rap_parquet_schema_options){0}, &arena, &opened));
    RAP_TRY(map_file(self->sample, &opened.parquet, &arena, &file));
    rap_bytes seeking_map = {0};
    if (self->tries_seek_points)
        RAP_TRY(try_seek_points(self, &file, at, (size_t)(end - at), &arena, &seeking_map));
    while (at < end) {
        RAP_ARENA(scratch);
        size_t key = at->key;
        rap_row_run_list rows = {0};
        for (; at < end && at->key == key; at++) *RAP_PUSH(&scratch, &rows) = at->rows;
        rap_row_runs_normalize(&rows);
        uint64_t bytes = 0, sought_bytes = 0;
        RAP_TRY(count_bytes(&file, file.page_map, rap_row_runs_of(&rows), &scratch, &bytes));
        if (self->tries_seek_points)
            RAP_TRY(
                count_bytes(&file, seeking_map, rap_row_runs_of(&rows), &scratch, &sought_bytes));
        self->sample->keys[key].sought_bytes += sought_bytes;
        self->sample->keys[key].files++;
        self->sample->keys[key].bytes += bytes;
        self->sample->keys[key].rows += rap_row_runs_total(rap_row_runs_of(&rows));
    }
    return RAP_OK;
}

static int compare_sightings(const void *left, const void *right) {
    const key_run *a = left, *b = right;
    return a->file != b->file ? RAP_COMPARE(a->file, b->file) : RAP_COMPARE(a->key, b->key);
}

static int compare_numbers(const void *a, const void *b) {
    return RAP_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static uint64_t median(uint64_t *numbers, size_t count) {
    rap_sort(numbers, count, sizeof *numbers, compare_numbers);
    return count ? numbers[count / 2] : 0;
}

rap_status rap_key_sample_measure(rap_key_sample *sample, const rap_rewrite_input *input,
                                  rap_lake_stats *out, rap_seeking_stats *seeking) {
    RAP_ARENA(arena);
    measuring self = {.sample = sample, .input = input, .tries_seek_points = seeking != NULL};
    for (size_t key = 0; key < sample->count; key++) {
        for (size_t i = 0; i < sample->keys[key].runs.count; i++) {
            key_run *added = RAP_PUSH(&arena, &self.runs);
            *added = sample->keys[key].runs.items[i];
            added->key = key;
        }
    }
    key_run *all = self.runs.items;
    rap_sort(all, self.runs.count, sizeof *all, compare_sightings);
    for (size_t i = 0; i <= self.runs.count; i++)
        if (i == 0 || i == self.runs.count || all[i].file != all[i - 1].file)
            *RAP_PUSH(&arena, &self.starts) = i;
    RAP_TRY(rap_pool_run(self.starts.count - 1, measure_file, &self));

    uint64_t files[SAMPLE_KEYS], bytes[SAMPLE_KEYS], rows[SAMPLE_KEYS];
    for (size_t key = 0; key < sample->count; key++) {
        files[key] = sample->keys[key].files;
        bytes[key] = sample->keys[key].bytes;
        rows[key] = sample->keys[key].rows;
    }
    *out = (rap_lake_stats){input->listing->files.count - input->witness_count, input->bytes,
                            median(files, sample->count), median(bytes, sample->count),
                            median(rows, sample->count)};
    if (!seeking) return RAP_OK;
    for (size_t key = 0; key < sample->count; key++) bytes[key] = sample->keys[key].sought_bytes;
    *seeking =
        (rap_seeking_stats){median(bytes, sample->count),
                            (double)self.seek_point_bytes / (double)RAP_MAX(self.tried_bytes, 1)};
    return RAP_OK;
}

rap_status rap_lookup_bytes_of_runs(const rap_parquet_file *file, const rap_path *keys,
                                    size_t key_count, const rap_row_run *runs, size_t run_count,
                                    uint64_t *out) {
    RAP_ARENA(arena);
    mapped_file mapped = {0};
    RAP_TRY(map_file(rap_key_sample_new(keys, key_count, &arena), file, &arena, &mapped));
    uint64_t *bytes = RAP_NEW(&arena, uint64_t, run_count);
    for (size_t i = 0; i < run_count; i++)
        RAP_TRY(
            count_bytes(&mapped, mapped.page_map, (rap_row_runs){&runs[i], 1}, &arena, &bytes[i]));
    *out = median(bytes, run_count);
    return RAP_OK;
}
