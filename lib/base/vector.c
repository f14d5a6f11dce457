#include "lib/base/vector.h"

void *rap_vector_grow(rap_arena *arena, void *items, size_t count, size_t more, size_t *capacity,
                      size_t item_size) {
    size_t needed = count + rap_array_size(more, 1);
    size_t doubled = RAP_MAX(*capacity * 2, 4);
    *capacity = RAP_MAX(needed, doubled);
    if (!arena) return rap_reallocate(items, *capacity, item_size);
    void *grown = rap_arena_allocate(arena, rap_array_size(*capacity, item_size));
    return count ? memcpy(grown, items, count * item_size) : grown;
}
