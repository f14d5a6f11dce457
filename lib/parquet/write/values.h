/* A leaf's rows as the writer takes them: levels, and values in their physical type. */
#pragma once

#include "lib/parquet/decode.h"

/* Whole rows. A view: it owns nothing. */
typedef struct {
    size_t count;              /* Level entries. */
    const uint8_t *repetition; /* NULL if the leaf is not repeated. */
    const uint8_t *definition; /* NULL if every entry is at the leaf's maximum. */
    size_t value_count;        /* The entries that are at that maximum. */
    union {
        const uint8_t *fixed;   /* PLAIN values end to end, but a whole byte for each boolean. */
        const rap_bytes *bytes; /* Of a BYTE_ARRAY leaf. */
    };
} rap_parquet_values;

/* The bytes that one value takes in the array. */
static inline size_t rap_parquet_value_stride(const rap_parquet_leaf *leaf) {
    if (leaf->type == RAP_PARQUET_BYTE_ARRAY) return sizeof(rap_bytes);
    return leaf->type == RAP_PARQUET_BOOLEAN ? 1 : leaf->width;
}

static inline rap_bytes rap_parquet_value_at(const rap_parquet_leaf *leaf,
                                             const rap_parquet_values *values, size_t index) {
    if (leaf->type == RAP_PARQUET_BYTE_ARRAY) return values->bytes[index];
    size_t stride = rap_parquet_value_stride(leaf);
    return rap_bytes_of(values->fixed + index * stride, stride);
}

/* Turns decoded slots back into the leaf's physical type. The result may share their memory. A
 * value that the type cannot hold is an error. */
RAP_MUST_USE rap_status rap_parquet_values_of_leaf(const rap_parquet_leaf *leaf,
                                                   const rap_parquet_leaf_data *data,
                                                   rap_arena *arena, rap_parquet_values *out);

/* Splits a struct column into out[0] to out[schema->leaf_count - 1], which may share its memory.
 * The column has the type that the schema is stored as: a Variant is the struct of its parts. */
RAP_MUST_USE rap_status rap_parquet_shred(const rap_parquet_schema *schema, const rap_column *rows,
                                          rap_arena *arena, rap_parquet_values *out);

size_t rap_parquet_values_row_count(const rap_parquet_values *values);

/* Cuts up to `rows` rows from the front of `rest`, and returns them. */
rap_parquet_values rap_parquet_values_take(const rap_parquet_leaf *leaf, rap_parquet_values *rest,
                                           size_t rows);

/* The size of the values when PLAIN, with no levels. */
size_t rap_parquet_values_plain_size(const rap_parquet_leaf *leaf,
                                     const rap_parquet_values *values);
