/* Splits nested columns into leaves, one level of the type at a time. */
#include "lib/parquet/write/values.h"

#define ENDED UINT32_MAX

/* The level entries that all leaves below one field start from. */
typedef struct {
    size_t count;
    uint8_t *repetition; /* NULL above the first list. */

    /* Each entry's row in the field's column, or ENDED if a null or an empty list above has settled
     * its definition level. Both are NULL while entry i is simply row i. */
    uint32_t *rows;
    uint8_t *definition;
    uint8_t level; /* The definition level that the entries which go on have reached. */
} entries;

typedef struct {
    const rap_parquet_schema *schema;
    rap_arena *arena;
    rap_parquet_values *out;
} shredder;

static uint32_t row_of(const entries *from, size_t entry) {
    return from->rows ? from->rows[entry] : (uint32_t)entry;
}

static rap_status end_at_nulls(shredder *self, const rap_parquet_shape *shape,
                               const rap_column *column, entries *at) {
    entries from = *at;
    at->level = shape->defined;
    if (!column->nulls && column->field->kind != RAP_KIND_NULL) return RAP_OK;
    at->rows = RAP_NEW_RAW(self->arena, uint32_t, from.count);
    at->definition = RAP_NEW_RAW(self->arena, uint8_t, from.count);
    bool has_null = false;
    for (size_t i = 0; i < from.count; i++) {
        uint32_t row = row_of(&from, i);
        bool is_null = row != ENDED && rap_column_is_null(column, row);
        has_null |= is_null;
        at->rows[i] = is_null ? ENDED : row;
        at->definition[i] = row == ENDED ? from.definition[i] : from.level;
    }
    if (has_null && shape->defined == from.level)
        return rap_fail(RAP_INVALID_ARGUMENT, "column %s has a null where it is required",
                        self->schema->leaves[shape->first_leaf].name);
    return RAP_OK;
}

static entries enter_list(shredder *self, const rap_parquet_shape *item, const rap_column *list,
                          const entries *from) {
    size_t most = from->count + (list->offsets[list->length] - list->offsets[0]);
    entries to = {.repetition = RAP_NEW_RAW(self->arena, uint8_t, most),
                  .rows = RAP_NEW_RAW(self->arena, uint32_t, most),
                  .definition = RAP_NEW(self->arena, uint8_t, most),
                  .level = item->exists};
    for (size_t i = 0; i < from->count; i++) {
        uint32_t row = row_of(from, i);
        size_t first = to.count;
        if (row == ENDED || list->offsets[row] == list->offsets[row + 1]) {
            to.definition[to.count] = row == ENDED ? from->definition[i] : from->level;
            to.rows[to.count++] = ENDED;
        } else {
            for (uint32_t at = list->offsets[row]; at < list->offsets[row + 1]; at++) {
                to.repetition[to.count] = item->repetition;
                to.rows[to.count++] = at;
            }
        }
        to.repetition[first] = from->repetition ? from->repetition[i] : 0;
    }
    return to;
}

static rap_status emit_leaf(shredder *self, size_t number, const rap_column *column,
                            const entries *from) {
    rap_parquet_leaf_data data = {.count = from->count,
                                  .repetition = from->repetition,
                                  .value_count = from->count,
                                  .values = column->values};
    if (from->rows) {
        size_t words = rap_slot_size(rap_field_slot(column->field)) / sizeof(uint64_t);
        const uint8_t *slots = column->values;
        uint8_t *kept = (uint8_t *)RAP_NEW_RAW(self->arena, uint64_t, from->count * words);
        data.values = kept;
        data.definition = RAP_NEW_RAW(self->arena, uint8_t, from->count);
        data.value_count = 0;
        for (size_t i = 0; i < from->count; i++) {
            size_t row = from->rows[i];
            data.definition[i] = row == ENDED ? from->definition[i] : from->level;
            if (row == ENDED) continue;
            if (words == 1) memcpy(kept + data.value_count * 8, slots + row * 8, 8);
            if (words == 2) memcpy(kept + data.value_count * 16, slots + row * 16, 16);
            data.value_count++;
        }
    }
    return rap_parquet_values_of_leaf(&self->schema->leaves[number], &data, self->arena,
                                      &self->out[number]);
}

static rap_status shred_field(shredder *self, const rap_parquet_shape *shape,
                              const rap_column *column, entries at);

static rap_status shred_children(shredder *self, const rap_parquet_shape *shape,
                                 const rap_column *column, entries at) {
    for (size_t i = 0; i < shape->child_count; i++)
        RAP_TRY(shred_field(self, &shape->children[i], &column->children[i], at));
    return RAP_OK;
}

static rap_status shred_field(shredder *self, const rap_parquet_shape *shape,
                              const rap_column *column, entries at) {
    RAP_TRY(end_at_nulls(self, shape, column, &at));
    switch (shape->field->kind) {
    case RAP_KIND_LIST:
    case RAP_KIND_MAP:
        return shred_children(self, shape, column, enter_list(self, shape->children, column, &at));
    case RAP_KIND_STRUCT: return shred_children(self, shape, column, at);
    case RAP_KIND_VARIANT: return shred_children(self, shape->children, column, at);
    default: return emit_leaf(self, shape->first_leaf, column, &at);
    }
}

rap_status rap_parquet_shred(const rap_parquet_schema *schema, const rap_column *rows,
                             rap_arena *arena, rap_parquet_values *out) {
    shredder self = {schema, arena, out};
    return shred_children(&self, schema->shape, rows, (entries){.count = rows->length});
}
