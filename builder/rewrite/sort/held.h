/* Rows in memory that are waiting to become a run. */
#pragma once

#include "builder/rewrite/sort/run.h"

/* Starts as {0}. The fields are private. */
typedef struct {
    rap_buffer bytes;
    RAP_VECTOR(struct rap_held_entry) entries;
    rap_buffer spare; /* As large as the entries. */
} rap_held_rows;

/* The memory that the rows take, sorting included. */
size_t rap_held_rows_size(const rap_held_rows *held);

void rap_held_rows_add(rap_held_rows *held, const rap_sort_row *row);

/* Adds the rows to the writer in order, and empties `held`, which keeps its memory. */
RAP_MUST_USE rap_status rap_held_rows_drain(rap_held_rows *held, rap_run_writer *writer);

void rap_held_rows_free(rap_held_rows *held);
