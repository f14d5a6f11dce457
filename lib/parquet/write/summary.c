#include "lib/parquet/write/summary.h"

/* Longer text and binary bounds are cut, and bounds that cannot be cut to the second are left out.
 */
#define SHORT_BOUND 64
#define LONGEST_BOUND 4096

typedef enum {
    ORDER_NONE,
    ORDER_SIGNED,
    ORDER_UNSIGNED,
    ORDER_FLOAT,
    ORDER_BYTES,
    ORDER_DECIMAL_BYTES,
} value_order;

typedef struct {
    rap_bytes value;
    bool is_exact;
} bound;

struct rap_page_summary {
    rap_parquet_encoding encoding;
    int64_t first_row;
    int64_t null_count;
    bool is_all_null;
    bound least, greatest;
};

static value_order order_of(const rap_parquet_leaf *leaf) {
    const rap_field *field = leaf->field;
    if (leaf->type == RAP_PARQUET_INT96 || field->kind == RAP_KIND_NULL ||
        field->annotation >= RAP_ANNOTATION_INTERVAL)
        return ORDER_NONE;
    if (field->kind == RAP_KIND_FLOAT) return ORDER_FLOAT;
    if (leaf->type >= RAP_PARQUET_BYTE_ARRAY)
        return field->kind == RAP_KIND_DECIMAL ? ORDER_DECIMAL_BYTES : ORDER_BYTES;
    return field->is_unsigned ? ORDER_UNSIGNED : ORDER_SIGNED;
}

/* A number of 1, 2, 4 or 8 bytes, moved to the top of a word. */
static inline uint64_t high_bits(rap_bytes value) {
    if (value.size == 8) return rap_load_u64(value.data);
    if (value.size == 4) return (uint64_t)rap_load_u32(value.data) << 32;
    if (value.size == 2) return (uint64_t)rap_load_u16(value.data) << 48;
    return (uint64_t)value.data[0] << 56;
}

static inline uint64_t rank_of_number(value_order order, rap_bytes value) {
    const uint64_t sign = (uint64_t)1 << 63;
    uint64_t bits = high_bits(value);
    if (order == ORDER_UNSIGNED) return bits;
    return order == ORDER_FLOAT && bits & sign ? ~bits : bits ^ sign;
}

static bool is_nan(rap_bytes value) {
    unsigned exponent_bits = value.size == 8 ? 11 : value.size == 4 ? 8 : 5;
    return high_bits(value) << 1 > UINT64_MAX << (64 - exponent_bits);
}

static int compare_decimals(rap_bytes a, rap_bytes b) {
    uint8_t a_sign = a.size && a.data[0] >= 0x80 ? 0xff : 0;
    uint8_t b_sign = b.size && b.data[0] >= 0x80 ? 0xff : 0;
    if (a_sign != b_sign) return a_sign ? -1 : 1;
    for (size_t left = RAP_MAX(a.size, b.size); left > 0; left--) {
        uint8_t a_byte = left > a.size ? a_sign : a.data[a.size - left];
        uint8_t b_byte = left > b.size ? b_sign : b.data[b.size - left];
        if (a_byte != b_byte) return RAP_COMPARE(a_byte, b_byte);
    }
    return 0;
}

static inline bool is_below(value_order order, rap_bytes a, rap_bytes b) {
    if (order == ORDER_BYTES) return rap_bytes_compare(a, b) < 0;
    if (order == ORDER_DECIMAL_BYTES) return compare_decimals(a, b) < 0;
    return rank_of_number(order, a) < rank_of_number(order, b);
}

/* Cuts between characters, so that a bound of text is still text. */
static bound shorten_least(rap_arena *arena, rap_bytes value) {
    size_t size = SHORT_BOUND;
    while (size > 0 && (value.data[size] & 0xc0) == 0x80) size--;
    return (bound){rap_arena_copy(arena, rap_bytes_slice(value, 0, size)), false};
}

/* Ends the bound at an ASCII byte and raises that, which also keeps text valid. */
static bound shorten_greatest(rap_arena *arena, rap_bytes value) {
    for (size_t size = SHORT_BOUND; size > 0; size--) {
        if (value.data[size - 1] >= 0x7f) continue;
        uint8_t *raised = rap_arena_duplicate(arena, value.data, size);
        raised[size - 1]++;
        return (bound){rap_bytes_of(raised, size), false};
    }
    return (bound){0};
}

/* The bound has no data if it would be too long. */
static bound keep_bound(const rap_chunk_summary *self, value_order order, rap_bytes value,
                        bool is_least) {
    if (order == ORDER_BYTES && self->leaf->type == RAP_PARQUET_BYTE_ARRAY &&
        value.size > SHORT_BOUND) {
        bound cut = (is_least ? shorten_least : shorten_greatest)(self->arena, value);
        if (cut.value.data) return cut;
    }
    if (value.size > LONGEST_BOUND) return (bound){0};
    uint8_t *copy = (uint8_t *)rap_arena_text(self->arena, value);
    /* The format wants a least zero to be negative and a greatest one positive. */
    if (order == ORDER_FLOAT && high_bits(value) << 1 == 0)
        copy[value.size - 1] = is_least ? 0x80 : 0;
    return (bound){rap_bytes_of(copy, value.size), true};
}

/* Engines disagree about where NaN sorts, so a chunk that has one gets no bounds. */
static bool find_bounds(const rap_chunk_summary *self, const rap_parquet_values *values,
                        struct rap_page_summary *page) {
    value_order order = order_of(self->leaf);
    if (order == ORDER_NONE) return false;
    if (values->value_count == 0) return true;
    rap_bytes least = rap_parquet_value_at(self->leaf, values, 0);
    rap_bytes greatest = least;
    for (size_t i = 1; i < values->value_count; i++) {
        rap_bytes value = rap_parquet_value_at(self->leaf, values, i);
        if (is_below(order, greatest, value))
            greatest = value;
        else if (is_below(order, value, least))
            least = value;
    }
    if (order == ORDER_FLOAT && (is_nan(least) || is_nan(greatest))) return false;
    page->least = keep_bound(self, order, least, true);
    page->greatest = keep_bound(self, order, greatest, false);
    return page->least.value.data && page->greatest.value.data;
}

void rap_chunk_summary_add(rap_chunk_summary *summary, const rap_parquet_values *page,
                           const rap_parquet_values *distinct, rap_parquet_encoding encoding) {
    struct rap_page_summary added = {.encoding = encoding,
                                     .first_row = summary->row_count,
                                     .null_count = (int64_t)(page->count - page->value_count),
                                     .is_all_null = page->value_count == 0};
    summary->lacks_bounds = summary->lacks_bounds || !find_bounds(summary, distinct, &added);
    summary->value_count += (int64_t)page->count;
    summary->row_count += (int64_t)rap_parquet_values_row_count(page);
    *RAP_PUSH(summary->arena, &summary->pages) = added;
}

static rap_parquet_statistics chunk_statistics(const rap_chunk_summary *self) {
    value_order order = order_of(self->leaf);
    rap_parquet_statistics out = {.has_null_count = true};
    for (size_t i = 0; i < self->pages.count; i++) {
        const struct rap_page_summary *page = &self->pages.items[i];
        out.null_count += page->null_count;
        if (self->lacks_bounds || page->is_all_null) continue;
        if (!out.min_value.data || is_below(order, page->least.value, out.min_value)) {
            out.min_value = page->least.value;
            out.is_min_value_exact = page->least.is_exact;
        }
        if (!out.max_value.data || is_below(order, out.max_value, page->greatest.value)) {
            out.max_value = page->greatest.value;
            out.is_max_value_exact = page->greatest.is_exact;
        }
        out.has_is_min_value_exact = out.has_is_max_value_exact = true;
    }
    return out;
}

static bool bounds_ascend(const rap_chunk_summary *self) {
    value_order order = order_of(self->leaf);
    const struct rap_page_summary *previous = NULL;
    for (size_t i = 0; i < self->pages.count; i++) {
        const struct rap_page_summary *page = &self->pages.items[i];
        if (page->is_all_null) continue;
        if (previous && (is_below(order, page->least.value, previous->least.value) ||
                         is_below(order, page->greatest.value, previous->greatest.value)))
            return false;
        previous = page;
    }
    return true;
}

static rap_parquet_column_index column_index(const rap_chunk_summary *self) {
    size_t count = self->pages.count;
    rap_parquet_column_index out = {.null_pages = RAP_NEW(self->arena, bool, count),
                                    .null_page_count = count,
                                    .min_values = RAP_NEW(self->arena, rap_bytes, count),
                                    .min_value_count = count,
                                    .max_values = RAP_NEW(self->arena, rap_bytes, count),
                                    .max_value_count = count,
                                    .boundary_order = bounds_ascend(self),
                                    .null_counts = RAP_NEW(self->arena, int64_t, count),
                                    .null_count_count = count};
    for (size_t i = 0; i < count; i++) {
        const struct rap_page_summary *page = &self->pages.items[i];
        out.null_pages[i] = page->is_all_null;
        out.min_values[i] = page->least.value;
        out.max_values[i] = page->greatest.value;
        out.null_counts[i] = page->null_count;
    }
    return out;
}

static void count_page(rap_parquet_column_metadata *out, rap_parquet_page_type type,
                       rap_parquet_encoding encoding) {
    size_t kind = 0;
    while (kind < out->encoding_stats_count && (out->encoding_stats[kind].page_type != type ||
                                                out->encoding_stats[kind].encoding != encoding))
        kind++;
    if (kind == out->encoding_stats_count)
        out->encoding_stats[out->encoding_stats_count++] =
            (rap_parquet_encoding_stats){type, encoding, 0};
    out->encoding_stats[kind].count++;

    for (size_t i = 0; i < out->encoding_count; i++)
        if (out->encodings[i] == encoding) return;
    out->encodings[out->encoding_count++] = encoding;
}

static void list_encodings(const rap_chunk_summary *self, rap_parquet_column_metadata *out) {
    enum { MOST = RAP_PARQUET_BYTE_STREAM_SPLIT + 1 };
    out->encodings = RAP_NEW(self->arena, rap_parquet_encoding, MOST);
    out->encoding_stats = RAP_NEW(self->arena, rap_parquet_encoding_stats, MOST);
    out->encodings[out->encoding_count++] = RAP_PARQUET_RLE;
    if (self->pages.count && rap_parquet_encoding_is_dictionary(self->pages.items[0].encoding))
        count_page(out, RAP_PARQUET_DICTIONARY_PAGE, RAP_PARQUET_PLAIN);
    for (size_t i = 0; i < self->pages.count; i++)
        count_page(out, RAP_PARQUET_DATA_PAGE, self->pages.items[i].encoding);
}

void rap_chunk_summary_finish(const rap_chunk_summary *summary, rap_parquet_codec codec,
                              rap_encoded_chunk *out) {
    size_t count = summary->pages.count;
    *out = (rap_encoded_chunk){
        .metadata = {.type = summary->leaf->type,
                     .path = summary->leaf->path,
                     .path_count = summary->leaf->path_count,
                     .codec = codec,
                     .num_values = summary->value_count,
                     .has_statistics = true,
                     .statistics = chunk_statistics(summary)},
        .offset_index = {.pages = RAP_NEW(summary->arena, rap_parquet_page_location, count),
                         .page_count = count},
        .has_column_index = count && !summary->lacks_bounds,
    };
    list_encodings(summary, &out->metadata);
    for (size_t i = 0; i < count; i++)
        out->offset_index.pages[i].first_row_index = summary->pages.items[i].first_row;
    if (out->has_column_index) out->column_index = column_index(summary);
}
