/* A part whose blocks are each one file's details (see file.c), then the pages of the list.
 *
 *     root   = count and locations of the earlier pages, then the last page
 *     page   = (sized file, u8 format, [omission], schema number, [sized schema],
 *               location of its details)*
 *
 * Files are in path order. Schemas are numbered in order of first use, and each is spelled out
 * where it is first used. A location is a varint offset, a varint size and a u64 checksum. The
 * format is the one that the record was made in; a table of format 1 leaves it out. Its
 * top bit says that an omission follows. */
#include "lib/index/file_table.h"

#include "lib/base/reader.h"
#include "lib/base/vector.h"

#include <glib.h>
#include <pthread.h>

enum { PAGE_SIZE = 4 << 20, READ_WINDOW = 8 << 20, HAS_OMISSION = 0x80 };

/* ---- Writing ---- */

typedef struct {
    rap_bytes bytes;
    int64_t number; /* -1 until it is written. */
} distinct_schema;

typedef struct {
    const char *path;
    rap_bytes file;
    uint8_t format;
    rap_omission omission;
    distinct_schema *schema;
    rap_block_location details;
} listed_file;

struct rap_file_table_writer {
    pthread_mutex_t lock;
    rap_part_writer part;
    rap_arena arena;
    RAP_VECTOR(listed_file) files;
    GHashTable *schemas; /* GBytes to distinct_schema. */
    int64_t schemas_written;
};

rap_file_table_writer *rap_file_table_writer_new(rap_sink sink) {
    rap_file_table_writer *writer = rap_allocate_zeroed(1, sizeof *writer);
    pthread_mutex_init(&writer->lock, NULL);
    writer->part = (rap_part_writer){.sink = sink, .kind = RAP_PART_FILE_TABLE};
    writer->schemas =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    return writer;
}

void rap_file_table_writer_free(rap_file_table_writer *writer) {
    if (!writer) return;
    g_hash_table_destroy(writer->schemas);
    free(writer->files.items);
    rap_arena_free(&writer->arena);
    pthread_mutex_destroy(&writer->lock);
    free(writer);
}

static distinct_schema *intern_schema(rap_file_table_writer *writer, rap_bytes bytes) {
    GBytes *wanted = g_bytes_new_static(bytes.data, bytes.size);
    distinct_schema *schema = g_hash_table_lookup(writer->schemas, wanted);
    g_bytes_unref(wanted);
    if (schema) return schema;
    schema = RAP_NEW(&writer->arena, distinct_schema, 1);
    *schema = (distinct_schema){rap_arena_copy(&writer->arena, bytes), -1};
    g_hash_table_insert(writer->schemas, g_bytes_new_static(schema->bytes.data, bytes.size),
                        schema);
    return schema;
}

rap_status rap_file_table_writer_add(rap_file_table_writer *writer, const rap_file_record *record) {
    RAP_BUFFER(plain);
    RAP_BUFFER(stored);
    rap_file_details_put(&plain, record);
    if (plain.size > RAP_BLOCK_MAX_SIZE)
        return rap_fail(RAP_RESOURCE_EXHAUSTED, "the page map of %s is over %zu MB",
                        record->file.path, RAP_BLOCK_MAX_SIZE >> 20);
    listed_file listed = {.details = rap_block_compress(&stored, rap_buffer_bytes(&plain))};
    listed.format = record->file.is_format_1 ? 1 : RAP_FORMAT_VERSION;
    listed.omission = record->file.omission;
    plain.size = 0;
    rap_file_put(&plain, &record->file);

    pthread_mutex_lock(&writer->lock);
    rap_status status =
        rap_part_write_stored(&writer->part, rap_buffer_bytes(&stored), &listed.details.offset);
    listed.path = rap_arena_text(&writer->arena, rap_bytes_of_text(record->file.path));
    listed.file = rap_arena_copy(&writer->arena, rap_buffer_bytes(&plain));
    listed.schema = intern_schema(writer, record->file.schema);
    *RAP_PUSH(NULL, &writer->files) = listed;
    pthread_mutex_unlock(&writer->lock);
    return status;
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(((const listed_file *)a)->path, ((const listed_file *)b)->path);
}

static void put_listed(rap_file_table_writer *writer, rap_buffer *page, const listed_file *listed) {
    bool is_new = listed->schema->number < 0;
    if (is_new) listed->schema->number = writer->schemas_written++;
    rap_buffer_put_sized(page, listed->file);
    rap_buffer_put_u8(page, listed->format | (listed->omission.row_count ? HAS_OMISSION : 0));
    if (listed->omission.row_count) rap_omission_put(page, &listed->omission);
    rap_buffer_put_varint(page, listed->schema->number);
    if (is_new) rap_buffer_put_sized(page, listed->schema->bytes);
    rap_block_location_put(page, listed->details);
}

rap_status rap_file_table_writer_finish(rap_file_table_writer *writer, rap_part *out) {
    size_t count = writer->files.count, page_count = 0;
    rap_sort(writer->files.items, count, sizeof(listed_file), compare_paths);
    RAP_BUFFER(page);
    RAP_BUFFER(locations);
    for (size_t i = 0; i < count; i++) {
        if (page.size >= PAGE_SIZE) {
            rap_block_location location;
            RAP_TRY(rap_part_write_block(&writer->part, rap_buffer_bytes(&page), &location));
            rap_block_location_put(&locations, location);
            page_count++;
            page.size = 0;
        }
        put_listed(writer, &page, &writer->files.items[i]);
    }
    RAP_BUFFER(root);
    rap_buffer_put_varint(&root, page_count);
    rap_buffer_put_bytes(&root, rap_buffer_bytes(&locations));
    rap_buffer_put_bytes(&root, rap_buffer_bytes(&page));
    RAP_TRY(rap_part_write_root(&writer->part, rap_buffer_bytes(&root), out));
    out->file_count = count;
    return RAP_OK;
}

/* ---- Reading ---- */

typedef struct {
    const rap_part_file *source;
    uint32_t format;
    rap_arena *arena;
    RAP_VECTOR(rap_file) files;
    RAP_VECTOR(rap_block_location) records;
    RAP_VECTOR(rap_bytes) schemas;
    rap_bytes last_constants;
    bool repeats_paths;
} list_reader;

static rap_status read_listed(list_reader *list, rap_reader *reader) {
    rap_bytes stored = rap_reader_sized(reader);
    uint8_t format = list->format == 1 ? 1 : rap_reader_u8(reader);
    rap_omission omission = format & HAS_OMISSION ? rap_omission_read(reader) : (rap_omission){0};
    uint64_t schema = rap_reader_varint(reader);
    if (schema == list->schemas.count)
        *RAP_PUSH(list->arena, &list->schemas) = rap_reader_sized(reader);
    *RAP_PUSH(list->arena, &list->records) = rap_block_location_read(reader);
    if (reader->failed || schema >= list->schemas.count)
        return rap_part_fail_malformed(list->source, "its list of files is malformed");

    const rap_file *last = list->files.count ? &list->files.items[list->files.count - 1] : NULL;
    rap_bytes constants = rap_file_stored_constants(stored);
    bool shares = last && rap_bytes_equal(constants, list->last_constants);
    list->last_constants = constants;
    rap_file file;
    RAP_TRY(rap_status_prefix(
        rap_file_read(stored, shares ? last->constants : NULL, list->arena, &file), "%s",
        list->source->url));
    int order = last ? strcmp(last->path, file.path) : -1;
    if (order > 0) return rap_part_fail_malformed(list->source, "its files are out of order");
    list->repeats_paths |= order == 0;
    file.is_format_1 = format == 1;
    file.omission = omission;
    file.schema = list->schemas.items[schema];
    *RAP_PUSH(list->arena, &list->files) = file;
    return RAP_OK;
}

static rap_status read_page(list_reader *list, rap_bytes page) {
    for (rap_reader reader = rap_reader_of(page); rap_reader_left(&reader);)
        RAP_TRY(read_listed(list, &reader));
    return RAP_OK;
}

static rap_status read_list(list_reader *list, const rap_context *context, rap_bytes root) {
    RAP_ARENA(scratch);
    rap_reader reader = rap_reader_of(root);
    size_t page_count = rap_reader_count(&reader);
    rap_block_read *pages = RAP_NEW(&scratch, rap_block_read, page_count);
    for (size_t i = 0; i < page_count; i++)
        pages[i] = (rap_block_read){list->source, rap_block_location_read(&reader), {0}};
    if (reader.failed) return rap_part_fail_malformed(list->source, "its root is malformed");
    RAP_TRY(rap_part_read_blocks(context, pages, page_count, &scratch));
    for (size_t i = 0; i < page_count; i++) {
        RAP_BUFFER(page);
        RAP_TRY(rap_block_read_open(&pages[i], &page));
        RAP_TRY(read_page(list, rap_buffer_release(&page, list->arena)));
    }
    return read_page(list, rap_reader_rest(&reader));
}

rap_status rap_file_table_open(const rap_context *context, const char *url, const rap_part *part,
                               rap_arena *arena, rap_file_table *out) {
    *out = (rap_file_table){
        .source = {rap_arena_text(arena, rap_bytes_of_text(url)), *part, RAP_PART_FILE_TABLE}};
    RAP_BUFFER(root);
    list_reader list = {.source = &out->source, .arena = arena};
    RAP_TRY(rap_part_read_root(&out->source, context, &root, &list.format));
    size_t expected = RAP_MIN(part->file_count, root.size);
    RAP_RESERVE(arena, &list.files, RAP_MIN(expected, (size_t)1 << 20));
    RAP_RESERVE(arena, &list.records, RAP_MIN(expected, (size_t)1 << 20));
    RAP_TRY(read_list(&list, context, rap_buffer_release(&root, arena)));
    if (list.files.count != part->file_count)
        return rap_part_fail_malformed(&out->source, "it has the wrong number of files");
    out->files = list.files.items;
    out->records = list.records.items;
    out->count = list.files.count;
    out->repeats_paths = list.repeats_paths;
    return RAP_OK;
}

rap_status rap_file_table_decode(const rap_file_table *table, size_t ordinal, rap_bytes stored,
                                 rap_arena *arena, rap_file_record *out) {
    RAP_BUFFER(plain);
    RAP_TRY(rap_block_read_open(&(rap_block_read){&table->source, table->records[ordinal], stored},
                                &plain));
    out->file = table->files[ordinal];
    return rap_status_prefix(
        rap_file_details_read(rap_arena_copy(arena, rap_buffer_bytes(&plain)), arena, out), "%s",
        table->source.url);
}

rap_status rap_file_table_each_stored(const rap_file_table *table, const rap_context *context,
                                      rap_stored_record_visitor visit, void *state) {
    for (size_t first = 0; first < table->count;) {
        RAP_TRY(rap_context_check(context));
        RAP_ARENA(window);
        RAP_VECTOR(rap_block_read) reads = {0};
        for (size_t size = 0, i = first; i < table->count && size < READ_WINDOW; i++) {
            *RAP_PUSH(&window, &reads) = (rap_block_read){&table->source, table->records[i], {0}};
            size += table->records[i].size;
        }
        RAP_TRY(rap_part_read_blocks(context, reads.items, reads.count, &window));
        for (size_t i = 0; i < reads.count; i++)
            RAP_TRY(visit(state, first++, reads.items[i].stored));
    }
    return RAP_OK;
}

typedef struct {
    const rap_file_table *table;
    rap_file_record_visitor visit;
    void *state;
} decoding_walk;

static rap_status decode_and_visit(void *state, size_t ordinal, rap_bytes stored) {
    const decoding_walk *walk = state;
    RAP_ARENA(arena);
    rap_file_record record;
    RAP_TRY(rap_file_table_decode(walk->table, ordinal, stored, &arena, &record));
    return walk->visit ? walk->visit(walk->state, &record) : RAP_OK;
}

rap_status rap_file_table_each(const rap_file_table *table, const rap_context *context,
                               rap_file_record_visitor visit, void *state) {
    return rap_file_table_each_stored(table, context, decode_and_visit,
                                      &(decoding_walk){table, visit, state});
}
