#include "builder/rewrite/metadata/categories.h"

#include "lib/base/reader.h"
#include "lib/parquet/layout/layout.h"
#include "lib/parquet/walker.h"

#include <glib.h>

/* The most bytes of categories in a prepared column, and in a plain one. */
#define MOST_PREPARED_SIZE (RAP_LAYOUT_MAX_DICTIONARY_SIZE / 4 * 3)
#define MOST_PLAIN_SIZE (32 << 20)

/* ---- Merging ---- */

static bool are_equal(const rap_categories *a, const rap_categories *b) {
    bool is_equal = a->values.count == b->values.count;
    for (size_t i = 0; is_equal && i < a->values.count; i++)
        is_equal = rap_bytes_equal(a->values.items[i], b->values.items[i]);
    return is_equal;
}

static size_t plain_size(const rap_categories *categories) {
    size_t size = 0;
    for (size_t i = 0; i < categories->values.count; i++)
        size += sizeof(uint32_t) + categories->values.items[i].size;
    return size;
}

static void interleave(rap_categories *self, const rap_categories *other, rap_arena *arena) {
    RAP_CLEANUP(rap_key_set_free) rap_key_set places = {0};
    rap_categories old = *self;
    for (size_t i = 0; i < old.values.count; i++) rap_key_set_add(&places, old.values.items[i]);
    RAP_ARENA(scratch);
    rap_categories merged = {0};
    size_t next = 0, fresh = old.values.count;
    for (size_t i = 0; i < other->values.count; i++) {
        size_t place = rap_key_set_add(&places, other->values.items[i]);
        self->is_disputed |= place + 1 < next;
        for (; place < old.values.count && next <= place; next++)
            *RAP_PUSH(&scratch, &merged.values) = old.values.items[next];
        if (place != fresh) continue;
        *RAP_PUSH(&scratch, &merged.values) = rap_arena_copy(arena, other->values.items[i]);
        fresh++;
    }
    if (fresh == old.values.count) return;
    while (next < old.values.count) *RAP_PUSH(&scratch, &merged.values) = old.values.items[next++];
    self->values.count = 0;
    for (size_t i = 0; i < merged.values.count; i++)
        *RAP_PUSH(arena, &self->values) = merged.values.items[i];
}

void rap_categories_merge(rap_categories *categories, const rap_categories *other,
                          rap_arena *arena) {
    categories->is_disputed |= other->is_disputed;
    if (categories->is_disputed || !other->values.count || are_equal(categories, other)) return;
    if (categories->is_ordered || !categories->values.count)
        interleave(categories, other, arena);
    else
        categories->is_disputed = true;
}

/* ---- Reading ---- */

const rap_embedded_field *rap_embedded_child(const rap_embedded_field *parent,
                                             const rap_field *stored, size_t child) {
    if (!parent || parent->children.count != stored->child_count ||
        stored->kind == RAP_KIND_VARIANT)
        return NULL;
    return &parent->children.items[child];
}

size_t rap_categories_most_size(const rap_categories *categories) {
    return categories->is_ordered ? MOST_PLAIN_SIZE : MOST_PREPARED_SIZE;
}

static rap_status decode_dictionary(const rap_parquet_walked_page *page, rap_parquet_codec codec,
                                    rap_arena *arena, rap_categories *out) {
    size_t size = (size_t)page->header.uncompressed_page_size;
    if (size > rap_categories_most_size(out)) {
        out->is_disputed = true;
        return RAP_OK;
    }
    uint8_t *plain = rap_arena_allocate(arena, size);
    rap_parquet_codecs *codecs = rap_parquet_codecs_new();
    rap_status status = rap_parquet_decompress(codecs, codec, page->body, plain, size);
    rap_parquet_codecs_free(codecs);
    RAP_TRY(status);
    rap_reader reader = rap_reader_of(rap_bytes_of(plain, size));
    for (int32_t i = 0; i < page->header.dictionary.num_values && !reader.failed; i++)
        *RAP_PUSH(arena, &out->values) = rap_reader_take(&reader, rap_reader_u32(&reader));
    return reader.failed ? rap_fail(RAP_DATA_LOSS, "its dictionary is corrupt") : RAP_OK;
}

static rap_status read_chunk(const rap_parquet_file *file, const rap_parquet_chunk *chunk,
                             rap_arena *arena, rap_categories *out) {
    RAP_ARENA(scratch);
    RAP_CLEANUP(rap_parquet_walker_free) rap_parquet_walker walker = {0};
    rap_parquet_walker_start(&walker, file, chunk, RAP_PARQUET_WALK_BODIES, 64 << 10);
    if (rap_parquet_walker_is_done(&walker)) return RAP_OK;
    rap_parquet_walked_page page;
    RAP_TRY(rap_parquet_walker_next(&walker, &page));
    if (page.header.type != RAP_PARQUET_DICTIONARY_PAGE) return RAP_OK;
    rap_categories found = {.is_ordered = out->is_ordered};
    RAP_TRY(decode_dictionary(&page, chunk->metadata.codec, &scratch, &found));
    rap_categories_merge(out, &found, arena);
    return RAP_OK;
}

static rap_status read_field(const rap_parquet_file *file, const rap_parquet_shape *shape,
                             const rap_embedded_field *field, rap_arena *arena,
                             rap_categories *out) {
    if (!field) return RAP_OK;
    for (size_t i = 0; i < shape->child_count; i++)
        RAP_TRY(read_field(file, &shape->children[i], rap_embedded_child(field, shape->field, i),
                           arena, out));
    size_t leaf = shape->first_leaf;
    if (!field->index_bits || rap_field_is_nested(shape->field) ||
        file->schema.leaves[leaf].type != RAP_PARQUET_BYTE_ARRAY)
        return RAP_OK;
    out[leaf].is_ordered = field->is_ordered;
    for (size_t i = 0; i < file->footer.row_group_count && !out[leaf].is_disputed; i++) {
        const rap_parquet_row_group *group = &file->footer.row_groups[i];
        if (!group->num_rows) continue;
        RAP_TRY(rap_parquet_in_column(read_chunk(file, &group->chunks[leaf], arena, &out[leaf]),
                                      file, leaf));
    }
    return RAP_OK;
}

rap_status rap_categories_read(const rap_parquet_file *file, const rap_embedded_field *schema,
                               rap_arena *arena, rap_categories **out) {
    *out = RAP_NEW(arena, rap_categories, file->schema.leaf_count);
    return read_field(file, file->schema.shape, schema, arena, *out);
}

/* ---- Writing ---- */

rap_bytes rap_category_key(const char *leaf_name, rap_bytes value, rap_buffer *buffer) {
    buffer->size = 0;
    for (; *leaf_name && *leaf_name != '.'; leaf_name++)
        rap_buffer_put_u8(buffer, (uint8_t)g_ascii_tolower(*leaf_name));
    rap_buffer_put_u8(buffer, 0);
    rap_buffer_put_bytes(buffer, value);
    return rap_buffer_bytes(buffer);
}

rap_categories rap_categories_without(const rap_categories *categories, const char *leaf_name,
                                      const rap_key_set *unwanted, rap_arena *arena) {
    if (!unwanted) return *categories;
    RAP_BUFFER(key);
    rap_categories kept = {.is_ordered = categories->is_ordered,
                           .is_disputed = categories->is_disputed};
    for (size_t i = 0; i < categories->values.count; i++)
        if (!rap_key_set_find(unwanted,
                              rap_category_key(leaf_name, categories->values.items[i], &key),
                              &(uint32_t){0}))
            *RAP_PUSH(arena, &kept.values) = categories->values.items[i];
    return kept;
}

rap_status rap_categories_fail_order(const char *column, const char *reason, const char *hint) {
    return rap_status_with_hint(rap_fail(RAP_FAILED_PRECONDITION,
                                         "the categories of `%s` would lose their order: %s",
                                         column, reason),
                                "%s", hint);
}

rap_status rap_categories_keep(const rap_categories *categories, const char *column,
                               bool is_prepared, rap_chunk_options *options) {
    bool is_free =
        options->encoding == RAP_ENCODE_DEFAULT || options->encoding == RAP_ENCODE_DICTIONARY;
    if (!categories->is_ordered && (categories->is_disputed || !is_free)) return RAP_OK;
    if (categories->is_disputed)
        return rap_categories_fail_order(
            column, "the source has them in two orders, or has too many",
            "rewrite the files of each order by themselves, or --drop the column");
    if (!categories->values.count) return RAP_OK;
    if (!is_free && options->encoding != RAP_ENCODE_SMALLEST)
        return rap_categories_fail_order(column, "only a dictionary can hold it",
                                         "give --encoding to the other columns by name");
    if (plain_size(categories) > (is_prepared ? MOST_PREPARED_SIZE : MOST_PLAIN_SIZE))
        return rap_categories_fail_order(column, "they are too many for a dictionary",
                                         "use --group to give the layout to the other columns");
    options->encoding = RAP_ENCODE_DICTIONARY;
    options->first_entries = categories->values.items;
    options->first_entry_count = categories->values.count;
    return RAP_OK;
}
