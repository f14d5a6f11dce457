/* Decodes every subset of a chunk's rows, so every pattern of skipped and wanted rows, in each
 * encoding, nesting and version of page. The pages are made here, from rows that are known. */
#include "lib/parquet/codec.h"
#include "lib/parquet/write/encodings.h"
#include "tests/unit/expect.h"

TestSuite(decode, .timeout = TEST_SECONDS);

enum { ROWS = 9, LONG_ROWS = 1500, FIXED_WIDTH = 5 };

typedef enum { REQUIRED, OPTIONAL, REPEATED } nesting;

typedef struct {
    rap_parquet_type type;
    rap_parquet_encoding encoding;
    nesting nesting;
    bool is_version_2;
    bool falls_back; /* Every second page is plain. */
    size_t rows;
    size_t page_entries; /* A row of a version 1 page goes on in the next. */
} form;

typedef struct {
    form form;
    rap_arena arena;
    rap_parquet_schema schema;
    rap_parquet_values all;
    size_t *row_entries, *row_values; /* Where each row starts. */
    rap_bytes file, map;
} chunk;

/* ---- Known rows ---- */

static int64_t number_at(size_t index) {
    return (int64_t)((index / 2 + 1) * 0x9e3779b97f4a7c15) >> index / 2 % 60;
}

/* Neighbours share prefixes of many lengths, and some are empty. */
static rap_bytes text_at(rap_arena *arena, size_t index, bool is_fixed) {
    if (is_fixed) return rap_bytes_of_text(rap_arena_format(arena, "%05zu", index * 37 % 1000));
    char *text = rap_arena_format(arena, "%.*s%zu", (int)(index * 5 % 9), "prefixes", index / 2);
    return rap_bytes_of_text(index % 7 == 3 ? "" : text);
}

static void put_value(chunk *self, size_t index, rap_buffer *out) {
    int64_t number = number_at(index);
    double real = (double)number;
    rap_bytes text = text_at(&self->arena, index, self->form.type != RAP_PARQUET_BYTE_ARRAY);
    switch (self->form.type) {
    case RAP_PARQUET_BOOLEAN: rap_buffer_put_u8(out, index % 3 == 0 || index % 40 > 15); break;
    case RAP_PARQUET_INT32: rap_buffer_put_u32(out, (uint32_t)number); break;
    case RAP_PARQUET_INT64: rap_buffer_put_u64(out, (uint64_t)number); break;
    case RAP_PARQUET_DOUBLE: rap_buffer_put(out, &real, sizeof real); break;
    case RAP_PARQUET_BYTE_ARRAY: rap_buffer_put(out, &text, sizeof text); break;
    default: rap_buffer_put_bytes(out, text);
    }
}

static void make_schema(chunk *self) {
    rap_parquet_element *elements = RAP_NEW(&self->arena, rap_parquet_element, 3);
    rap_parquet_element group = {rap_bytes_of_text("c"), .has_repetition = true,
                                 .has_num_children = true, .num_children = 1};
    elements[0] = elements[1] = group;
    if (self->form.nesting == REPEATED) elements[1].repetition = RAP_PARQUET_REPEATED;
    elements[2] = (rap_parquet_element){
        group.name,
        .has_type = true,
        .has_repetition = true,
        .type = self->form.type,
        .type_length = FIXED_WIDTH,
        .repetition = self->form.nesting == REQUIRED ? RAP_PARQUET_REQUIRED : RAP_PARQUET_OPTIONAL};
    ASSERT_OK(rap_parquet_schema_build(elements, 3, (rap_parquet_schema_options){0}, &self->arena,
                                       &self->schema));
}

static void make_rows(chunk *self) {
    const rap_parquet_leaf *leaf = self->schema.leaves;
    rap_buffer repetition = {0}, definition = {0}, values = {0};
    self->row_entries = RAP_NEW(&self->arena, size_t, self->form.rows + 1);
    self->row_values = RAP_NEW(&self->arena, size_t, self->form.rows + 1);
    size_t count = 0;
    for (size_t row = 0; row < self->form.rows; row++) {
        size_t items = leaf->max_repetition ? row * 5 % 8 : 1;
        for (size_t item = 0; item < RAP_MAX(items, 1); item++) {
            size_t entry = definition.size;
            bool is_null = leaf->max_definition && (entry % 5 == 1 || entry % 200 > 170);
            rap_buffer_put_u8(&repetition, item > 0);
            rap_buffer_put_u8(&definition, items ? leaf->max_definition - is_null : 0);
            if (items && !is_null) put_value(self, count++, &values);
        }
        self->row_entries[row + 1] = definition.size;
        self->row_values[row + 1] = count;
    }
    self->all = (rap_parquet_values){.count = definition.size, .value_count = count};
    self->all.repetition = rap_buffer_release(&repetition, &self->arena).data;
    self->all.definition = rap_buffer_release(&definition, &self->arena).data;
    self->all.fixed = rap_buffer_release(&values, &self->arena).data;
}

/* ---- Their pages ---- */

static void put_page(rap_buffer *file, rap_parquet_page_header header, rap_bytes levels,
                     rap_bytes rest) {
    RAP_BUFFER(body);
    rap_buffer_put_bytes(&body, levels);
    rap_parquet_codecs *codecs = rap_parquet_codecs_new();
    ASSERT_OK(rap_parquet_compress(codecs, RAP_PARQUET_SNAPPY, 0, rest, &body));
    rap_parquet_codecs_free(codecs);
    header.uncompressed_page_size = (int32_t)(levels.size + rest.size);
    header.compressed_page_size = (int32_t)body.size;
    rap_parquet_page_header_encode(&header, file);
    rap_buffer_put_bytes(file, rap_buffer_bytes(&body));
}

static void put_delta_lengths(const rap_parquet_values *values, rap_buffer *out) {
    RAP_BUFFER(sizes);
    rap_buffer_reserve(&sizes, 0);
    for (size_t i = 0; i < values->value_count; i++)
        rap_buffer_put_u32(&sizes, (uint32_t)values->bytes[i].size);
    rap_parquet_values lengths = {.value_count = values->value_count, .fixed = sizes.data};
    rap_encode_values(out, &(rap_parquet_leaf){.type = RAP_PARQUET_INT32, .width = 4}, &lengths,
                      RAP_PARQUET_DELTA_BINARY_PACKED);
    for (size_t i = 0; i < values->value_count; i++) rap_buffer_put_bytes(out, values->bytes[i]);
}

/* The dictionary has every value in order, so a value's id is its place. */
static void put_values(chunk *self, const rap_parquet_values *page, size_t first_value,
                       rap_parquet_encoding encoding, rap_buffer *out) {
    const rap_parquet_leaf *leaf = self->schema.leaves;
    uint32_t *ids = RAP_NEW(&self->arena, uint32_t, page->value_count);
    for (size_t i = 0; i < page->value_count; i++) ids[i] = (uint32_t)(first_value + i);
    RAP_BUFFER(runs);
    switch (encoding) {
    case RAP_PARQUET_RLE_DICTIONARY:
        rap_buffer_put_u8(out, 13);
        rap_encode_ids(out, ids, page->value_count, 13, RAP_RUNS_PADDED);
        break;
    case RAP_PARQUET_RLE:
        rap_encode_levels(&runs, page->fixed, page->value_count, 1);
        rap_buffer_put_u32(out, (uint32_t)runs.size);
        rap_buffer_put_bytes(out, rap_buffer_bytes(&runs));
        break;
    case RAP_PARQUET_DELTA_LENGTH_BYTE_ARRAY: put_delta_lengths(page, out); break;
    default: rap_encode_values(out, leaf, page, encoding);
    }
}

static void put_data_page(chunk *self, const rap_parquet_values *page, size_t first_value,
                          rap_parquet_encoding encoding, rap_buffer *file) {
    const rap_parquet_leaf *leaf = self->schema.leaves;
    RAP_BUFFER(levels);
    RAP_BUFFER(rest);
    rap_parquet_page_header header = {
        .has_data = !self->form.is_version_2,
        .has_data_v2 = self->form.is_version_2,
        .data = {(int32_t)page->count, encoding, RAP_PARQUET_RLE,
                 .repetition_level_encoding = RAP_PARQUET_RLE},
        .data_v2 = {(int32_t)page->count, .num_rows = (int32_t)rap_parquet_values_row_count(page),
                    .encoding = encoding}};
    if (self->form.is_version_2) {
        header.type = RAP_PARQUET_DATA_PAGE_V2;
        if (leaf->max_repetition) rap_encode_levels(&levels, page->repetition, page->count, 1);
        header.data_v2.repetition_levels_byte_length = (int32_t)levels.size;
        if (leaf->max_definition)
            rap_encode_levels(&levels, page->definition, page->count, leaf->max_definition);
        header.data_v2.definition_levels_byte_length =
            (int32_t)levels.size - header.data_v2.repetition_levels_byte_length;
    } else {
        rap_encode_page_levels(&rest, leaf, page);
    }
    put_values(self, page, first_value, encoding, &rest);
    put_page(file, header, rap_buffer_bytes(&levels), rap_buffer_bytes(&rest));
}

static void put_data_pages(chunk *self, rap_buffer *file) {
    const rap_parquet_leaf *leaf = self->schema.leaves;
    const rap_parquet_values *all = &self->all;
    for (size_t entry = 0, value = 0, number = 0; entry < all->count; number++) {
        rap_parquet_values page = {RAP_MIN(self->form.page_entries, all->count - entry),
                                   all->repetition + entry, all->definition + entry,
                                   .fixed = all->fixed + value * rap_parquet_value_stride(leaf)};
        while (self->form.is_version_2 && entry + page.count < all->count &&
               page.repetition[page.count])
            page.count++;
        for (size_t i = 0; i < page.count; i++)
            page.value_count += page.definition[i] == leaf->max_definition;
        bool is_plain = self->form.falls_back && number % 2;
        put_data_page(self, &page, value, is_plain ? RAP_PARQUET_PLAIN : self->form.encoding, file);
        entry += page.count;
        value += page.value_count;
    }
}

static void make_file(chunk *self) {
    rap_buffer file = {0};
    rap_buffer_put_text(&file, "PAR1");
    if (self->form.encoding == RAP_PARQUET_RLE_DICTIONARY) {
        RAP_BUFFER(plain);
        rap_encode_values(&plain, self->schema.leaves, &self->all, RAP_PARQUET_PLAIN);
        rap_parquet_page_header header = {RAP_PARQUET_DICTIONARY_PAGE, .has_dictionary = true,
                                          .dictionary.num_values = (int32_t)self->all.value_count};
        put_page(&file, header, (rap_bytes){0}, rap_buffer_bytes(&plain));
    }
    put_data_pages(self, &file);
    rap_parquet_chunk column = {.has_metadata = true,
                                .metadata = {self->form.type, .codec = RAP_PARQUET_SNAPPY,
                                             .num_values = (int64_t)self->all.count,
                                             .total_compressed_size = (int64_t)file.size - 4,
                                             .data_page_offset = 4}};
    rap_parquet_footer footer = {
        .elements = (rap_parquet_element *)self->schema.elements,
        .element_count = self->schema.element_count,
        .row_groups = &(rap_parquet_row_group){&column, 1, .num_rows = (int64_t)self->form.rows},
        .row_group_count = 1};
    size_t footer_at = file.size;
    rap_parquet_footer_encode(&footer, &file);
    rap_buffer_put_u32(&file, (uint32_t)(file.size - footer_at));
    rap_buffer_put_text(&file, "PAR1");
    self->file = rap_buffer_release(&file, &self->arena);
}

static chunk make_chunk(form of) {
    chunk self = {.form = of};
    make_schema(&self);
    make_rows(&self);
    make_file(&self);
    rap_source source = rap_source_of_bytes("chunk", self.file);
    rap_parquet_file file;
    ASSERT_OK(rap_parquet_file_open(&source, (rap_parquet_schema_options){0}, &self.arena, &file));
    ASSERT_OK(rap_parquet_page_map_build(&file, NULL, 0, &self.arena, &self.map));
    return self;
}

/* ---- Decoding them. Criterion's assertions are too slow for these loops. ---- */

static void release_page(void *page) {
    rap_parquet_page_release(page);
}

static rap_status decode(const chunk *self, rap_row_runs rows, bool loads_pages, rap_arena *arena,
                         rap_parquet_values *out) {
    const rap_parquet_leaf *leaf = self->schema.leaves;
    rap_parquet_decoder *decoder = rap_parquet_decoder_of_thread();
    rap_parquet_leaf_plan plan;
    RAP_TRY(rap_parquet_page_map_find(self->map, 0, rows, arena, &plan));
    for (size_t i = 0; i < plan.page_count; i++) {
        rap_parquet_planned_page *page = &plan.pages[i];
        page->stored = rap_bytes_slice(self->file, page->range.offset, page->range.size);
        if (!loads_pages) continue;
        RAP_TRY(rap_parquet_page_load(decoder, leaf, page->codec, page->stored, &page->loaded));
        rap_arena_defer(arena, release_page, (void *)page->loaded);
        page->stored = (rap_bytes){0};
    }
    rap_parquet_leaf_data data;
    RAP_TRY(rap_parquet_decode_leaf(decoder, leaf, &plan, arena, &data));
    return rap_parquet_values_of_leaf(leaf, &data, arena, out);
}

static bool has_rows(const chunk *self, rap_row_runs rows, const rap_parquet_values *got) {
    const rap_parquet_leaf *leaf = self->schema.leaves;
    size_t entry = 0, value = 0;
    for (const rap_row_run *run = rows.items; run < rows.items + rows.count; run++) {
        size_t end = run->first + run->count;
        for (size_t i = self->row_entries[run->first]; i < self->row_entries[end]; i++, entry++)
            if (entry == got->count ||
                self->all.repetition[i] != (got->repetition ? got->repetition[entry] : 0) ||
                self->all.definition[i] !=
                    (got->definition ? got->definition[entry] : leaf->max_definition))
                return false;
        for (size_t i = self->row_values[run->first]; i < self->row_values[end]; i++, value++)
            if (value == got->value_count ||
                !rap_bytes_equal(rap_parquet_value_at(leaf, &self->all, i),
                                 rap_parquet_value_at(leaf, got, value)))
                return false;
    }
    return entry == got->count && value == got->value_count;
}

/* Bit i of `pattern` says whether the i-th stretch of rows is wanted. */
static void check_pattern(const chunk *self, uint64_t pattern, const size_t *stretches,
                          size_t count) {
    RAP_ARENA(arena);
    rap_row_run_list rows = {0};
    for (size_t i = 0, row = 0; i < count; row += stretches[i++])
        if (pattern >> i & 1) rap_row_runs_add(&arena, &rows, row, stretches[i]);
    rap_parquet_values got = {0};
    rap_status status =
        decode(self, rap_row_runs_of(&rows), __builtin_parityll(pattern), &arena, &got);
    if (!status && has_rows(self, rap_row_runs_of(&rows), &got)) return;
    form of = self->form;
    cr_assert_fail("%s as %s, nesting %d, version %d, pages of %zu, pattern %#llx: %s",
                   rap_parquet_type_name(of.type), rap_parquet_encoding_name(of.encoding),
                   of.nesting, 1 + of.is_version_2, of.page_entries, (unsigned long long)pattern,
                   status ? rap_status_message(status) : "wrong rows");
}

static void check_every_pattern(form of, const size_t *stretches, size_t count) {
    chunk self = make_chunk(of);
    for (uint64_t pattern = 1; pattern < (uint64_t)1 << count; pattern++)
        check_pattern(&self, pattern, stretches, count);
    rap_arena_free(&self.arena);
}

static void check_encoding(rap_parquet_type type, rap_parquet_encoding encoding, bool falls_back) {
    static const size_t single_rows[ROWS] = {1, 1, 1, 1, 1, 1, 1, 1, 1};
    /* They end just before, on and after the ends of bit-packed groups and of delta blocks. */
    static const size_t long_stretches[] = {31, 98, 127, 1, 600, LONG_ROWS - 857};
    for (int version = 1; version <= 2; version++) {
        for (nesting kind = REQUIRED; kind <= REPEATED; kind++) {
            form of = {type, encoding, kind, version == 2, falls_back, ROWS, .page_entries = 3};
            check_every_pattern(of, single_rows, ROWS);
            of.page_entries = 100;
            check_every_pattern(of, single_rows, ROWS);
            of.rows = LONG_ROWS;
            of.page_entries = kind == REPEATED ? 2500 : 700;
            check_every_pattern(of, long_stretches, RAP_COUNT(long_stretches));
        }
    }
}

Test(decode, plain_gives_any_rows) {
    const rap_parquet_type types[] = {RAP_PARQUET_BOOLEAN, RAP_PARQUET_INT32, RAP_PARQUET_DOUBLE,
                                      RAP_PARQUET_BYTE_ARRAY, RAP_PARQUET_FIXED_LEN_BYTE_ARRAY};
    for (size_t i = 0; i < RAP_COUNT(types); i++)
        check_encoding(types[i], RAP_PARQUET_PLAIN, false);
}

Test(decode, dictionary_gives_any_rows) {
    check_encoding(RAP_PARQUET_INT64, RAP_PARQUET_RLE_DICTIONARY, false);
    check_encoding(RAP_PARQUET_BYTE_ARRAY, RAP_PARQUET_RLE_DICTIONARY, false);
    check_encoding(RAP_PARQUET_FIXED_LEN_BYTE_ARRAY, RAP_PARQUET_RLE_DICTIONARY, false);
}

Test(decode, dictionary_that_falls_back_in_mid_chunk_gives_any_rows) {
    check_encoding(RAP_PARQUET_INT32, RAP_PARQUET_RLE_DICTIONARY, true);
    check_encoding(RAP_PARQUET_BYTE_ARRAY, RAP_PARQUET_RLE_DICTIONARY, true);
}

Test(decode, boolean_runs_give_any_rows) {
    check_encoding(RAP_PARQUET_BOOLEAN, RAP_PARQUET_RLE, false);
}

Test(decode, delta_numbers_give_any_rows) {
    check_encoding(RAP_PARQUET_INT32, RAP_PARQUET_DELTA_BINARY_PACKED, false);
    check_encoding(RAP_PARQUET_INT64, RAP_PARQUET_DELTA_BINARY_PACKED, false);
}

Test(decode, delta_lengths_give_any_rows) {
    check_encoding(RAP_PARQUET_BYTE_ARRAY, RAP_PARQUET_DELTA_LENGTH_BYTE_ARRAY, false);
}

Test(decode, delta_prefixes_give_any_rows) {
    check_encoding(RAP_PARQUET_BYTE_ARRAY, RAP_PARQUET_DELTA_BYTE_ARRAY, false);
}

Test(decode, byte_stream_split_gives_any_rows) {
    check_encoding(RAP_PARQUET_DOUBLE, RAP_PARQUET_BYTE_STREAM_SPLIT, false);
    check_encoding(RAP_PARQUET_FIXED_LEN_BYTE_ARRAY, RAP_PARQUET_BYTE_STREAM_SPLIT, false);
}

Test(decode, row_past_the_end_is_an_error) {
    chunk self = make_chunk((form){RAP_PARQUET_INT32, .rows = ROWS, .page_entries = 4});
    rap_parquet_values got;
    rap_status status =
        decode(&self, (rap_row_runs){&(rap_row_run){ROWS - 1, 2}, 1}, false, &self.arena, &got);
    cr_assert_not_null(status);
    rap_status_free(status);
    rap_arena_free(&self.arena);
}
