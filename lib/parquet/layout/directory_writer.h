/* Builds the directory that a prepared file carries before its footer.
 *
 *     directory = u8 version, varint alignment, sized description, varint record count, record*
 *     record    = varint rows, then for each group: varint gap since its last record, varint size
 *
 * The footer's RAP_LAYOUT_METADATA_KEY is "OFFSET SIZE CHECKSUM", in decimal. The checksum also
 * covers where the footer puts each chunk, so a directory is void once any page has moved. */
#pragma once

#include "lib/parquet/layout/description.h"
#include "lib/parquet/layout/directory.h"

#define RAP_DIRECTORY_VERSION 1

uint64_t rap_directory_checksum(rap_bytes directory, const rap_parquet_footer *footer);

/* Lives in `arena`, but for `records`, which its owner frees. */
typedef struct {
    rap_arena *arena;
    rap_layout layout;
    uint32_t alignment;
    rap_held_dictionary_list dictionaries;
    size_t held_bytes;
    rap_buffer records;
    uint64_t record_count;
    uint64_t *group_ends;
} rap_directory_writer;

/* `groups` has each leaf's, and counts only for the layouts that have records. */
rap_directory_writer rap_directory_writer_new(rap_layout_kind kind, const uint32_t *groups,
                                              size_t leaf_count, uint32_t alignment,
                                              rap_arena *arena);

/* Copies the dictionary's bytes. */
RAP_MUST_USE rap_status rap_directory_writer_hold(rap_directory_writer *writer,
                                                  rap_held_dictionary dictionary);

/* Record i's range in a group is ranges[group * count + i]. */
void rap_directory_writer_add(rap_directory_writer *writer, const uint32_t *record_rows,
                              const rap_range *ranges, size_t count);

/* Gives the bytes that go at `offset`, and returns the entry for `footer` that names them. */
rap_parquet_key_value rap_directory_writer_finish(rap_directory_writer *writer,
                                                  const rap_parquet_footer *footer, uint64_t offset,
                                                  rap_bytes *out);
