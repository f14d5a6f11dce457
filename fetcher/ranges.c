#include "fetcher/ranges.h"

static int compare_offsets(const void *a, const void *b) {
    const rap_wanted_range *left = a, *right = b;
    return RAP_COMPARE(left->range.offset, right->range.offset);
}

/* Extends `read` over `range`, which starts no earlier, if that is worth it. */
static bool absorb(rap_store_read *read, rap_range range, uint64_t gap, uint64_t *waste) {
    uint64_t end = read->offset + read->size;
    uint64_t merged = RAP_MAX(end, range.offset + range.size) - read->offset;
    if (range.offset >= end) {
        uint64_t skipped = range.offset - end;
        bool is_near = skipped <= gap && *waste + skipped <= RAP_RANGES_MAX_WASTE;
        if (!is_near || merged > RAP_RANGES_MAX_MERGED) return false;
        *waste += skipped;
    }
    read->size = merged;
    return true;
}

uint64_t rap_ranges_merge(rap_wanted_ranges *wanted, const rap_object *object, uint64_t gap,
                          rap_arena *arena, rap_read_list *reads) {
    rap_sort(wanted->items, wanted->count, sizeof *wanted->items, compare_offsets);
    reads->count = 0;
    uint64_t waste = 0, total = 0;
    for (size_t i = 0; i < wanted->count; i++) {
        rap_range range = wanted->items[i].range;
        if (reads->count && absorb(&reads->items[reads->count - 1], range, gap, &waste)) continue;
        *RAP_PUSH(arena, reads) = (rap_store_read){object, range.offset, range.size, NULL};
    }
    for (size_t i = 0; i < reads->count; i++) total += reads->items[i].size;
    return total;
}

void rap_ranges_place(const rap_wanted_ranges *wanted, rap_read_list *reads, rap_arena *arena) {
    for (size_t i = 0; i < reads->count; i++) {
        reads->items[i].into = rap_arena_allocate(arena, reads->items[i].size);
    }
    const rap_store_read *read = reads->items;
    for (size_t i = 0; i < wanted->count; i++) {
        rap_range range = wanted->items[i].range;
        while (range.offset + range.size > read->offset + read->size) read++;
        *wanted->items[i].bytes =
            rap_bytes_of(read->into + (range.offset - read->offset), range.size);
    }
}
