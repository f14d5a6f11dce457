#include "lib/rows/column.h"

#include "lib/rows/value.h"

static bool has_offsets(const rap_field *field) {
    return field->kind == RAP_KIND_LIST || field->kind == RAP_KIND_MAP;
}

/* A column with uninitialised values, offsets and children. */
static rap_column allocate(rap_arena *arena, const rap_field *field, size_t length) {
    rap_column column = {.field = field, .length = length};
    size_t width = rap_slot_size(rap_field_slot(field));
    if (width) column.values = rap_arena_allocate(arena, rap_array_size(length, width));
    if (has_offsets(field)) column.offsets = RAP_NEW_RAW(arena, uint32_t, length + 1);
    if (field->child_count) column.children = RAP_NEW_RAW(arena, rap_column, field->child_count);
    return column;
}

rap_column rap_column_new(rap_arena *arena, const rap_field *field, size_t length) {
    rap_column column = allocate(arena, field, length);
    if (column.values) memset(column.values, 0, length * rap_slot_size(rap_field_slot(field)));
    if (column.offsets) memset(column.offsets, 0, (length + 1) * sizeof *column.offsets);
    for (size_t i = 0; i < field->child_count; i++)
        column.children[i] =
            rap_column_new(arena, &field->children[i], column.offsets ? 0 : length);
    return column;
}

void rap_column_set(rap_arena *arena, rap_column *column, size_t row, rap_value value) {
    if (column->field->kind == RAP_KIND_NULL) return;
    if (value.is_null && !column->nulls) column->nulls = RAP_NEW(arena, uint8_t, column->length);
    if (column->nulls) column->nulls[row] = value.is_null;
    if (value.is_null) value.int128 = 0;
    switch (rap_field_slot(column->field)) {
    case RAP_SLOT_INT64: column->int64s[row] = value.int64; break;
    case RAP_SLOT_DOUBLE: column->doubles[row] = value.real; break;
    case RAP_SLOT_INT128: column->int128s[row] = value.int128; break;
    case RAP_SLOT_BYTES: column->bytes[row] = value.bytes; break;
    case RAP_SLOT_NONE: break;
    }
}

static void set_nulls(rap_column *column, uint8_t *nulls) {
    column->nulls = nulls;
    if (column->offsets) return;
    for (size_t i = 0; i < column->field->child_count; i++) set_nulls(&column->children[i], nulls);
}

rap_column rap_column_nulls(rap_arena *arena, const rap_field *field, size_t length) {
    rap_column column = rap_column_new(arena, field, length);
    set_nulls(&column, memset(RAP_NEW_RAW(arena, uint8_t, length), 1, length));
    return column;
}

void rap_column_fill(rap_column *column, size_t first, size_t count, rap_value value) {
    if (rap_slot_size(rap_field_slot(column->field)) == sizeof(int64_t))
        for (int64_t *at = column->int64s + first; count--; at++)
            memcpy(at, &value.int64, sizeof value.int64);
    else if (column->values)
        for (rap_bytes *at = column->bytes + first; count--; at++)
            memcpy(at, &value.bytes, sizeof value.bytes);
}

rap_column rap_column_constant(rap_arena *arena, const rap_field *field, rap_value value,
                               size_t length) {
    if (value.is_null) return rap_column_nulls(arena, field, length);
    rap_column column = allocate(arena, field, length);
    rap_column_fill(&column, 0, length, value);
    return column;
}

rap_column rap_column_slice(rap_arena *arena, const rap_column *column, size_t first,
                            size_t count) {
    if (first == 0 && count == column->length) return *column;
    const rap_field *field = column->field;
    rap_column slice = {.field = field, .length = count};
    if (column->nulls) slice.nulls = column->nulls + first;
    if (column->values)
        slice.values = (uint8_t *)column->values + first * rap_slot_size(rap_field_slot(field));
    if (has_offsets(field)) {
        const uint32_t *offsets = column->offsets + first;
        slice.offsets = RAP_NEW_RAW(arena, uint32_t, count + 1);
        for (size_t i = 0; i <= count; i++) slice.offsets[i] = offsets[i] - offsets[0];
        first = offsets[0];
        count = slice.offsets[count];
    }
    if (field->child_count) slice.children = RAP_NEW_RAW(arena, rap_column, field->child_count);
    for (size_t i = 0; i < field->child_count; i++)
        slice.children[i] = rap_column_slice(arena, &column->children[i], first, count);
    return slice;
}

static bool any_has_nulls(const rap_column *parts, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (parts[i].nulls) return true;
    return false;
}

/* Offsets have 32 bits. A list column with more items than that would fill 32 GB, so it is treated
 * as running out of memory. */
static uint32_t add_items(uint32_t total, uint32_t more) {
    if (more > UINT32_MAX - total) abort();
    return total + more;
}

static void gather_values(rap_column *out, const rap_column *parts, const rap_row_ref *rows) {
    size_t count = out->length;
    if (rap_slot_size(rap_field_slot(out->field)) == sizeof(int64_t))
        for (size_t i = 0; i < count; i++)
            memcpy(&out->int64s[i], &parts[rows[i].part].int64s[rows[i].row], sizeof(int64_t));
    else
        for (size_t i = 0; i < count; i++)
            memcpy(&out->bytes[i], &parts[rows[i].part].bytes[rows[i].row], sizeof(rap_bytes));
}

/* Fills in the offsets of `out`, and gives the items of its rows. */
static const rap_row_ref *gather_items(rap_arena *scratch, rap_column *out, const rap_column *parts,
                                       const rap_row_ref *rows) {
    out->offsets[0] = 0;
    for (size_t i = 0; i < out->length; i++) {
        const uint32_t *range = &parts[rows[i].part].offsets[rows[i].row];
        out->offsets[i + 1] = add_items(out->offsets[i], range[1] - range[0]);
    }
    rap_row_ref *items = RAP_NEW_RAW(scratch, rap_row_ref, out->offsets[out->length]);
    for (size_t i = 0; i < out->length; i++) {
        uint32_t item = parts[rows[i].part].offsets[rows[i].row];
        for (uint32_t at = out->offsets[i]; at < out->offsets[i + 1]; at++)
            items[at] = (rap_row_ref){rows[i].part, item++};
    }
    return items;
}

rap_column rap_column_gather(rap_arena *arena, const rap_field *field, const rap_column *parts,
                             size_t part_count, const rap_row_ref *rows, size_t count) {
    rap_column out = allocate(arena, field, count);
    if (any_has_nulls(parts, part_count)) {
        out.nulls = RAP_NEW_RAW(arena, uint8_t, count);
        for (size_t i = 0; i < count; i++)
            out.nulls[i] = rap_column_is_null(&parts[rows[i].part], rows[i].row);
    }
    if (out.values) gather_values(&out, parts, rows);
    if (!field->child_count) return out;

    RAP_ARENA(scratch);
    if (out.offsets) {
        rows = gather_items(&scratch, &out, parts, rows);
        count = out.offsets[count];
    }
    rap_column *inner = RAP_NEW_RAW(&scratch, rap_column, part_count);
    for (size_t i = 0; i < field->child_count; i++) {
        for (size_t p = 0; p < part_count; p++)
            inner[p] = parts[p].children ? parts[p].children[i] : (rap_column){0};
        out.children[i] =
            rap_column_gather(arena, &field->children[i], inner, part_count, rows, count);
    }
    return out;
}

rap_column rap_column_take(rap_arena *arena, const rap_column *column, const uint32_t *rows,
                           size_t count) {
    RAP_ARENA(scratch);
    rap_row_ref *refs = RAP_NEW_RAW(&scratch, rap_row_ref, count);
    for (size_t i = 0; i < count; i++) refs[i] = (rap_row_ref){0, rows[i]};
    return rap_column_gather(arena, column->field, column, 1, refs, count);
}

/* Copies a part's own arrays to the rows of `out` that start at `at`. */
static void append_part(rap_column *out, size_t at, const rap_column *part) {
    size_t width = rap_slot_size(rap_field_slot(out->field));
    if (out->nulls && part->nulls)
        memcpy(out->nulls + at, part->nulls, part->length);
    else if (out->nulls)
        memset(out->nulls + at, out->field->kind == RAP_KIND_NULL, part->length);
    if (width) memcpy((uint8_t *)out->values + at * width, part->values, part->length * width);
    if (!out->offsets) return;
    for (size_t i = 0; i < part->length; i++)
        out->offsets[at + i + 1] =
            add_items(out->offsets[at + i], part->offsets[i + 1] - part->offsets[i]);
}

/* The rows of a child that belong to the rows of `column`. */
static rap_column child_in_use(rap_arena *arena, const rap_column *column, size_t child) {
    if (!column->length) return (rap_column){0};
    if (!has_offsets(column->field)) return column->children[child];
    uint32_t first = column->offsets[0];
    return rap_column_slice(arena, &column->children[child], first,
                            column->offsets[column->length] - first);
}

static rap_column join(rap_arena *arena, const rap_field *field, const rap_column *parts,
                       size_t part_count) {
    size_t length = 0;
    for (size_t p = 0; p < part_count; p++) length += parts[p].length;
    rap_column out = allocate(arena, field, length);
    if (any_has_nulls(parts, part_count)) out.nulls = RAP_NEW_RAW(arena, uint8_t, length);
    if (out.offsets) out.offsets[0] = 0;
    for (size_t p = 0, at = 0; p < part_count; at += parts[p++].length)
        if (parts[p].length) append_part(&out, at, &parts[p]);
    if (!field->child_count) return out;

    RAP_ARENA(scratch);
    rap_column *inner = RAP_NEW_RAW(&scratch, rap_column, part_count);
    for (size_t i = 0; i < field->child_count; i++) {
        for (size_t p = 0; p < part_count; p++) inner[p] = child_in_use(&scratch, &parts[p], i);
        out.children[i] = join(arena, &field->children[i], inner, part_count);
    }
    return out;
}

rap_column rap_column_concat(rap_arena *arena, const rap_field *field, const rap_column *parts,
                             size_t part_count) {
    if (part_count == 1 && parts->field == field) return *parts;
    return join(arena, field, parts, part_count);
}

static void own_bytes(rap_arena *arena, rap_column *column) {
    for (size_t i = 0; i < column->field->child_count; i++) own_bytes(arena, &column->children[i]);
    if (rap_field_slot(column->field) != RAP_SLOT_BYTES) return;
    size_t total = 0;
    for (size_t i = 0; i < column->length; i++) total += column->bytes[i].size;
    uint8_t *at = rap_arena_allocate(arena, total);
    for (size_t i = 0; i < column->length; i++) {
        rap_bytes *value = &column->bytes[i];
        value->data = value->size ? memcpy(at, value->data, value->size) : NULL;
        at += value->size;
    }
}

rap_column rap_column_copy(rap_arena *arena, const rap_column *column) {
    rap_column copy = join(arena, column->field, column, 1);
    own_bytes(arena, &copy);
    return copy;
}

static int compare_items(const rap_column *a, size_t a_row, const rap_column *b, size_t b_row) {
    uint32_t a_item = a->offsets[a_row], a_end = a->offsets[a_row + 1];
    uint32_t b_item = b->offsets[b_row], b_end = b->offsets[b_row + 1];
    for (; a_item < a_end && b_item < b_end; a_item++, b_item++) {
        int order = rap_column_compare(a->children, a_item, b->children, b_item);
        if (order) return order;
    }
    return RAP_COMPARE(a_end - a_item, b_end - b_item);
}

int rap_column_compare(const rap_column *a, size_t a_row, const rap_column *b, size_t b_row) {
    const rap_field *field = a->field;
    if (!rap_field_is_nested(field))
        return rap_value_compare(field, rap_column_value(a, a_row), rap_column_value(b, b_row));
    bool a_null = rap_column_is_null(a, a_row), b_null = rap_column_is_null(b, b_row);
    if (a_null || b_null) return a_null - b_null;
    if (has_offsets(field)) return compare_items(a, a_row, b, b_row);
    for (size_t i = 0; i < field->child_count; i++) {
        int order = rap_column_compare(&a->children[i], a_row, &b->children[i], b_row);
        if (order) return order;
    }
    return 0;
}

size_t rap_column_size(const rap_column *column, size_t first, size_t count) {
    const rap_field *field = column->field;
    rap_slot slot = rap_field_slot(field);
    size_t size = count * (1 + rap_slot_size(slot));
    if (slot == RAP_SLOT_BYTES)
        for (size_t i = first; i < first + count; i++) size += column->bytes[i].size;
    if (has_offsets(field) && count) {
        size += count * sizeof *column->offsets;
        count = column->offsets[first + count] - column->offsets[first];
        first = column->offsets[first];
    }
    for (size_t i = 0; count && i < field->child_count; i++)
        size += rap_column_size(&column->children[i], first, count);
    return size;
}
