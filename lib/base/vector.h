/* A growable typed array that starts as {0}. With an arena, it lives there. With NULL it lives on
 * the heap, and its owner frees `items`. The macros evaluate `vector` more than once.
 *
 *     typedef RAP_VECTOR(int) int_list;
 *     int_list list = {0};
 *     *RAP_PUSH(arena, &list) = 7;
 */
#pragma once

#include "lib/base/arena.h"

#define RAP_VECTOR(type)                                                                           \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses): a type cannot be in parentheses. */    \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

/* Makes room for `more` items after the last. */
#define RAP_RESERVE(arena, vector, more)                                                           \
    ((vector)->capacity - (vector)->count < (more)                                                 \
         ? (void)((vector)->items = rap_vector_grow(arena, (vector)->items, (vector)->count, more, \
                                                    &(vector)->capacity, sizeof *(vector)->items)) \
         : (void)0)

/* Adds an uninitialised item and gives its address. The value assigned to it must not read the
 * vector, because C leaves the order of the two sides open. */
#define RAP_PUSH(arena, vector) (RAP_RESERVE(arena, vector, 1), &(vector)->items[(vector)->count++])

void *rap_vector_grow(rap_arena *arena, void *items, size_t count, size_t more, size_t *capacity,
                      size_t item_size);

/* qsort, but `items` may be NULL when there are none. */
static inline void rap_sort(void *items, size_t count, size_t item_size,
                            int (*compare)(const void *, const void *)) {
    if (count > 1) qsort(items, count, item_size, compare);
}
