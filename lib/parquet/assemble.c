/* A field's nulls and list offsets come from the levels of its first leaf. Each other leaf must
 * then agree with them on how many values there are. */
#include "lib/parquet/assemble.h"

#include "lib/parquet/unshred.h"

typedef struct {
    const rap_parquet_leaf_data *leaves;
    rap_arena *arena;
} assembler;

static rap_status fail_mismatch(const rap_parquet_shape *shape) {
    return rap_fail(RAP_DATA_LOSS, "column `%s` is corrupt: its levels do not fit its rows",
                    shape->field->name);
}

static bool starts_value(const rap_parquet_shape *shape, const rap_parquet_leaf_data *data,
                         size_t entry) {
    return (!data->repetition || data->repetition[entry] <= shape->repetition) &&
           (!data->definition || data->definition[entry] >= shape->exists);
}

static bool find_flat_nulls(const rap_parquet_shape *shape, const rap_parquet_leaf_data *data,
                            uint8_t *restrict nulls) {
    const uint8_t *restrict levels = data->definition;
    uint8_t defined = shape->defined, any = 0;
    for (size_t i = 0, count = data->count; i < count; i++) any |= nulls[i] = levels[i] < defined;
    return any;
}

/* Returns false unless the leaf has out->length values of this field. */
static bool find_nulls(const assembler *self, const rap_parquet_shape *shape, rap_column *out) {
    const rap_parquet_leaf_data *data = &self->leaves[shape->first_leaf];
    bool may_have_nulls = data->definition && shape->defined > shape->exists;
    if (out->length > data->count) return false;
    uint8_t *nulls = may_have_nulls ? RAP_NEW_RAW(self->arena, uint8_t, out->length) : NULL;
    if (!data->repetition) {
        if (data->count != out->length) return false;
        if (nulls && find_flat_nulls(shape, data, nulls)) out->nulls = nulls;
        return true;
    }
    size_t found = 0;
    for (size_t i = 0; i < data->count; i++) {
        if (!starts_value(shape, data, i)) continue;
        if (found == out->length) return false;
        if (nulls && (nulls[found] = data->definition[i] < shape->defined)) out->nulls = nulls;
        found++;
    }
    return found == out->length && (data->count == 0 || data->repetition[0] == 0);
}

static inline __attribute__((always_inline)) void
spread(const uint8_t *nulls, size_t length, const uint8_t *dense, size_t size, uint8_t *out) {
    static const uint8_t zeros[16];
    for (size_t i = 0; i < length; i++) {
        memcpy(out + i * size, nulls[i] ? zeros : dense, size);
        dense += nulls[i] ? 0 : size;
    }
}

static rap_status assemble_scalar(const assembler *self, const rap_parquet_shape *shape,
                                  rap_column *out) {
    const rap_parquet_leaf_data *data = &self->leaves[shape->first_leaf];
    size_t size = rap_slot_size(rap_field_slot(shape->field)), present = out->length;
    for (size_t i = 0; out->nulls && i < out->length; i++) present -= out->nulls[i];
    if (present != data->value_count) return fail_mismatch(shape);
    out->values = out->nulls ? rap_arena_allocate(self->arena, out->length * size) : data->values;
    if (out->nulls && size == 8) spread(out->nulls, out->length, data->values, 8, out->values);
    if (out->nulls && size == 16) spread(out->nulls, out->length, data->values, 16, out->values);
    return RAP_OK;
}

static rap_status assemble(const assembler *self, const rap_parquet_shape *shape, size_t length,
                           rap_column *out);

static rap_status assemble_list(const assembler *self, const rap_parquet_shape *shape,
                                rap_column *out) {
    const rap_parquet_leaf_data *data = &self->leaves[shape->first_leaf];
    out->offsets = RAP_NEW_RAW(self->arena, uint32_t, out->length + 1);
    uint32_t items = 0;
    size_t lists = 0;
    for (size_t i = 0; i < data->count; i++) {
        if (starts_value(shape, data, i)) out->offsets[lists++] = items;
        if (!starts_value(shape->children, data, i)) continue;
        if (lists == 0 || (out->nulls && out->nulls[lists - 1])) return fail_mismatch(shape);
        items++;
    }
    out->offsets[lists] = items;
    out->children = RAP_NEW_RAW(self->arena, rap_column, 1);
    return assemble(self, shape->children, items, out->children);
}

static bool is_null_with_parent(const rap_column *parent, const rap_column *child) {
    for (size_t i = 0; parent->nulls && i < parent->length; i++) {
        if (parent->nulls[i] && !rap_column_is_null(child, i)) return false;
    }
    return true;
}

static rap_status assemble_children(const assembler *self, const rap_parquet_shape *shape,
                                    rap_column *out) {
    out->children = RAP_NEW_RAW(self->arena, rap_column, shape->child_count);
    for (size_t i = 0; i < shape->child_count; i++) {
        RAP_TRY(assemble(self, &shape->children[i], out->length, &out->children[i]));
        if (!is_null_with_parent(out, &out->children[i])) return fail_mismatch(&shape->children[i]);
    }
    return RAP_OK;
}

static rap_status assemble_variant(const assembler *self, const rap_parquet_shape *shape,
                                   rap_column *out) {
    rap_column stored;
    RAP_TRY(assemble(self, shape->children, out->length, &stored));
    return rap_status_prefix(rap_parquet_unshred(&stored, self->arena, out), "column `%s`",
                             shape->field->name);
}

static rap_status assemble(const assembler *self, const rap_parquet_shape *shape, size_t length,
                           rap_column *out) {
    *out = (rap_column){.field = shape->field, .length = length};
    if (shape->field->kind == RAP_KIND_NULL) return RAP_OK;
    if (!find_nulls(self, shape, out)) return fail_mismatch(shape);
    switch (shape->field->kind) {
    case RAP_KIND_LIST:
    case RAP_KIND_MAP: return assemble_list(self, shape, out);
    case RAP_KIND_STRUCT: return assemble_children(self, shape, out);
    case RAP_KIND_VARIANT: return assemble_variant(self, shape, out);
    default: return assemble_scalar(self, shape, out);
    }
}

rap_status rap_parquet_assemble(const rap_parquet_selection *selection,
                                const rap_parquet_leaf_data *leaves, size_t row_count,
                                rap_arena *arena, rap_column *out) {
    *out = (rap_column){.field = selection->root, .length = row_count};
    return assemble_children(&(assembler){leaves, arena}, selection->shape, out);
}
