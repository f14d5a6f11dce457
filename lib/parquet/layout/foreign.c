#include "lib/parquet/layout/foreign.h"

#include "lib/parquet/layout/description.h"

/* Pages count as made for lookups when a chunk has many, and they are this small on average. */
#define SMALL_PAGE_BYTES (4 << 10)
#define MANY_PAGES 32

/* The index holds at most this part of the file, and this much. */
#define HELD_SHARE 32
#define MOST_HELD_BYTES (16 << 20)

static rap_status plan_rows(rap_bytes page_map, uint32_t leaf, const rap_row_run *run,
                            rap_arena *arena, rap_parquet_leaf_plan *out) {
    *out = (rap_parquet_leaf_plan){0};
    if (run->count == 0 || !rap_parquet_page_map_has_leaf(page_map, leaf)) return RAP_OK;
    return rap_parquet_page_map_find(page_map, leaf, (rap_row_runs){run, 1}, arena, out);
}

/* Goes by the first row group. */
static rap_status has_small_pages(const rap_parquet_file *file, rap_bytes page_map, bool *out) {
    RAP_ARENA(scratch);
    rap_row_run rows = {0, file->first_rows[1]};
    *out = false;
    for (uint32_t leaf = 0; leaf < file->schema.leaf_count; leaf++) {
        rap_parquet_leaf_plan plan;
        rap_arena_reset(&scratch);
        RAP_TRY(plan_rows(page_map, leaf, &rows, &scratch, &plan));
        if (plan.page_count == 0) continue;
        uint64_t size = file->footer.row_groups[0].chunks[leaf].metadata.total_compressed_size;
        *out = plan.page_count >= MANY_PAGES && size / plan.page_count <= SMALL_PAGE_BYTES;
        if (!*out) break;
    }
    return RAP_OK;
}

static int compare_sizes(const void *left, const void *right) {
    const rap_held_dictionary *a = left, *b = right;
    return a->bytes.size != b->bytes.size ? RAP_COMPARE(a->bytes.size, b->bytes.size)
                                          : RAP_COMPARE(a->file_offset, b->file_offset);
}

/* Lists them smallest first, with their sizes but no bytes yet. */
static rap_status list_dictionaries(const rap_parquet_file *file, rap_bytes page_map,
                                    rap_arena *arena, rap_held_dictionary_list *out) {
    for (size_t group = 0; group < file->footer.row_group_count; group++) {
        uint64_t first = file->first_rows[group], end = file->first_rows[group + 1];
        rap_row_run first_row = {first, end > first};
        for (uint32_t leaf = 0; leaf < file->schema.leaf_count; leaf++) {
            rap_parquet_leaf_plan plan;
            RAP_TRY(plan_rows(page_map, leaf, &first_row, arena, &plan));
            if (plan.page_count == 0 || !plan.pages[0].is_dictionary) continue;
            rap_range range = plan.pages[0].range;
            if (range.size > RAP_LAYOUT_MAX_DICTIONARY_SIZE) continue;
            *RAP_PUSH(arena, out) =
                (rap_held_dictionary){leaf, 0, first, end, range.offset, {NULL, range.size}};
        }
    }
    rap_sort(out->items, out->count, sizeof *out->items, compare_sizes);
    return RAP_OK;
}

/* Reads those that fit the budget, and takes the rest off the list. */
static rap_status read_dictionaries(const rap_source *source, rap_arena *arena,
                                    rap_held_dictionary_list *list) {
    uint64_t budget = RAP_MIN(source->size / HELD_SHARE, MOST_HELD_BYTES);
    rap_source_read *reads = RAP_NEW(arena, rap_source_read, list->count);
    size_t count = 0;
    for (; count < list->count && list->items[count].bytes.size <= budget; count++) {
        rap_held_dictionary *held = &list->items[count];
        uint8_t *into = rap_arena_allocate(arena, held->bytes.size);
        reads[count] = (rap_source_read){held->file_offset, held->bytes.size, into};
        held->bytes.data = into;
        budget -= held->bytes.size;
    }
    list->count = count;
    return count ? rap_source_read_all(source, reads, count) : RAP_OK;
}

rap_status rap_layout_detect_foreign(const rap_parquet_file *file, rap_bytes page_map,
                                     rap_arena *arena, rap_layout_found *out) {
    if (file->row_count == 0) return RAP_OK;
    bool is_page_per_key;
    RAP_TRY(has_small_pages(file, page_map, &is_page_per_key));
    if (!is_page_per_key && file->footer.row_groups[0].sorting_column_count == 0) return RAP_OK;

    RAP_ARENA(scratch);
    rap_held_dictionary_list dictionaries = {0};
    RAP_TRY(list_dictionaries(file, page_map, &scratch, &dictionaries));
    RAP_TRY(read_dictionaries(file->source, &scratch, &dictionaries));
    if (dictionaries.count == 0) return RAP_OK;

    out->kind = is_page_per_key ? RAP_LAYOUT_PAGE_PER_KEY : RAP_LAYOUT_PLAIN;
    rap_buffer description = {0};
    rap_description_encode(&(rap_layout){.kind = out->kind}, dictionaries, &description);
    out->description = rap_buffer_release(&description, arena);
    return RAP_OK;
}
