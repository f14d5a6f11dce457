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

/* How many parts there are, or 0 if it is not an array of at most `most`. */
static size_t read_parts(rap_arena *arena, rap_bytes json, size_t most, rap_literal *out) {
    size_t at = 0, count = 0;
    if (json.size > INT32_MAX) return 0;
    for (; count < most && take(json, &at, count ? ',' : '['); count++) {
        out[count] = (rap_literal){0};
        if (!read_part(arena, json, &at, &out[count].bytes)) return 0;
    }
    bool is_closed = take(json, &at, ']');
    skip_space(json, &at);
    return is_closed && at == json.size ? count : 0;
}

static rap_status refuse_array(rap_bytes json, size_t count) {
    return rap_status_with_hint(
        rap_fail(RAP_INVALID_ARGUMENT,
                 "`%.*s` is not a JSON array of %zu values, none of them null",
                 RAP_BYTES_ARGS(json), count),
        "a composite key has a value for each key column, such as [\"SE\", 42]");
}

rap_status rap_literal_split(rap_arena *arena, rap_bytes json, size_t count, rap_literal *out) {
    return read_parts(arena, json, count, out) == count ? RAP_OK : refuse_array(json, count);
}

rap_status rap_literal_split_prefix(rap_arena *arena, rap_bytes json, size_t *count,
                                    rap_literal *out) {
    size_t most = *count;
    *count = read_parts(arena, json, most, out);
    return *count ? RAP_OK : refuse_array(json, most);
}

bool rap_literal_sorts_badly_as_text(rap_literal literal) {
    RAP_ARENA(arena);
    const char *text = rap_arena_text(&arena, literal.bytes);
    return g_regex_match_simple("^(?!(19|20)(\\d\\d){1,6}$)-?(0|[1-9]\\d*)(\\.\\d+)?$", text,
                                G_REGEX_RAW, 0);
}
