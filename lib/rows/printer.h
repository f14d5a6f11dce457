/* Writes batches of rows to a stream as they come, in bounded memory.
 *
 *     rap_printer *printer = rap_printer_new(arena, stdout, format);
 *     RAP_TRY(rap_printer_write(printer, &batch));   // for each batch
 *     RAP_TRY(rap_printer_finish(printer));
 */
#pragma once

#include "lib/rows/column.h"

#include <stdio.h>

typedef enum { RAP_FORMAT_TABLE, RAP_FORMAT_JSONL, RAP_FORMAT_ARROW } rap_format;

/* Reads the value of --format. NULL gives a table if `stream` is a terminal, else JSON Lines. */
RAP_MUST_USE rap_status rap_format_parse(const char *name, FILE *stream, rap_format *out);

typedef struct rap_printer rap_printer;

/* The printer lasts as long as `arena`. */
rap_printer *rap_printer_new(rap_arena *arena, FILE *stream, rap_format format);

/* All batches must have one schema. Write at least one, even if it has no rows, because an Arrow
 * stream starts with its schema. The printer keeps no pointer into a batch. */
RAP_MUST_USE rap_status rap_printer_write(rap_printer *printer, const rap_column *batch);

/* Ends the output and flushes the stream. */
RAP_MUST_USE rap_status rap_printer_finish(rap_printer *printer);
