#include "builder/index/file_bounds.h"

#include "lib/index/entry.h"
#include "lib/index/key.h"

typedef struct {
    int64_t min;
    int64_t max;
    uint64_t null_count;
} extent;

static bool is_trusted(const rap_parquet_leaf *leaf) {
    const rap_field *field = leaf->field;
    return (leaf->type == RAP_PARQUET_INT32 || leaf->type == RAP_PARQUET_INT64) &&
           leaf->max_repetition == 0 && rap_field_slot(field) == RAP_SLOT_INT64 &&
           (field->kind == RAP_KIND_DATE || field->kind == RAP_KIND_TIMESTAMP ||
            (field->kind == RAP_KIND_INT && !field->is_unsigned && field->bits >= 32));
}

static int64_t load(rap_bytes plain) {
    return plain.size == 4 ? (int32_t)rap_load_u32(plain.data) : (int64_t)rap_load_u64(plain.data);
}

/* False unless every row group has whole statistics, and one has a value. */
static bool measure(const rap_parquet_file *file, size_t leaf, extent *out) {
    size_t width = file->schema.leaves[leaf].width;
    *out = (extent){INT64_MAX, INT64_MIN, 0};
    for (size_t i = 0; i < file->footer.row_group_count; i++) {
        const rap_parquet_row_group *group = &file->footer.row_groups[i];
        if (group->num_rows == 0) continue;
        const rap_parquet_statistics *stats = &group->chunks[leaf].metadata.statistics;
        if (!stats->has_null_count || stats->null_count < 0 ||
            stats->null_count >= group->num_rows || stats->min_value.size != width ||
            stats->max_value.size != width)
            return false;
        int64_t min = load(stats->min_value), max = load(stats->max_value);
        if (min > max) return false;
        *out = (extent){RAP_MIN(out->min, min), RAP_MAX(out->max, max),
                        out->null_count + (uint64_t)stats->null_count};
    }
    return out->min <= out->max;
}

static void put_extent(rap_buffer *out, const rap_field *field, extent measured) {
    RAP_BUFFER(min);
    RAP_BUFFER(max);
    rap_key_put(&min, field, (rap_value){.int64 = measured.min});
    rap_key_put(&max, field, (rap_value){.int64 = measured.max});
    rap_bounds_put(out, &(rap_stored_bounds){measured.null_count, rap_buffer_bytes(&min),
                                             rap_buffer_bytes(&max)});
}

void rap_file_bounds_fill(const rap_parquet_file *file, rap_arena *arena, rap_file_record *record) {
    const rap_parquet_shape *root = file->schema.shape;
    RAP_VECTOR(rap_field) fields = {0};
    RAP_BUFFER(bounds);
    for (size_t i = 0; i < root->child_count && fields.count < RAP_FILE_BOUNDS_MAX_COLUMNS; i++) {
        const rap_parquet_shape *column = &root->children[i];
        extent measured;
        if (rap_field_is_nested(column->field) || column->leaf_count != 1 ||
            !is_trusted(&file->schema.leaves[column->first_leaf]) ||
            !measure(file, column->first_leaf, &measured))
            continue;
        *RAP_PUSH(arena, &fields) = *column->field;
        put_extent(&bounds, column->field, measured);
    }
    if (!fields.count) return;
    record->bounds_schema = rap_field_struct(arena, fields.items, fields.count);
    record->bounds = rap_buffer_release(&bounds, arena);
}
