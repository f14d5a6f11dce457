/* The Arrow type that stands for each of ours. */
#pragma once

#include "lib/rows/field.h"

/* The numbers are those of the union Type in Arrow's Schema.fbs. */
typedef enum {
    RAP_ARROW_NULL = 1,
    RAP_ARROW_INT = 2,
    RAP_ARROW_FLOAT = 3,
    RAP_ARROW_BINARY = 4,
    RAP_ARROW_UTF8 = 5,
    RAP_ARROW_BOOL = 6,
    RAP_ARROW_DECIMAL = 7,
    RAP_ARROW_DATE = 8,
    RAP_ARROW_TIME = 9,
    RAP_ARROW_TIMESTAMP = 10,
    RAP_ARROW_LIST = 12,
    RAP_ARROW_STRUCT = 13,
    RAP_ARROW_FIXED_BINARY = 15,
    RAP_ARROW_MAP = 17,
} rap_arrow_id;

typedef struct {
    rap_arrow_id id;
    size_t width; /* The bytes of a value, if that is a fixed number. */
} rap_arrow_type;

rap_arrow_type rap_arrow_type_of(const rap_field *field);
