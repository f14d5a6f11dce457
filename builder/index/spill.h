/* Sorted entries or plain bytes in a temporary file, which has no name and so outlives no process.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/source.h"

/* An entry in its place: by key, then by `order`. */
typedef struct {
    rap_bytes key;
    uint64_t order; /* The file's ordinal above the first piece of the entry's batch. */
    rap_bytes entry;
} rap_sorted_entry;

/* The entry is valid during the visit. */
typedef rap_status (*rap_sorted_visitor)(void *state, const rap_sorted_entry *entry);

/* Threads may share it. */
typedef struct rap_spill rap_spill;

/* The file is in $TMPDIR. */
RAP_MUST_USE rap_status rap_spill_open(rap_spill **out);
void rap_spill_free(rap_spill *spill); /* Accepts NULL. */

RAP_MUST_USE rap_status rap_spill_append(rap_spill *spill, rap_bytes bytes);
RAP_MUST_USE rap_status rap_spill_read(const rap_spill *spill, uint64_t offset, size_t size,
                                       uint8_t *into);

/* Writes one sorted run. `written` says where it is, once it has ended. */
typedef struct {
    rap_spill *spill;
    rap_range written;
    rap_buffer pending;
    rap_buffer last_key;
} rap_spill_writer;

/* For at most `count` entries that take `size` bytes in batches. */
rap_spill_writer rap_spill_writer_start(rap_spill *spill, size_t count, size_t size);

/* A rap_sorted_visitor. */
RAP_MUST_USE rap_status rap_spill_writer_add(void *writer, const rap_sorted_entry *entry);

/* Frees the writer's memory, even if it fails. */
RAP_MUST_USE rap_status rap_spill_writer_end(rap_spill_writer *writer);

/* Visits the entries of several runs in order, reading ahead about `memory` bytes in all. */
RAP_MUST_USE rap_status rap_spill_merge(const rap_spill *spill, const rap_range *runs, size_t count,
                                        size_t memory, rap_sorted_visitor visit, void *state);
