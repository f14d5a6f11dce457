/* Tells from a file alone how it is prepared, and where its records are.
 *
 * rap's writer leaves a directory before the footer, and names it in the footer's metadata. Errors
 * start with the file's name. */
#pragma once

#include "lib/parquet/layout/layout.h"

/* A tool that moves a prepared file's pages must leave this key out of what it writes. */
#define RAP_LAYOUT_METADATA_KEY "rap.layout"

/* Lives in an arena, at a few bytes a record. Immutable, so threads may share it. */
typedef struct rap_layout_directory rap_layout_directory;

typedef struct {
    rap_layout_kind kind;
    rap_bytes description; /* For the index and rap_layout_open. Empty for an untouched file. */
    uint32_t group_count;
    const rap_layout_directory *directory; /* NULL if there are no groups. */
    uint32_t alignment;                    /* What the records were aligned to, or 0. */
} rap_layout_found;

/* Whether rap wrote it with a directory. It reads nothing. */
bool rap_layout_is_prepared(const rap_parquet_file *file);

/* An untouched file costs no read. Another writer's file that is declared sorted, or has very small
 * pages, gets a description that holds its small dictionaries, if `page_map` is not empty: the map
 * then has the byte ranges of a key's pages, and nothing else need be read. */
RAP_MUST_USE rap_status rap_layout_detect(const rap_parquet_file *file, rap_bytes page_map,
                                          rap_arena *arena, rap_layout_found *out);

typedef RAP_VECTOR(rap_layout_record) rap_layout_record_list;

/* Appends, in order and once each, the records that hold any of `rows`, which are in the file. */
void rap_layout_find_records(const rap_layout_directory *directory, rap_row_runs rows,
                             rap_arena *arena, rap_layout_record_list *out);
