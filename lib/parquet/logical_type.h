/* What an element's annotations mean. Private to lib/parquet. */
#pragma once

#include "lib/parquet/schema.h"

typedef enum {
    RAP_PARQUET_GROUP_STRUCT,
    RAP_PARQUET_GROUP_LIST,
    RAP_PARQUET_GROUP_MAP,
    RAP_PARQUET_GROUP_VARIANT,
} rap_parquet_group_kind;

rap_parquet_group_kind rap_parquet_group_kind_of(const rap_parquet_element *element);
void rap_parquet_group_annotate(rap_parquet_element *element, rap_parquet_group_kind kind);

/* Sets the type in `field`, and leaves its name, id and nullability. */
RAP_MUST_USE rap_status rap_parquet_scalar_of_element(const rap_parquet_element *element,
                                                      rap_parquet_schema_options options,
                                                      rap_field *field);

/* An element with the name, id and repetition of `field`, and nothing else. */
rap_parquet_element rap_parquet_element_named(const rap_field *field);
