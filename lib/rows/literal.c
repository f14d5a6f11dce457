#include "lib/rows/value.h"

#include <glib.h>
#include <json-c/json.h>

static void skip_space(rap_bytes json, size_t *at) {
    while (*at < json.size && g_ascii_isspace(json.data[*at])) ++*at;
}

static bool take(rap_bytes json, size_t *at, char mark) {
    skip_space(json, at);
    if (*at == json.size || json.data[*at] != (uint8_t)mark) return false;
    ++*at;
    return true;
}

static bool read_string(rap_arena *arena, rap_bytes json, size_t *at, rap_bytes *out) {
    json_tokener *tokener = json_tokener_new();
    json_object *string =
        json_tokener_parse_ex(tokener, (const char *)json.data + *at, (int)(json.size - *at));
    *at += json_tokener_get_parse_end(tokener);
    json_tokener_free(tokener);
    if (!string) return false;
    *out = rap_arena_copy(arena, rap_bytes_of(json_object_get_string(string),
                                              (size_t)json_object_get_string_len(string)));
    json_object_put(string);
    return true;
}

/* Numbers keep their spelling, because json-c would clamp a long one to 64 bits. */
static bool read_part(rap_arena *arena, rap_bytes json, size_t *at, rap_bytes *out) {
    skip_space(json, at);
    if (*at < json.size && json.data[*at] == '"') return read_string(arena, json, at, out);
    size_t start = *at;
    while (*at < json.size && !g_ascii_isspace(json.data[*at]) &&
           !strchr(",[]{}\"'", json.data[*at]))
        ++*at;
    *out = rap_bytes_slice(json, start, *at - start);
    return out->size && !rap_bytes_equal(*out, rap_bytes_of_text("null"));
}

rap_status rap_literal_split(rap_arena *arena, rap_bytes json, size_t count, rap_literal *out) {
    size_t at = 0;
    bool is_valid = json.size <= INT32_MAX;
    for (size_t i = 0; is_valid && i < count; i++) {
        out[i] = (rap_literal){0};
        is_valid = take(json, &at, i ? ',' : '[') && read_part(arena, json, &at, &out[i].bytes);
    }
    is_valid = is_valid && take(json, &at, ']');
    skip_space(json, &at);
    if (is_valid && at == json.size) return RAP_OK;
    return rap_status_with_hint(
        rap_fail(RAP_INVALID_ARGUMENT,
                 "`%.*s` is not a JSON array of %zu values, none of them null",
                 RAP_BYTES_ARGS(json), count),
        "a composite key has a value for each key column, such as [\"SE\", 42]");
}
