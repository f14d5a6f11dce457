/* Memory that is freed all at once. An arena belongs to one thread at a time: parallel tasks each
 * fill their own, and the caller then adopts them. Allocation never returns NULL.
 *
 *     RAP_ARENA(scratch);                       // freed when it goes out of scope
 *     int *numbers = RAP_NEW(&scratch, int, 8); // zeroed
 */
#pragma once

#include "lib/base/bytes.h"
#include "lib/base/memory.h"

/* Starts as {0}, and may be moved by assignment. The fields are private. */
typedef struct rap_arena {
    uint8_t *next;
    size_t room;
    size_t held;
    struct rap_arena_block *blocks;
    struct rap_arena_cleanup *cleanups;
} rap_arena;

#define RAP_ARENA(name) RAP_CLEANUP(rap_arena_free) rap_arena name = {0}

/* A zeroed array, and one that is left uninitialised. */
#define RAP_NEW(arena, type, count) ((type *)rap_arena_zeroed(arena, count, sizeof(type)))
#define RAP_NEW_RAW(arena, type, count)                                                            \
    ((type *)rap_arena_allocate(arena, rap_array_size(count, sizeof(type))))

/* Uninitialised and aligned to 16 bytes. */
void *rap_arena_allocate(rap_arena *arena, size_t size) __attribute__((malloc, returns_nonnull));
void *rap_arena_zeroed(rap_arena *arena, size_t count, size_t size)
    __attribute__((malloc, returns_nonnull));

void *rap_arena_duplicate(rap_arena *arena, const void *data, size_t size);
rap_bytes rap_arena_copy(rap_arena *arena, rap_bytes bytes);

/* A copy with a NUL after it. */
char *rap_arena_text(rap_arena *arena, rap_bytes bytes);
char *rap_arena_format(rap_arena *arena, const char *format, ...) RAP_PRINTF(2);

/* Calls cleanup(object) when the arena is freed or reset, the latest first. */
void rap_arena_defer(rap_arena *arena, void (*cleanup)(void *object), void *object);

/* Takes over all that `other` holds, and leaves it empty. */
void rap_arena_adopt(rap_arena *arena, rap_arena *other);

/* The bytes that the arena has taken from the heap. */
size_t rap_arena_size(const rap_arena *arena);

/* Both leave the arena empty and usable. A reset keeps one block for reuse. */
void rap_arena_reset(rap_arena *arena);
void rap_arena_free(rap_arena *arena);
