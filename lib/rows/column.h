/* Decoded values, a column at a time. A batch of rows is a column of kind RAP_KIND_STRUCT.
 *
 * A column is plain data, immutable once built. It lives in an arena, and its byte values are views
 * of memory that lasts as long as that arena, so columns share memory freely.
 *
 *   scalar            values[row], zeroed where the row is null
 *   struct, variant   children[i] has the same length, and is null wherever the parent is
 *   list, map         row's items are children[0] from offsets[row] up to offsets[row + 1]
 */
#pragma once

#include "lib/rows/field.h"

typedef struct rap_column {
    const rap_field *field;
    size_t length;
    uint8_t *nulls; /* A byte for each row, 1 if it is null. NULL if no row is. */
    union {         /* The array that rap_field_slot names. */
        void *values;
        int64_t *int64s;
        double *doubles;
        rap_int128 *int128s;
        rap_bytes *bytes;
    };
    uint32_t *offsets;           /* length + 1 of them. */
    struct rap_column *children; /* One for each child of `field`. */
} rap_column;

/* One scalar, whose type is known from elsewhere. */
typedef struct {
    bool is_null;
    union {
        int64_t int64;
        double real;
        rap_int128 int128;
        rap_bytes bytes;
    };
} rap_value;

static inline bool rap_column_is_null(const rap_column *column, size_t row) {
    return column->nulls ? column->nulls[row] : column->field->kind == RAP_KIND_NULL;
}

static inline rap_value rap_column_value(const rap_column *column, size_t row) {
    rap_value value = {.is_null = rap_column_is_null(column, row), .int128 = 0};
    switch (rap_field_slot(column->field)) {
    case RAP_SLOT_INT64: value.int64 = column->int64s[row]; break;
    case RAP_SLOT_DOUBLE: value.real = column->doubles[row]; break;
    case RAP_SLOT_INT128: value.int128 = column->int128s[row]; break;
    case RAP_SLOT_BYTES: value.bytes = column->bytes[row]; break;
    case RAP_SLOT_NONE: break;
    }
    return value;
}

/* ---- Making columns ---- */

/* `length` rows, none null, to be filled in: scalars are zero and lists empty. */
rap_column rap_column_new(rap_arena *arena, const rap_field *field, size_t length);

/* Fills in a row of a scalar column, without copying the bytes of `value`. */
void rap_column_set(rap_arena *arena, rap_column *column, size_t row, rap_value value);

/* The same for `count` rows of a column that has no nulls, and a value that is not one. */
void rap_column_fill(rap_column *column, size_t first, size_t count, rap_value value);

/* `length` nulls of any type. */
rap_column rap_column_nulls(rap_arena *arena, const rap_field *field, size_t length);

/* A scalar `length` times. */
rap_column rap_column_constant(rap_arena *arena, const rap_field *field, rap_value value,
                               size_t length);

/* ---- Choosing rows. Results share the bytes of text and binary values with their inputs. ---- */

/* Shares the arrays too. */
rap_column rap_column_slice(rap_arena *arena, const rap_column *column, size_t first, size_t count);

/* Rows may come in any order, and more than once. */
rap_column rap_column_take(rap_arena *arena, const rap_column *column, const uint32_t *rows,
                           size_t count);

/* A row of one of several columns. */
typedef struct {
    uint32_t part;
    uint32_t row;
} rap_row_ref;

/* Both need every part to have the type of `field`. */
rap_column rap_column_gather(rap_arena *arena, const rap_field *field, const rap_column *parts,
                             size_t part_count, const rap_row_ref *rows, size_t count);
rap_column rap_column_concat(rap_arena *arena, const rap_field *field, const rap_column *parts,
                             size_t part_count);

/* A copy that shares nothing with `column` but its field. */
rap_column rap_column_copy(rap_arena *arena, const rap_column *column);

/* ---- Looking at rows ---- */

/* Orders rows of two columns of one type as rap_value_compare does, nested values item by item. */
int rap_column_compare(const rap_column *a, size_t a_row, const rap_column *b, size_t b_row);

/* About the memory that the rows take: their slots and the bytes that those point to. */
size_t rap_column_size(const rap_column *column, size_t first, size_t count);
