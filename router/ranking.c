#include "router/ranking.h"

#include "lib/rows/collation.h"

#include <glib.h>
#include <math.h>

void rap_ranking_clear(rap_ranking *ranking) {
    rap_arena_free(&ranking->arena);
    free(ranking->rows);
    *ranking = (rap_ranking){.binding = ranking->binding};
}

/* ---- Order ---- */

static uint64_t double_hint(double value) {
    if (isnan(value)) return UINT64_MAX;
    value += 0.0; /* Turns -0.0 into 0.0. */
    uint64_t bits = rap_load_u64(&value);
    return bits >> 63 ? ~bits : bits | (uint64_t)1 << 63;
}

/* Exact for values of 64 bits. Wider ones all get the same hint, and are compared in full. */
static uint64_t order_hint(const rap_column *column, size_t row) {
    switch (rap_field_slot(column->field)) {
    case RAP_SLOT_INT64:
        return (uint64_t)column->int64s[row] ^ (uint64_t)!column->field->is_unsigned << 63;
    case RAP_SLOT_DOUBLE: return double_hint(column->doubles[row]);
    default: return 0;
    }
}

static rap_value order_value(const rap_ranking *ranking, const rap_ranked_row *row, size_t column) {
    size_t first = row->source.part * ranking->binding->order_count;
    return rap_column_value(ranking->order_columns[first + column], row->source.row);
}

/* Compares what the hints leave open. */
static int compare_order_values(const rap_ranking *ranking, const rap_ranked_row *a,
                                const rap_ranked_row *b) {
    const rap_binding *binding = ranking->binding;
    for (size_t i = 0; i < binding->order_count; i++) {
        const rap_field *field = binding->order[i].field;
        if (!i && rap_slot_size(rap_field_slot(field)) == 8) continue;
        rap_value left = order_value(ranking, a, i), right = order_value(ranking, b, i);
        if (left.is_null != right.is_null) return left.is_null - right.is_null;
        if (left.is_null) continue;
        int result = rap_collation_sorts_by_value(field->collation)
                         ? rap_spelling_compare_exactly(left.bytes, right.bytes)
                         : rap_value_compare(field, left, right);
        if (result) return binding->query->descending ? RAP_COMPARE(0, result) : result;
    }
    return 0;
}

static inline int compare_rows(const void *a_pointer, const void *b_pointer, void *state) {
    const rap_ranking *ranking = state;
    const rap_ranked_row *a = a_pointer, *b = b_pointer;
    if (a->key_number != b->key_number) return RAP_COMPARE(a->key_number, b->key_number);
    if (a->order_is_null != b->order_is_null) return a->order_is_null - b->order_is_null;
    if (a->order_hint != b->order_hint) return RAP_COMPARE(a->order_hint, b->order_hint);
    int result = ranking->binding->order_count ? compare_order_values(ranking, a, b) : 0;
    if (result) return result;
    if (a->file_step != b->file_step) return RAP_COMPARE(a->file_step, b->file_step);
    return RAP_COMPARE(a->step, b->step);
}

/* Rows mostly come in order, so each key's are checked before they are sorted. */
static void sort_rows(rap_ranking *ranking, rap_ranked_row *rows, size_t count) {
    for (size_t first = 0, end; first < count; first = end) {
        bool is_sorted = true;
        for (end = first + 1; end < count && rows[end].key_number == rows[first].key_number;
             end++) {
            is_sorted = is_sorted && compare_rows(&rows[end - 1], &rows[end], ranking) < 0;
        }
        if (!is_sorted) qsort_r(rows + first, end - first, sizeof *rows, compare_rows, ranking);
    }
}

/* Merges the sorted rows from `middle` into those before, from the back, so that rows which stay
 * ahead of all the new ones are not touched. */
static void merge_rows(rap_ranking *ranking, size_t middle) {
    rap_ranked_row *rows = ranking->rows;
    size_t left = middle, right = ranking->count - middle;
    if (!left || !right || compare_rows(&rows[left - 1], &rows[left], ranking) < 0) return;
    RAP_ARENA(scratch);
    rap_ranked_row *added = rap_arena_duplicate(&scratch, rows + middle, right * sizeof *rows);
    for (size_t at = ranking->count; right;) {
        bool takes_old = left && compare_rows(&rows[left - 1], &added[right - 1], ranking) > 0;
        rows[--at] = takes_old ? rows[--left] : added[--right];
    }
}

/* ---- Positions ---- */

static rap_position position_of(const rap_ranking *ranking, const rap_ranked_row *row,
                                uint64_t step, rap_arena *arena) {
    const rap_binding *binding = ranking->binding;
    rap_order_part *order = RAP_NEW(arena, rap_order_part, binding->order_count);
    RAP_BUFFER(encoded);
    for (size_t i = 0; i < binding->order_count; i++) {
        rap_value value = order_value(ranking, row, i);
        order[i].class = value.is_null ? RAP_ORDER_NULL : RAP_ORDER_VALUE;
        if (value.is_null) continue;
        encoded.size = 0;
        rap_key_put_order(&encoded, binding->order[i].field, value);
        order[i].value = rap_arena_copy(arena, rap_buffer_bytes(&encoded));
    }
    return (rap_position){row->origin->key,
                          rap_position_row(arena, binding->query->descending, order,
                                           binding->order_count, row->origin->path, step)};
}

static uint64_t rows_given_before(rap_page_start start, const rap_ranked_row *row) {
    return rap_bytes_equal(row->origin->key, start.position.key) ? start.key_rows : 0;
}

/* The rows of a row's key up to and with it, in this page and those before. */
static uint64_t count_key_rows(const rap_ranking *ranking, rap_page_start start, size_t row) {
    size_t first = row;
    while (first && ranking->rows[first - 1].key_number == ranking->rows[row].key_number) first--;
    return row - first + 1 + rows_given_before(start, &ranking->rows[row]);
}

bool rap_ranking_ends_key(const rap_ranking *ranking, rap_page_start start, size_t row) {
    uint64_t limit = ranking->binding->query->limit_per_key;
    return limit && count_key_rows(ranking, start, row) >= limit;
}

rap_page_start rap_ranking_start_after(const rap_ranking *ranking, rap_page_start start, size_t row,
                                       rap_arena *arena) {
    const rap_query *query = ranking->binding->query;
    const rap_ranked_row *last = &ranking->rows[row];
    if (rap_ranking_ends_key(ranking, start, row))
        return (rap_page_start){.position = rap_position_after_key(arena, last->origin->key,
                                                                   query->kind == RAP_QUERY_RANGE)};
    rap_position position = position_of(ranking, last, last->step + 1, arena);
    position.key = rap_arena_copy(arena, position.key);
    return (rap_page_start){position,
                            query->limit_per_key ? count_key_rows(ranking, start, row) : 0};
}

static size_t count_before(const rap_ranking *ranking, const rap_ranked_row *rows, size_t count,
                           rap_position position) {
    if (!position.key.size) return 0;
    RAP_ARENA(scratch);
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const rap_ranked_row *row = &rows[middle];
        if (rap_position_compare(position_of(ranking, row, row->step, &scratch), position) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

size_t rap_ranking_count_before(const rap_ranking *ranking, rap_position position) {
    return count_before(ranking, ranking->rows, ranking->count, position);
}

/* ---- Adding rows ---- */

static void set_parts(rap_ranking *ranking, rap_column *parts, size_t count) {
    const rap_path *order = ranking->binding->order;
    ranking->parts = parts;
    ranking->part_count = count;
    size_t width = ranking->binding->order_count;
    ranking->order_columns = RAP_NEW_RAW(&ranking->arena, const rap_column *, count *width);
    for (size_t part = 0; part < count; part++)
        for (size_t i = 0; i < width; i++)
            ranking->order_columns[part * width + i] = rap_path_column(&order[i], &parts[part]);
}

static void make_room(rap_ranking *ranking, const rap_spans *spans) {
    size_t part_count = ranking->part_count + spans->part_count;
    rap_column *parts = RAP_NEW_RAW(&ranking->arena, rap_column, part_count);
    for (size_t i = 0; i < part_count; i++) {
        parts[i] =
            i < ranking->part_count ? ranking->parts[i] : spans->parts[i - ranking->part_count];
    }
    set_parts(ranking, parts, part_count);
    ranking->rows =
        rap_reallocate(ranking->rows, ranking->count + spans->row_count + 1, sizeof *ranking->rows);
}

static const uint64_t *row_numbers(const rap_span *span, rap_arena *arena) {
    if (span->rows.numbers) return span->rows.numbers;
    uint64_t *numbers = RAP_NEW(arena, uint64_t, span->rows.count);
    rap_row_runs runs = span->asked;
    for (size_t run = 0, row = 0; run < runs.count; run++) {
        for (uint64_t i = 0; i < runs.items[run].count && row < span->rows.count; i++) {
            numbers[row++] = runs.items[run].first + i;
        }
    }
    return numbers;
}

/* Keys come in order, so a span's is that of the last row or a later one. */
static uint32_t number_key(const rap_ranking *ranking, rap_bytes key) {
    if (!ranking->count) return 0;
    const rap_ranked_row *last = &ranking->rows[ranking->count - 1];
    return last->key_number + !rap_bytes_equal(last->origin->key, key);
}

static void add_span(rap_ranking *ranking, const rap_span *span, uint32_t first_part) {
    bool descending = ranking->binding->query->descending;
    const rap_located *located = span->located;
    rap_row_origin *origin = RAP_NEW_RAW(&ranking->arena, rap_row_origin, 1);
    *origin = (rap_row_origin){located->start.key, located->path};
    rap_ranked_row row = {.key_number = number_key(ranking, origin->key),
                          .file_step = descending ? ~located->rank : located->rank,
                          .source.part = first_part + span->rows.part,
                          .origin = origin};
    size_t width = ranking->binding->order_count;
    const rap_column *order = width ? ranking->order_columns[row.source.part * width] : NULL;
    const uint64_t *numbers = row_numbers(span, &ranking->arena);
    for (uint32_t i = 0; i < span->rows.count; i++) {
        uint32_t place = descending ? span->rows.count - 1 - i : i;
        row.source.row = span->rows.first + place;
        row.step = rap_position_step(numbers[place], descending);
        if (order) {
            row.order_is_null = rap_column_is_null(order, row.source.row);
            row.order_hint = row.order_is_null ? 0 : order_hint(order, row.source.row);
            if (descending) row.order_hint = ~row.order_hint;
        }
        ranking->rows[ranking->count++] = row;
    }
}

static void limit_each_key(rap_ranking *ranking, rap_page_start start, uint64_t limit) {
    size_t count = 0;
    uint64_t key_rows = 0;
    for (size_t i = 0, key = SIZE_MAX; i < ranking->count; i++) {
        rap_ranked_row row = ranking->rows[i];
        if (row.key_number != key) key_rows = rows_given_before(start, &row);
        key = row.key_number;
        if (key_rows++ < limit) ranking->rows[count++] = row;
    }
    ranking->count = count;
}

bool rap_ranking_add(rap_ranking *ranking, const rap_spans *spans, rap_page_start start,
                     size_t limit) {
    uint32_t first_part = (uint32_t)ranking->part_count;
    size_t old_count = ranking->count;
    make_room(ranking, spans);
    for (size_t i = 0; i < spans->count; i++) {
        if (spans->items[i].rows.count) add_span(ranking, &spans->items[i], first_part);
    }
    rap_ranked_row *added = ranking->rows + old_count;
    sort_rows(ranking, added, ranking->count - old_count);
    size_t passed = count_before(ranking, added, ranking->count - old_count, start.position);
    ranking->count -= passed;
    if (passed) memmove(added, added + passed, (ranking->count - old_count) * sizeof *added);
    merge_rows(ranking, old_count);
    uint64_t limit_per_key = ranking->binding->query->limit_per_key;
    if (limit_per_key) limit_each_key(ranking, start, limit_per_key);

    bool has_surplus = ranking->count > limit;
    if (has_surplus) ranking->count = limit;
    return has_surplus;
}

/* ---- Taking rows ---- */

static bool is_one_run(const rap_ranked_row *rows, size_t count) {
    for (size_t i = 1; i < count; i++) {
        if (rows[i].source.part != rows[0].source.part ||
            rows[i].source.row != rows[0].source.row + i) {
            return false;
        }
    }
    return true;
}

rap_column rap_ranking_rows(rap_ranking *ranking, size_t count) {
    rap_arena *arena = &ranking->arena;
    const rap_ranked_row *rows = ranking->rows;
    if (!count) return rap_column_new(arena, ranking->binding->fields, 0);
    if (is_one_run(rows, count)) {
        return rap_column_slice(arena, &ranking->parts[rows->source.part], rows->source.row, count);
    }
    rap_row_ref *sources = RAP_NEW_RAW(arena, rap_row_ref, count);
    for (size_t i = 0; i < count; i++) sources[i] = rows[i].source;
    return rap_column_gather(arena, ranking->binding->fields, ranking->parts, ranking->part_count,
                             sources, count);
}

const uint32_t *rap_ranking_key_indexes(rap_ranking *ranking) {
    uint32_t *indexes = RAP_NEW_RAW(&ranking->arena, uint32_t, ranking->count);
    const rap_ranked_row *rows = ranking->rows;
    for (size_t i = 0; i < ranking->count; i++)
        indexes[i] = i && rows[i].key_number == rows[i - 1].key_number
                         ? indexes[i - 1]
                         : rap_position_batch_index(rows[i].origin->key);
    return indexes;
}

size_t rap_ranking_count_within(const rap_ranking *ranking, uint64_t most, uint64_t *size) {
    size_t count = 0;
    for (*size = 0; count < ranking->count; count++) {
        rap_row_ref source = ranking->rows[count].source;
        size_t row_size = rap_column_size(&ranking->parts[source.part], source.row, 1);
        if (count && *size + row_size > most) break;
        *size += row_size;
    }
    return count;
}

/* `copies` maps each origin that was copied before to its copy. */
static const rap_row_origin *copy_origin(rap_arena *arena, GHashTable *copies,
                                         const rap_row_origin *origin,
                                         const rap_row_origin *previous_copy) {
    rap_row_origin *copy = g_hash_table_lookup(copies, origin);
    if (copy) return copy;
    copy = RAP_NEW_RAW(arena, rap_row_origin, 1);
    bool has_same_key = previous_copy && rap_bytes_equal(previous_copy->key, origin->key);
    copy->key = has_same_key ? previous_copy->key : rap_arena_copy(arena, origin->key);
    copy->path = rap_arena_text(arena, rap_bytes_of_text(origin->path));
    g_hash_table_insert(copies, (gpointer)origin, copy);
    return copy;
}

void rap_ranking_compact(rap_ranking *ranking) {
    rap_ranking fresh = {.binding = ranking->binding, .count = ranking->count};
    rap_column gathered = rap_ranking_rows(ranking, ranking->count);
    rap_column *part = RAP_NEW(&fresh.arena, rap_column, 1);
    *part = rap_column_copy(&fresh.arena, &gathered);
    set_parts(&fresh, part, 1);

    g_autoptr(GHashTable) copies = g_hash_table_new(NULL, NULL);
    const rap_row_origin *latest = NULL, *copy = NULL;
    for (size_t i = 0; i < fresh.count; i++) {
        rap_ranked_row *row = &ranking->rows[i];
        if (row->origin != latest) copy = copy_origin(&fresh.arena, copies, row->origin, copy);
        latest = row->origin;
        row->source = (rap_row_ref){0, (uint32_t)i};
        row->origin = copy;
    }
    fresh.rows = ranking->rows;
    ranking->rows = NULL;
    rap_ranking_clear(ranking);
    *ranking = fresh;
}
