/* SQLite groups rows by sorting them as records, which takes most of a GROUP BY's time. It skips
 * that if the table gives its rows in order, and columns sort many times faster. */
#include "lib/rows/collation.h"
#include "router/sql/session.h"

typedef struct {
    uint64_t hint; /* Orders rows as their first term does, but may tie where that does not. */
    uint32_t row;
} entry;

typedef struct {
    const rap_column *batch;
    rap_sql_order order;
} sorter;

static size_t common_prefix(const rap_column *column) {
    const uint8_t *first = NULL;
    size_t size = 0;
    for (size_t row = 0; row < column->length; row++) {
        if (rap_column_is_null(column, row)) continue;
        rap_bytes value = column->bytes[row];
        size = first ? RAP_MIN(size, value.size) : value.size;
        if (!size) break;
        if (!first) first = value.data;
        if (memcmp(first, value.data, size) == 0) continue;
        for (size = 0; first[size] == value.data[size];) size++;
    }
    return size;
}

static uint64_t hint_of_bytes(rap_bytes value, size_t skipped) {
    uint64_t word = 0;
    if (value.size >= skipped + sizeof word)
        word = rap_load_u64(value.data + skipped);
    else if (value.size > skipped)
        memcpy(&word, value.data + skipped, value.size - skipped);
    return __builtin_bswap64(word);
}

static void fill_hints(const rap_column *column, bool descending, entry *out) {
    const rap_field *field = column->field;
    bool is_integer = rap_field_slot(field) == RAP_SLOT_INT64;
    bool is_string = rap_field_slot(field) == RAP_SLOT_BYTES && field->kind != RAP_KIND_DECIMAL &&
                     !rap_collation_is_by_value(field->collation);
    size_t skipped = is_string ? common_prefix(column) : 0;
    for (uint32_t row = 0; row < column->length; row++) {
        uint64_t hint = 0;
        if (is_string)
            hint = hint_of_bytes(column->bytes[row], skipped);
        else if (is_integer && !rap_column_is_null(column, row))
            hint = (uint64_t)column->int64s[row] ^ (uint64_t)!field->is_unsigned << 63;
        out[row] = (entry){descending ? ~hint : hint, row};
    }
}

/* A stable radix sort. Returns whichever of the two arrays ends up sorted. */
static entry *sort_by_hint(entry *from, entry *to, size_t count) {
    for (unsigned shift = 0; shift < 64; shift += 8) {
        uint32_t starts[257] = {0};
        for (size_t i = 0; i < count; i++) starts[(uint8_t)(from[i].hint >> shift) + 1]++;
        if (starts[(uint8_t)(from->hint >> shift) + 1] == count) continue;
        for (size_t digit = 1; digit < 256; digit++) starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++) to[starts[(uint8_t)(from[i].hint >> shift)]++] = from[i];
        entry *sorted = to;
        to = from;
        from = sorted;
    }
    return from;
}

/* To SQLite a null is the least value. */
static int compare_entries(const void *a_pointer, const void *b_pointer, void *state) {
    const sorter *self = state;
    uint32_t a = ((const entry *)a_pointer)->row, b = ((const entry *)b_pointer)->row;
    for (size_t i = 0; i < self->order.count; i++) {
        const rap_column *column = &self->batch->children[self->order.items[i].column];
        int result = rap_column_is_null(column, b) - rap_column_is_null(column, a);
        if (!result) result = rap_column_compare(column, a, column, b);
        if (result) return self->order.items[i].descending ? RAP_COMPARE(0, result) : result;
    }
    return RAP_COMPARE(a, b);
}

/* Most ties are repeats of one text, which the stable sort has left in order. */
static bool precedes(sorter *self, const rap_bytes *texts, const entry *a, const entry *b) {
    return (texts && rap_bytes_equal(texts[a->row], texts[b->row])) ||
           compare_entries(a, b, self) < 0;
}

static void settle_ties(sorter *self, entry *entries, size_t count) {
    enum { AHEAD = 8 };
    const rap_column *column = &self->batch->children[self->order.items->column];
    bool is_one_text =
        self->order.count == 1 && !column->nulls && rap_field_slot(column->field) == RAP_SLOT_BYTES;
    const rap_bytes *texts = is_one_text ? column->bytes : NULL;
    for (size_t first = 0, end; first < count; first = end) {
        bool is_sorted = true;
        for (end = first + 1; end < count && entries[end].hint == entries[first].hint; end++) {
            if (texts && end + AHEAD < count)
                __builtin_prefetch(texts[entries[end + AHEAD].row].data);
            is_sorted = is_sorted && precedes(self, texts, &entries[end - 1], &entries[end]);
        }
        if (!is_sorted)
            qsort_r(entries + first, end - first, sizeof *entries, compare_entries, self);
    }
}

const uint32_t *rap_sql_sort(rap_arena *arena, const rap_column *batch, rap_sql_order order) {
    size_t count = batch->length;
    if (!count) return NULL;
    RAP_ARENA(scratch);
    entry *entries = RAP_NEW_RAW(&scratch, entry, 2 * count);
    fill_hints(&batch->children[order.items->column], order.items->descending, entries);
    entries = sort_by_hint(entries, entries + count, count);
    settle_ties(&(sorter){batch, order}, entries, count);
    uint32_t *rows = RAP_NEW_RAW(arena, uint32_t, count);
    for (size_t i = 0; i < count; i++) rows[i] = entries[i].row;
    return rows;
}
