#include "lib/index/hidden_format.h"

#include <glib.h>
#include <xxhash.h>

rap_status rap_hidden_with_remedy(rap_status status) {
    if (rap_status_code(status) != RAP_DATA_LOSS) return status;
    return rap_status_with_hint(rap_status_prefix(status, "the list of hidden keys"),
                                "restore the file; nothing is served without it");
}

rap_status rap_hidden_fail_malformed(const rap_hidden_list *list) {
    return rap_hidden_with_remedy(rap_fail(RAP_DATA_LOSS, "%s is damaged", list->source.url));
}

rap_status rap_hidden_lists_stored(const rap_dataset_folder *folder, rap_arena *arena,
                                   rap_object_list *out, uint64_t *latest) {
    *out = (rap_object_list){0};
    *latest = 0;
    RAP_TRY(rap_store_list(folder->context,
                           rap_dataset_folder_url(folder, arena, RAP_CATALOG_HIDDEN), NULL, arena,
                           out));
    size_t count = 0;
    for (size_t i = 0; i < out->count; i++) {
        uint64_t number;
        if (!g_ascii_string_to_unsigned(out->items[i].path, 10, 1, INT64_MAX, &number, NULL))
            continue;
        out->items[count++] = out->items[i];
        *latest = number;
    }
    out->count = count;
    return RAP_OK;
}

void rap_hidden_runs_put(rap_buffer *out, rap_row_runs rows) {
    rap_buffer_put_varint(out, rows.count);
    uint64_t end = 0;
    for (size_t i = 0; i < rows.count; i++) {
        rap_buffer_put_varint(out, rows.items[i].first - end);
        rap_buffer_put_varint(out, rows.items[i].count);
        end = rows.items[i].first + rows.items[i].count;
    }
}

void rap_hidden_runs_read(rap_reader *reader, rap_row_run *out, size_t count) {
    uint64_t end = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t gap = rap_reader_varint(reader), length = rap_reader_varint(reader);
        if (gap > UINT32_MAX || length > UINT32_MAX || !length) rap_reader_fail(reader);
        out[i] = (rap_row_run){end + gap, length};
        end += gap + length;
    }
}

void rap_hidden_owners_put(rap_buffer *owners, rap_hidden_hash hash, rap_row_runs rows) {
    rap_buffer_put(owners, &hash, sizeof hash);
    rap_hidden_runs_put(owners, rows);
}

bool rap_hidden_owners_remove(rap_buffer *owners, rap_hidden_hashes leaving, rap_arena *arena,
                              rap_row_runs *rows, uint64_t *epoch) {
    rap_row_run_list runs = {0};
    rap_reader reader = rap_reader_of(rap_buffer_bytes(owners));
    size_t size = 0;
    while (rap_reader_left(&reader)) {
        const uint8_t *start = reader.at;
        rap_hidden_hash hash = {.high = rap_reader_u64(&reader)};
        hash.low = rap_reader_u64(&reader);
        size_t count = rap_reader_count(&reader);
        if (!count) return false;
        RAP_RESERVE(arena, &runs, count);
        rap_hidden_runs_read(&reader, runs.items + runs.count, count);
        if (rap_hidden_hashes_hold(leaving, hash)) {
            *epoch = XXH3_64bits_withSeed(&hash, sizeof hash, *epoch);
            continue;
        }
        runs.count += count;
        memmove(owners->data + size, start, (size_t)(reader.at - start));
        size += (size_t)(reader.at - start);
    }
    owners->size = size;
    rap_row_runs_normalize(&runs);
    *rows = rap_row_runs_of(&runs);
    return !reader.failed;
}

uint64_t rap_hidden_next_epoch(const rap_hidden_list *list, rap_hidden_hashes leaving) {
    if (!leaving.count) return list->epoch;
    return XXH3_64bits_withSeed(leaving.items, leaving.count * sizeof *leaving.items, list->epoch);
}
