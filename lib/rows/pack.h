/* The compact byte form of values, for index entries, spill files and replies between tiers. It
 * holds no types, so it must be unpacked with the field that it was packed with. It knows its own
 * end, so several may follow one another. Unpacked text and binary point into the packed bytes.
 * Bad bytes are RAP_DATA_LOSS. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/reader.h"
#include "lib/rows/column.h"

/* All rows; `count` rows from `first`; the listed rows. Each gives the same form. */
void rap_column_pack(rap_buffer *out, const rap_column *column);
void rap_column_pack_range(rap_buffer *out, const rap_column *column, size_t first, size_t count);
void rap_column_pack_rows(rap_buffer *out, const rap_column *column, const uint32_t *rows,
                          size_t count);

RAP_MUST_USE rap_status rap_column_unpack(rap_arena *arena, const rap_field *field,
                                          rap_reader *reader, rap_column *out);

/* One scalar, which may be null. Bad bytes set `reader->failed`. */
void rap_value_pack(rap_buffer *out, const rap_field *field, rap_value value);
rap_value rap_value_unpack(const rap_field *field, rap_reader *reader);
