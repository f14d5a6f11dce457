/*   u8 format   u64 dataset   varint version   u64 request   sized key   sized row   u64 checksum
 *
 * The checksum is xxh3 of all before it. */
#include "router/cursor.h"

#include "lib/rows/schema.h"

#include <glib.h>
#include <xxhash.h>

enum { FORMAT = 1 };

uint64_t rap_cursor_digest(const rap_binding *binding) {
    const rap_query *query = binding->query;
    RAP_BUFFER(request);
    rap_buffer_put_varint(&request, query->kind);
    rap_buffer_put_varint(&request, binding->index);
    rap_buffer_put_varint(&request, query->descending);
    rap_buffer_put_sized(&request, binding->from);
    rap_buffer_put_sized(&request, binding->to);
    rap_schema_pack(&request, binding->output);
    rap_filter_pack(&request, &binding->filter);
    uint64_t digest = XXH3_64bits(request.data, request.size);
    for (size_t i = 0; binding->keys && i < query->key_count; i++) {
        digest = XXH3_64bits_withSeed(binding->keys[i].data, binding->keys[i].size, digest);
    }
    return digest;
}

static char *encode(rap_arena *arena, rap_bytes bytes) {
    g_autofree char *base64 = g_base64_encode(bytes.data, bytes.size);
    g_strdelimit(g_strdelimit(base64, "+", '-'), "/", '_');
    return rap_arena_text(arena, rap_bytes_of(base64, strcspn(base64, "=")));
}

static rap_bytes decode(rap_arena *arena, const char *text) {
    char *base64 = rap_arena_format(arena, "%s%.*s", text, (int)(-strlen(text) % 4), "===");
    g_strdelimit(g_strdelimit(base64, "-", '+'), "_", '/');
    gsize size = 0;
    if (*base64) g_base64_decode_inplace(base64, &size);
    return rap_bytes_of(base64, size);
}

const char *rap_cursor_write(rap_arena *arena, const rap_cursor *cursor) {
    RAP_BUFFER(bytes);
    rap_buffer_put_u8(&bytes, FORMAT);
    rap_buffer_put_u64(&bytes, cursor->dataset);
    rap_buffer_put_varint(&bytes, cursor->version);
    rap_buffer_put_u64(&bytes, cursor->request);
    rap_buffer_put_sized(&bytes, cursor->next.key);
    rap_buffer_put_sized(&bytes, cursor->next.row);
    rap_buffer_put_u64(&bytes, XXH3_64bits(bytes.data, bytes.size));
    return encode(arena, rap_buffer_bytes(&bytes));
}

static bool parse(rap_bytes bytes, rap_cursor *out) {
    rap_reader reader = rap_reader_of(bytes);
    uint8_t format = rap_reader_u8(&reader);
    out->dataset = rap_reader_u64(&reader);
    out->version = rap_reader_varint(&reader);
    out->request = rap_reader_u64(&reader);
    out->next.key = rap_reader_sized(&reader);
    out->next.row = rap_reader_sized(&reader);
    uint64_t checksum = rap_reader_u64(&reader);
    return !reader.failed && !rap_reader_left(&reader) && format == FORMAT && out->version &&
           checksum == XXH3_64bits(bytes.data, bytes.size - sizeof checksum);
}

rap_status rap_cursor_read(rap_arena *arena, const char *text, rap_cursor *out) {
    if (strlen(text) > RAP_CURSOR_MAX_LENGTH) {
        return rap_fail(RAP_INVALID_ARGUMENT, "the cursor is damaged: one takes at most %d MB",
                        RAP_CURSOR_MAX_LENGTH >> 20);
    }
    /* The decoder skips what is not Base64, so the text is compared with its proper form. */
    rap_bytes bytes = decode(arena, text);
    if (parse(bytes, out) && strcmp(encode(arena, bytes), text) == 0) return RAP_OK;
    return rap_status_with_hint(
        rap_fail(RAP_INVALID_ARGUMENT, "the cursor is damaged, or is not a cursor"),
        "pass the next_cursor of the page before, unchanged");
}
