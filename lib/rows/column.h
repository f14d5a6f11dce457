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
