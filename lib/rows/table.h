/* Rows as an aligned table for people. The first rows are held back to choose the columns' widths.
 * No value is ever cut: a wider one pushes the rest of its line along. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/rows/column.h"

typedef struct rap_text_table rap_text_table;

rap_text_table *rap_text_table_new(rap_arena *arena, const rap_field *schema);

/* Both append to `out` whatever lines are ready. */
RAP_MUST_USE rap_status rap_text_table_add(rap_text_table *table, const rap_column *batch,
                                           rap_buffer *out);
void rap_text_table_finish(rap_text_table *table, rap_buffer *out);
