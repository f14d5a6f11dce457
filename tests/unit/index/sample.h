/* Datasets of made-up files in a scratch catalog, with no Parquet behind them.
 *
 * File N has id N and 1,000 + N rows. Key K is in it if K % (N % 5 + 1) is 0, with one entry whose
 * first row is K. Key 0 instead has SAMPLE_LONG_PIECES entries, which fill several blocks. */
#pragma once

#include "lib/index/commit.h"
#include "lib/index/entry.h"
#include "lib/index/fragment_writer.h"
#include "lib/index/snapshot.h"
#include "lib/index/upkeep.h"
#include "tests/unit/store/scratch_folder.h"

#include <stdio.h>

enum { SAMPLE_LONG_PIECES = 150, SAMPLE_LONG_PIECE_SIZE = 2000 };

static rap_catalog catalog;
static uint32_t sample_keys = 500;
static int64_t sample_retain = RAP_DEFAULT_RETAIN;

static inline void make_catalog(void) {
    make_local_folder();
    ASSERT_OK(rap_catalog_open(&arena, url_of("catalog"), &catalog));
}

static inline rap_bytes sample_key(uint32_t number) {
    RAP_BUFFER(key);
    rap_key_put(&key, &rap_type_int64, (rap_value){.int64 = number});
    return rap_arena_copy(&arena, rap_buffer_bytes(&key));
}

static inline uint32_t sample_pieces(uint64_t file, uint32_t key) {
    return key == 0 ? SAMPLE_LONG_PIECES : key < sample_keys && key % (file % 5 + 1) == 0;
}

static inline rap_part sample_table(uint64_t first, size_t count) {
    RAP_ARENA(scratch);
    rap_catalog_upload *upload;
    ASSERT_OK(rap_catalog_upload_start(&catalog, NULL, "sample", &scratch, &upload));
    rap_file_table_writer *writer = rap_file_table_writer_new(rap_catalog_upload_sink(upload));
    for (uint64_t id = first; id < first + count; id++) {
        const char *path = rap_arena_format(&scratch, "part-%06" PRIu64, id);
        rap_file_record record = {.file = {id, path, "etag", 10, 1000 + id, .schema = {0}},
                                  .page_map = rap_bytes_of_text(path)};
        ASSERT_OK(rap_file_table_writer_add(writer, &record));
    }
    rap_part part;
    ASSERT_OK(rap_file_table_writer_finish(writer, &part));
    rap_file_table_writer_free(writer);
    ASSERT_OK(rap_catalog_upload_finish(upload, &part));
    return part;
}

static inline void sample_add_key(rap_block_writer *blocks, uint32_t key, uint64_t first,
                                  size_t count) {
    RAP_BUFFER(entry);
    rap_bytes encoded = sample_key(key);
    rap_bytes filling = noise(key, key ? 8 : SAMPLE_LONG_PIECE_SIZE);
    for (uint32_t ordinal = 0; ordinal < count; ordinal++)
        for (uint32_t piece = 0; piece < sample_pieces(first + ordinal, key); piece++) {
            rap_row_run run = {key + piece, 1};
            entry.size = 0;
            rap_entry_put(&entry,
                          &(rap_entry){.piece = piece, .rows = {&run, 1}, .covered = filling});
            rap_block_writer_add(blocks, encoded, ordinal, rap_buffer_bytes(&entry));
        }
}

/* With `block_per_key`, each key ends a block. */
static inline rap_part sample_fragment(uint64_t first, size_t count, bool block_per_key) {
    RAP_ARENA(scratch);
    rap_catalog_upload *upload;
    ASSERT_OK(rap_catalog_upload_start(&catalog, NULL, "sample", &scratch, &upload));
    rap_fragment_writer *writer = rap_fragment_writer_new(rap_catalog_upload_sink(upload));
    rap_block_writer *blocks = rap_block_writer_new();
    uint8_t *buckets = RAP_NEW(&scratch, uint8_t, sample_keys);
    for (uint32_t key = 0; key < sample_keys; key++) buckets[key] = rap_key_bucket(sample_key(key));
    rap_status status = RAP_OK;
    for (uint32_t bucket = 0; bucket < RAP_BUCKET_COUNT; bucket++)
        for (uint32_t key = 0; key < sample_keys && !status; key++) {
            if (buckets[key] != bucket) continue;
            sample_add_key(blocks, key, first, count);
            if (block_per_key) status = rap_fragment_writer_take(writer, blocks);
        }
    ASSERT_OK(status);
    ASSERT_OK(rap_fragment_writer_take(writer, blocks));
    uint64_t *ids = RAP_NEW(&scratch, uint64_t, count);
    for (size_t i = 0; i < count; i++) ids[i] = first + i;
    rap_part part;
    ASSERT_OK(rap_fragment_writer_finish(writer, ids, count, &part));
    rap_block_writer_free(blocks);
    rap_fragment_writer_free(writer);
    ASSERT_OK(rap_catalog_upload_finish(upload, &part));
    return part;
}

static inline const rap_version *sample_latest(void) {
    const rap_version *latest;
    ASSERT_OK(rap_catalog_find(&catalog, NULL, "sample", &arena, &latest));
    return latest;
}

static inline rap_parts sample_one_part(rap_part part) {
    return (rap_parts){rap_arena_duplicate(&arena, &part, sizeof part), 1};
}

/* A change to the latest version that adds `count` files. */
static inline rap_change sample_change(uint64_t first, size_t count) {
    static const char *const key[] = {"k"};
    static const rap_field column = {.name = "k", .kind = RAP_KIND_INT, .bits = 64};
    rap_change change = {
        .base = sample_latest(),
        .dataset = {.source = "/lake", .root = "/lake", .key = {key, 1}, .retain = sample_retain},
        .schema = rap_field_struct(&arena, &column, 1)};
    if (!count) return change;
    rap_parts fragments = sample_one_part(sample_fragment(first, count, false));
    change.file_tables = sample_one_part(sample_table(first, count));
    change.fragments = rap_arena_duplicate(&arena, &fragments, sizeof fragments);
    return change;
}

static inline const rap_version *sample_commit(rap_change change) {
    const rap_version *version;
    ASSERT_OK(rap_catalog_commit(&catalog, NULL, "sample", &change, &arena, &version));
    return version;
}

static inline const rap_version *sample_add(uint64_t first, size_t count) {
    return sample_commit(sample_change(first, count));
}

static inline const rap_version *sample_remove(uint64_t id) {
    rap_change change = sample_change(0, 0);
    const rap_file *file = &(rap_file){.id = id, .size = 10, .row_count = 1000 + id};
    change.removed = &file;
    change.removed_count = 1;
    return sample_commit(change);
}

static inline rap_upkeep_report sample_compact(void) {
    rap_upkeep_report report;
    ASSERT_OK(rap_upkeep_compact(&catalog, NULL, "sample", &report));
    return report;
}

static inline const char *sample_part_url(rap_part part) {
    return rap_catalog_part_url(&catalog, &arena, "sample", part.id);
}

/* Inverts one byte of a local file in place. Doing so twice restores it. */
static inline void flip_byte(const char *path, uint64_t offset) {
    FILE *file = fopen(path, "r+b");
    cr_assert_not_null(file, "%s", path);
    fseek(file, (long)offset, SEEK_SET);
    int byte = fgetc(file);
    fseek(file, (long)offset, SEEK_SET);
    fputc(~byte, file);
    fclose(file);
}
