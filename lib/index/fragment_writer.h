/* Writes a fragment: the entries of one index for some files, sorted by bucket, key, file ordinal
 * and piece. Each thread encodes and compresses a run of buckets with its own block writer, and
 * hands the blocks over in order.
 *
 *     rap_block_writer_add(blocks, key, ordinal, entry);     // many times
 *     rap_fragment_writer_take(writer, blocks);              // whenever it is their turn
 *     rap_fragment_writer_finish(writer, file_ids, count, &part);
 */
#pragma once

#include "lib/index/part.h"

typedef struct rap_block_writer rap_block_writer;

rap_block_writer *rap_block_writer_new(void);
void rap_block_writer_free(rap_block_writer *blocks);

/* `entry` is from rap_entry_put, and `ordinal` is the file's place among the fragment's file ids.
 * A key that is out of order or too long makes the next take fail. */
void rap_block_writer_add(rap_block_writer *blocks, rap_bytes key, uint32_t ordinal,
                          rap_bytes entry);

/* The compressed bytes that wait to be taken. */
size_t rap_block_writer_size(const rap_block_writer *blocks);

/* One thread uses it at a time. */
typedef struct rap_fragment_writer rap_fragment_writer;

rap_fragment_writer *rap_fragment_writer_new(rap_sink sink);

/* Writes all that was added to `blocks`, and leaves it empty and usable. It may come in the middle
 * of a key. Each take ends a block, so let some 100 KB gather if there is that much. */
RAP_MUST_USE rap_status rap_fragment_writer_take(rap_fragment_writer *writer,
                                                 rap_block_writer *blocks);

/* `file_ids` are all the files that the fragment speaks for, those with no entries too. Sets all of
 * `out` but its id. */
RAP_MUST_USE rap_status rap_fragment_writer_finish(rap_fragment_writer *writer,
                                                   const uint64_t *file_ids, size_t file_count,
                                                   rap_part *out);

/* Accepts NULL. */
void rap_fragment_writer_free(rap_fragment_writer *writer);
