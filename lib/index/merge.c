#include "lib/index/merge.h"

#include "lib/base/vector.h"
#include "lib/index/fragment_writer.h"

enum { TAKE_SIZE = 1 << 20 };

/* ---- File tables ---- */

typedef struct {
    const rap_snapshot *snapshot;
    rap_file_table_writer *writer;
} table_merge;

static void free_table_merge(table_merge *merge) {
    rap_file_table_writer_free(merge->writer);
}

static rap_status copy_live_record(void *state, const rap_file_record *record) {
    table_merge *merge = state;
    if (rap_snapshot_find_id(merge->snapshot, record->file.id) == RAP_NO_FILE) return RAP_OK;
    return rap_file_table_writer_add(merge->writer, record);
}

rap_status rap_merge_file_tables(const rap_catalog *catalog, const rap_context *context,
                                 const rap_snapshot *snapshot, rap_parts inputs, rap_part *out) {
    RAP_ARENA(arena);
    rap_catalog_upload *upload;
    RAP_TRY(rap_catalog_upload_start(catalog, context, snapshot->version->name, &arena, &upload));
    RAP_CLEANUP(free_table_merge)
    table_merge merge = {snapshot, rap_file_table_writer_new(rap_catalog_upload_sink(upload))};
    for (size_t i = 0; i < snapshot->version->file_tables.count; i++)
        if (rap_parts_hold(inputs, snapshot->tables[i]->source.part.id))
            RAP_TRY(rap_file_table_each(snapshot->tables[i], context, copy_live_record, &merge));
    RAP_TRY(rap_file_table_writer_finish(merge.writer, out));
    return out->file_count ? rap_catalog_upload_finish(upload, out) : RAP_OK;
}

/* ---- Fragments ---- */

typedef struct {
    const rap_fragment *const *inputs;
    uint32_t **ordinals; /* For each input's file, its ordinal in the output, or RAP_NO_FILE. */
    RAP_VECTOR(uint64_t) file_ids;
    rap_block_writer *blocks;
    rap_fragment_writer *writer;
} fragment_merge;

static void free_fragment_merge(fragment_merge *merge) {
    rap_block_writer_free(merge->blocks);
    rap_fragment_writer_free(merge->writer);
}

/* Files are numbered input by input, which is the order that a merge gives equal keys in. */
static void number_files(fragment_merge *merge, size_t input_count, const rap_snapshot *snapshot,
                         rap_arena *arena) {
    merge->ordinals = RAP_NEW(arena, uint32_t *, input_count);
    for (size_t i = 0; i < input_count; i++) {
        const rap_fragment *input = merge->inputs[i];
        merge->ordinals[i] = RAP_NEW_RAW(arena, uint32_t, input->file_count);
        for (size_t file = 0; file < input->file_count; file++) {
            bool is_live = rap_snapshot_find_id(snapshot, input->file_ids[file]) != RAP_NO_FILE;
            merge->ordinals[i][file] = is_live ? (uint32_t)merge->file_ids.count : RAP_NO_FILE;
            if (is_live) *RAP_PUSH(arena, &merge->file_ids) = input->file_ids[file];
        }
    }
}

static rap_status copy_live_entries(fragment_merge *merge, size_t source, rap_chunk chunk) {
    const rap_fragment *input = merge->inputs[source];
    rap_chunk_reader entries = {.reader = rap_reader_of(chunk.entries)};
    while (rap_chunk_next(&entries, input->file_count)) {
        uint32_t ordinal = merge->ordinals[source][entries.ordinal];
        if (ordinal != RAP_NO_FILE)
            rap_block_writer_add(merge->blocks, chunk.key, ordinal, entries.entry);
    }
    return entries.reader.failed ? rap_fragment_fail_entries(input) : RAP_OK;
}

static rap_status write_merged(fragment_merge *merge, rap_chunk_merge *chunks, rap_part *out) {
    for (;;) {
        rap_chunk chunk;
        RAP_TRY(chunks->cursor.next(&chunks->cursor, &chunk));
        if (!chunk.key.size) break;
        RAP_TRY(copy_live_entries(merge, chunks->source, chunk));
        if (rap_block_writer_size(merge->blocks) >= TAKE_SIZE)
            RAP_TRY(rap_fragment_writer_take(merge->writer, merge->blocks));
    }
    RAP_TRY(rap_fragment_writer_take(merge->writer, merge->blocks));
    return rap_fragment_writer_finish(merge->writer, merge->file_ids.items, merge->file_ids.count,
                                      out);
}

rap_status rap_merge_fragments(const rap_catalog *catalog, const rap_context *context,
                               const rap_snapshot *snapshot, rap_parts inputs, rap_part *out) {
    RAP_ARENA(arena);
    RAP_CLEANUP(free_fragment_merge) fragment_merge merge = {0};
    const char *name = snapshot->version->name;
    RAP_TRY(rap_snapshot_open_fragments(catalog, context, name, inputs, &arena, &merge.inputs));
    number_files(&merge, inputs.count, snapshot, &arena);
    *out = (rap_part){0};
    if (!merge.file_ids.count) return RAP_OK;

    rap_catalog_upload *upload;
    RAP_TRY(rap_catalog_upload_start(catalog, context, name, &arena, &upload));
    merge.blocks = rap_block_writer_new();
    merge.writer = rap_fragment_writer_new(rap_catalog_upload_sink(upload));
    rap_chunk_cursor **scans = RAP_NEW(&arena, rap_chunk_cursor *, inputs.count);
    for (size_t i = 0; i < inputs.count; i++)
        scans[i] = rap_fragment_scan(merge.inputs[i], context, inputs.count, &arena);
    RAP_TRY(write_merged(
        &merge, rap_chunk_merge_new(&arena, scans, inputs.count, RAP_BY_BUCKET_AND_KEY), out));
    return rap_catalog_upload_finish(upload, out);
}
