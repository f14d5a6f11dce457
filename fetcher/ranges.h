/* Turns the ranges that a file must give into few reads. */
#pragma once

#include "lib/store/store.h"

/* Near ranges are merged only up to this size, since a store serves several reads faster than one
 * long one. A single range may be longer. */
#define RAP_RANGES_MAX_MERGED ((uint64_t)16 << 20)

/* The most bytes that nobody wants which one file's reads take in. */
#define RAP_RANGES_MAX_WASTE ((uint64_t)16 << 20)

typedef struct {
    rap_range range;
    rap_bytes *bytes; /* Where its bytes are to be pointed at. */
} rap_wanted_range;

typedef RAP_VECTOR(rap_wanted_range) rap_wanted_ranges;
typedef RAP_VECTOR(rap_store_read) rap_read_list;

/* Sorts `wanted`, which may overlap, and lists reads that cover it, with no memory yet. Returns
 * their total size. */
uint64_t rap_ranges_merge(rap_wanted_ranges *wanted, const rap_object *object, uint64_t gap,
                          rap_arena *arena, rap_read_list *reads);

/* Gives the reads their memory, and points each wanted range at its place in it. */
void rap_ranges_place(const rap_wanted_ranges *wanted, rap_read_list *reads, rap_arena *arena);
