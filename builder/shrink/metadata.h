/* Takes dropped columns out of the schemas that engines keep in a footer's metadata. */
#pragma once

#include "lib/parquet/format.h"
#include "lib/rows/field.h"

typedef RAP_VECTOR(rap_parquet_key_value) rap_key_value_list;

/* The metadata for a file of `kept`, which is `original` less some columns and struct fields.
 * It may end with new text columns, which only Arrow's schema gains.
 *
 * The schemas of Arrow, Spark, Iceberg, pandas and GeoParquet are edited. One that cannot be
 * parsed is left out, and so are those of Avro, Protobuf and Thrift, whose readers then go by the
 * Parquet schema. The place of a prepared layout's directory is always left out. */
rap_key_value_list rap_shrink_metadata(const rap_parquet_footer *footer, const rap_field *original,
                                       const rap_field *kept, rap_arena *arena);
