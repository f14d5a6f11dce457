/* Rows in Arrow's IPC format, built from the columns. A stream is a schema, any number of batches
 * of that schema, and an end. docs/arrow-sql.md lists the Arrow type of each of ours. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/rows/column.h"

/* The schema for a stream that starts with `batch`; cast each batch to it. It is the batch's own,
 * unless a 128-bit timestamp lies beyond Arrow's nanoseconds, as the year 9999 does: then that
 * column has microseconds. */
const rap_field *rap_arrow_choose_schema(rap_arena *arena, const rap_column *batch);

/* A batch fails if a value has no place in its Arrow type, such as text that is not UTF-8. */
void rap_arrow_put_schema(rap_buffer *out, const rap_field *schema);
RAP_MUST_USE rap_status rap_arrow_put_batch(rap_buffer *out, const rap_column *batch);
void rap_arrow_put_end(rap_buffer *out);

/* A whole stream that holds one batch, with its schema chosen. */
RAP_MUST_USE rap_status rap_arrow_put_stream(rap_buffer *out, const rap_column *batch);

/* Splits what one call of put_schema or put_batch wrote into the parts that Flight sends. */
void rap_arrow_split(rap_bytes message, rap_bytes *header, rap_bytes *body);
