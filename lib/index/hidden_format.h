/* How a list of hidden keys is stored: what its reader and its writer share.
 *
 *     list   = a part of kind 'H', u64 size of its root, u64 checksum of its root
 *     root   = secret, u64 epoch, last hide, sized key field,
 *              key count, block bits, location of each block of hashes,
 *              file count, (u64 content id, u64 epoch, row count, [2 locations: rows, owners])*,
 *              [form count, form*]
 *     hashes = (u64 high, u64 low)*         ascending; the top `block bits` choose the block
 *     rows   = run count, (gap, length)*
 *     owners = (u64 high, u64 low, rows)*
 */
#pragma once

#include "lib/index/catalog_files.h"
#include "lib/index/hidden_list.h"

enum { RAP_HIDDEN_MAX_BLOCK_BITS = 20 };

static inline size_t rap_hidden_block_of(uint32_t tag, unsigned block_bits) {
    return (size_t)((uint64_t)tag >> (32 - block_bits));
}

/* Says what to do about a damaged list. */
RAP_MUST_USE rap_status rap_hidden_with_remedy(rap_status status);
RAP_MUST_USE rap_status rap_hidden_fail_malformed(const rap_hidden_list *list);

/* The stored lists, oldest first. */
RAP_MUST_USE rap_status rap_hidden_lists_stored(const rap_dataset_folder *folder, rap_arena *arena,
                                                rap_object_list *out, uint64_t *latest);

void rap_hidden_runs_put(rap_buffer *out, rap_row_runs rows);
/* Reads the runs that follow their count. */
void rap_hidden_runs_read(rap_reader *reader, rap_row_run *out, size_t count);

/* Appends to a file's `owners` that `rows` belong to a key. */
void rap_hidden_owners_put(rap_buffer *owners, rap_hidden_hash hash, rap_row_runs rows);

/* Takes the keys that are leaving out of `owners`, and gives the rows that stay. If any leaves,
 * `*epoch` moves on, in the same way for every caller. Returns false for bad bytes. */
bool rap_hidden_owners_remove(rap_buffer *owners, rap_hidden_hashes leaving, rap_arena *arena,
                              rap_row_runs *rows, uint64_t *epoch);

/* The list's epoch once those keys have left. */
uint64_t rap_hidden_next_epoch(const rap_hidden_list *list, rap_hidden_hashes leaving);
