#include "builder/table/files.h"

#include "lib/base/pool.h"

#include <glib.h>

#define REMOTE_WIDTH 32

static bool is_absolute(const char *path) {
    const char *scheme = g_uri_peek_scheme(path);
    return path[0] == '/' || (scheme && path[strlen(scheme) + 1] == '/');
}

rap_status rap_table_resolve(rap_arena *arena, const char *root, const char *path,
                             const char **url) {
    if (is_absolute(path)) {
        RAP_TRY(rap_url_parse(arena, path, url));
        return rap_url_check_storable(*url);
    }
    if (rap_url_scheme(root) == RAP_SCHEME_HTTP) {
        g_autofree char *escaped =
            g_uri_escape_string(path, G_URI_RESERVED_CHARS_ALLOWED_IN_PATH, FALSE);
        *url = rap_url_join(arena, root, escaped);
        return RAP_OK;
    }
    *url = rap_url_join(arena, root, path);
    return rap_url_is_local(root) && strstr(*url, "./") ? rap_url_parse(arena, *url, url) : RAP_OK;
}

rap_listed_file *rap_table_add_file(rap_arena *arena, rap_listing *listing, const char *url,
                                    uint64_t size) {
    const char *path = rap_url_relative(listing->root, url);
    rap_listed_file *file = RAP_PUSH(arena, &listing->files);
    *file = (rap_listed_file){
        .object = {.url = url, .size = size, .path = path && !is_absolute(path) ? path : url}};
    return file;
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(((const rap_listed_file *)a)->object.path,
                  ((const rap_listed_file *)b)->object.path);
}

rap_status rap_table_sort_files(rap_listing *listing) {
    rap_listed_file *files = listing->files.items;
    rap_sort(files, listing->files.count, sizeof *files, compare_paths);
    for (size_t i = 1; i < listing->files.count; i++)
        if (compare_paths(&files[i - 1], &files[i]) == 0)
            return rap_status_with_hint(
                rap_fail(RAP_DATA_LOSS, "the table holds %s twice", files[i].object.url),
                "compact the table with its own engine");
    return RAP_OK;
}

size_t rap_table_width(const char *root) {
    return rap_url_is_local(root) ? rap_pool_width() : REMOTE_WIDTH;
}

rap_status rap_table_read_range(const rap_context *context, const char *url, int64_t offset,
                                int64_t size, rap_arena *arena, rap_bytes *out) {
    if (offset < 0 || offset > INT64_MAX / 2 || (uint64_t)size > RAP_TABLE_MAX_LOG_FILE_SIZE)
        return rap_fail(RAP_DATA_LOSS, "the log gives an impossible range of %s", url);
    const rap_store_read read = {.object = &(rap_object){.url = url},
                                 .offset = (uint64_t)offset,
                                 .size = (size_t)size,
                                 .into = rap_arena_allocate(arena, (size_t)size)};
    *out = rap_bytes_of(read.into, read.size);
    return rap_store_read_all(context, &read, 1);
}

rap_status rap_table_open_parquet(const rap_context *context, const char *url, rap_arena *arena,
                                  rap_parquet_file *out) {
    rap_object *object = RAP_NEW(arena, rap_object, 1);
    RAP_TRY(rap_store_stat(context, url, arena, object));
    rap_source *source = RAP_NEW(arena, rap_source, 1);
    *source = rap_store_source(context, object, arena);
    return rap_parquet_file_open(source, (rap_parquet_schema_options){0}, arena, out);
}

static void free_scan(void *scan) {
    rap_parquet_scan_free(scan);
}

rap_status rap_table_scan(const rap_context *context, const rap_parquet_file *file,
                          const rap_field *wanted, rap_table_visitor visit, void *state) {
    RAP_ARENA(arena);
    rap_parquet_selection selection = rap_parquet_select(&file->schema, wanted, &arena);
    rap_parquet_scan *scan = rap_parquet_scan_new(file, &selection, (rap_parquet_scan_options){0});
    rap_arena_defer(&arena, free_scan, scan);
    RAP_ARENA(scratch);
    while (!rap_parquet_scan_is_done(scan)) {
        RAP_TRY(rap_context_check(context));
        rap_arena_reset(&scratch);
        rap_parquet_batch batch;
        RAP_TRY(rap_parquet_scan_next(scan, &scratch, &batch));
        RAP_TRY(rap_status_prefix(visit(state, &batch, &scratch), "%s", file->source->name));
    }
    return RAP_OK;
}

rap_status rap_table_refuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *feature = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return rap_fail(RAP_UNIMPLEMENTED, "the table uses %s, which rap does not implement", feature);
}
