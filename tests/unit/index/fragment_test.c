#include "lib/index/block_index.h"
#include "tests/unit/index/sample.h"

TestSuite(fragment, .timeout = TEST_SECONDS, .init = make_catalog, .fini = remove_folder);

static rap_fragment open_fragment(rap_part part) {
    rap_fragment fragment;
    ASSERT_OK(rap_fragment_open(NULL, sample_part_url(part), &part, &arena, &fragment));
    return fragment;
}

static uint32_t count_entries(rap_chunk chunk) {
    rap_chunk_reader entries = {.reader = rap_reader_of(chunk.entries)};
    uint32_t count = 0;
    while (rap_chunk_next(&entries, SIZE_MAX)) count++;
    return count;
}

static rap_status count_probed(void *counts, size_t key, size_t fragment, rap_chunk chunk) {
    (void)fragment;
    ((uint32_t *)counts)[key] += count_entries(chunk);
    return RAP_OK;
}

static void check_probes(const rap_fragment *fragment) {
    size_t count = sample_keys + 20;
    rap_bytes *keys = RAP_NEW(&arena, rap_bytes, count);
    uint32_t *counts = RAP_NEW(&arena, uint32_t, count);
    for (uint32_t key = 0; key < count; key++) keys[key] = sample_key(key);
    ASSERT_OK(rap_fragment_probe(&fragment, 1, NULL, keys, count, count_probed, counts));
    uint32_t key = 0;
    while (key < count && counts[key] == sample_pieces(5, key) + sample_pieces(6, key)) key++;
    cr_assert_eq(key, count, "key %u has the wrong number of entries", key);
}

Test(fragment, probe_finds_every_entry_of_a_key_and_no_other) {
    rap_fragment fragment = open_fragment(sample_fragment(5, 2, false));
    cr_assert_gt(rap_block_index_count(fragment.index), 4);
    check_probes(&fragment);
    ASSERT_OK(rap_fragment_verify(&fragment, NULL));
}

Test(fragment, index_of_several_pages_leads_to_every_key) {
    sample_keys = 2 * RAP_BLOCKS_PER_PAGE + 100;
    rap_fragment fragment = open_fragment(sample_fragment(5, 2, true));
    cr_assert_gt(rap_block_index_count(fragment.index), (size_t)2 * RAP_BLOCKS_PER_PAGE);
    check_probes(&fragment);
    ASSERT_OK(rap_fragment_verify(&fragment, NULL));
}

Test(fragment, any_damaged_byte_fails_verification_by_name) {
    sample_keys = 40;
    rap_part part = sample_fragment(5, 1, true);
    const char *url = sample_part_url(part);
    for (uint64_t offset = 0; offset < part.size; offset += offset < 16 ? 1 : 37) {
        RAP_ARENA(scratch);
        rap_fragment fragment;
        flip_byte(url, offset);
        rap_status status = rap_fragment_open(NULL, url, &part, &scratch, &fragment);
        if (!status) status = rap_fragment_verify(&fragment, NULL);
        ASSERT_FAILS(status, RAP_DATA_LOSS, url);
        flip_byte(url, offset);
    }
}

static rap_status discard(void *state, rap_bytes bytes) {
    (void)state;
    (void)bytes;
    return RAP_OK;
}

Test(fragment, writer_refuses_keys_out_of_order) {
    rap_fragment_writer *writer = rap_fragment_writer_new((rap_sink){discard, NULL});
    rap_block_writer *blocks = rap_block_writer_new();
    for (uint32_t key = 1; key < 20; key++) sample_add_key(blocks, key, 5, 1);
    ASSERT_FAILS(rap_fragment_writer_take(writer, blocks), RAP_INVALID_ARGUMENT, "out of order");
    rap_block_writer_free(blocks);
    rap_fragment_writer_free(writer);
}

static rap_status check_record(void *state, const rap_file_record *record) {
    size_t *seen = state;
    bool is_right = record->file.row_count == 1000 + ++*seen &&
                    rap_bytes_equal(record->page_map, rap_bytes_of_text(record->file.path));
    return is_right ? RAP_OK : rap_fail(RAP_INTERNAL, "record %zu is wrong", *seen);
}

Test(fragment, file_table_of_several_pages_gives_every_record) {
    enum { COUNT = 90000 };
    rap_part part = sample_table(1, COUNT);
    rap_file_table table;
    ASSERT_OK(rap_file_table_open(NULL, sample_part_url(part), &part, &arena, &table));
    cr_assert_eq(table.count, COUNT);
    const rap_file_table *tables = &table;
    rap_snapshot snapshot;
    ASSERT_OK(rap_snapshot_of_tables(&(rap_version){.file_tables = {&part, 1}}, &tables, &arena,
                                     &snapshot));
    size_t seen = 0;
    ASSERT_OK(rap_file_table_each(&table, NULL, check_record, &seen));
    cr_assert_eq(seen, COUNT);
    cr_assert_str_eq(snapshot.files[rap_snapshot_find_id(&snapshot, COUNT)].file->path,
                     "part-090000");
    cr_assert_eq(rap_snapshot_find_id(&snapshot, COUNT + 1), RAP_NO_FILE);
}

static rap_status list_twins(size_t table_count, size_t removed_count) {
    const rap_file files[] = {
        {1, .path = "a"}, {2, .path = "b"}, {3, .path = "b"}, {4, .path = "c"}};
    const rap_file_table whole = {.files = files, .count = 4, .repeats_paths = true};
    const rap_file_table first = {.files = files, .count = 2},
                         second = {.files = files + 2, .count = 2};
    const rap_file_table *tables[] = {table_count == 1 ? &whole : &first, &second};
    const rap_version version = {.name = "d",
                                 .file_tables.count = table_count,
                                 .removed = &files[1].id,
                                 .removed_count = removed_count};
    return rap_snapshot_of_tables(&version, tables, &arena, &(rap_snapshot){0});
}

Test(fragment, snapshot_refuses_two_live_records_of_one_path) {
    for (size_t table_count = 1; table_count <= 2; table_count++) {
        ASSERT_FAILS(list_twins(table_count, 0), RAP_DATA_LOSS, "two records of b");
        ASSERT_OK(list_twins(table_count, 1));
    }
}
