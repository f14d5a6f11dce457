/* A part that describes the data files of one index run. Opening it reads the list of files; each
 * file's record is a range read of its own. */
#pragma once

#include "lib/index/file.h"
#include "lib/index/part.h"

typedef struct rap_file_table_writer rap_file_table_writer;

rap_file_table_writer *rap_file_table_writer_new(rap_sink sink);

/* Threads may add records at once, in any order. Nothing of `record` is kept. */
RAP_MUST_USE rap_status rap_file_table_writer_add(rap_file_table_writer *writer,
                                                  const rap_file_record *record);

/* Sets all of `out` but its id. */
RAP_MUST_USE rap_status rap_file_table_writer_finish(rap_file_table_writer *writer, rap_part *out);

/* Accepts NULL. */
void rap_file_table_writer_free(rap_file_table_writer *writer);

/* Immutable, so threads may share it. It lives in the arena that it was opened in. */
typedef struct {
    rap_part_file source;
    const rap_file *files; /* In byte order of path. */
    const rap_block_location *records;
    size_t count;
    bool repeats_paths; /* All but one record of such a path must have been removed. */
} rap_file_table;

RAP_MUST_USE rap_status rap_file_table_open(const rap_context *context, const char *url,
                                            const rap_part *part, rap_arena *arena,
                                            rap_file_table *out);

/* Decodes the record of one file from the stored bytes at `records[ordinal]`. It points into the
 * table and `arena`. */
RAP_MUST_USE rap_status rap_file_table_decode(const rap_file_table *table, size_t ordinal,
                                              rap_bytes stored, rap_arena *arena,
                                              rap_file_record *out);

/* Reads and decodes every record, in bounded memory. A record is valid during its visit. With no
 * visitor, that only checks them. */
typedef rap_status (*rap_file_record_visitor)(void *state, const rap_file_record *record);
RAP_MUST_USE rap_status rap_file_table_each(const rap_file_table *table, const rap_context *context,
                                            rap_file_record_visitor visit, void *state);

/* The same without checking or decoding. */
typedef rap_status (*rap_stored_record_visitor)(void *state, size_t ordinal, rap_bytes stored);
RAP_MUST_USE rap_status rap_file_table_each_stored(const rap_file_table *table,
                                                   const rap_context *context,
                                                   rap_stored_record_visitor visit, void *state);
