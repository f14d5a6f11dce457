#include "lib/rows/json.h"

#include "lib/rows/value.h"
#include "lib/rows/variant.h"

#include <glib.h>
#include <math.h>

static inline bool is_plain(uint8_t byte) {
    return byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\';
}

/* Appends the character that starts `text`, and returns its length. Every control character is
 * escaped, so that the output is safe on a terminal. */
static size_t put_special(rap_buffer *out, rap_bytes text) {
    gunichar character = text.data[0];
    if (character >= 0x80)
        character = g_utf8_get_char_validated((const char *)text.data, (gssize)text.size);
    if (!g_unichar_validate(character)) {
        rap_buffer_put_text(out, "\\ufffd");
        return 1;
    }
    size_t length = (size_t)g_utf8_skip[text.data[0]];
    if (character == '"' || character == '\\' || character == '\n' || character == '\t') {
        rap_buffer_put_u8(out, '\\');
        rap_buffer_put_u8(out, character == '\n'   ? 'n'
                               : character == '\t' ? 't'
                                                   : (uint8_t)character);
    } else if (character < 0xa0 || character == 0x2028 || character == 0x2029) {
        rap_buffer_format(out, "\\u%04x", character);
    } else {
        rap_buffer_put(out, text.data, length);
    }
    return length;
}

void rap_json_put_string(rap_buffer *out, rap_bytes text) {
    rap_buffer_put_u8(out, '"');
    for (size_t at = 0; at < text.size;) {
        size_t start = at;
        while (at < text.size && is_plain(text.data[at])) at++;
        rap_buffer_put(out, text.data + start, at - start);
        if (at < text.size) at += put_special(out, rap_bytes_slice(text, at, text.size - at));
    }
    rap_buffer_put_u8(out, '"');
}

void rap_json_put_strings(rap_buffer *out, const char *const *texts, size_t count) {
    rap_buffer_put_u8(out, '[');
    for (size_t i = 0; i < count; i++) {
        if (i) rap_buffer_put_u8(out, ',');
        rap_json_put_string(out, rap_bytes_of_text(texts[i]));
    }
    rap_buffer_put_u8(out, ']');
}

static void put_as_string(rap_buffer *out, const rap_field *field, rap_value value) {
    if (field->kind == RAP_KIND_TEXT && !value.is_null) {
        rap_json_put_string(out, value.bytes);
        return;
    }
    rap_buffer_put_u8(out, '"');
    rap_value_format(out, field, value);
    rap_buffer_put_u8(out, '"');
}

void rap_json_put_scalar(rap_buffer *out, const rap_field *field, rap_value value) {
    if (value.is_null || field->kind == RAP_KIND_BOOL || field->kind == RAP_KIND_INT ||
        (field->kind == RAP_KIND_FLOAT && isfinite(value.real)))
        rap_value_format(out, field, value);
    else
        put_as_string(out, field, value);
}

static rap_status put_struct(rap_buffer *out, const rap_column *column, size_t row) {
    rap_buffer_put_u8(out, '{');
    for (size_t i = 0; i < column->field->child_count; i++) {
        if (i) rap_buffer_put_u8(out, ',');
        rap_json_put_string(out, rap_bytes_of_text(column->field->children[i].name));
        rap_buffer_put_u8(out, ':');
        RAP_TRY(rap_json_put_row(out, &column->children[i], row));
    }
    rap_buffer_put_u8(out, '}');
    return RAP_OK;
}

static rap_status put_entry(rap_buffer *out, const rap_column *map, size_t item) {
    const rap_column *keys = &map->children->children[0], *values = &map->children->children[1];
    if (map->field->is_object) {
        put_as_string(out, keys->field, rap_column_value(keys, item));
        rap_buffer_put_u8(out, ':');
        return rap_json_put_row(out, values, item);
    }
    rap_buffer_put_text(out, "{\"key\":");
    RAP_TRY(rap_json_put_row(out, keys, item));
    rap_buffer_put_text(out, ",\"value\":");
    RAP_TRY(rap_json_put_row(out, values, item));
    rap_buffer_put_u8(out, '}');
    return RAP_OK;
}

static rap_status put_items(rap_buffer *out, const rap_column *column, size_t row) {
    rap_buffer_put_u8(out, column->field->is_object ? '{' : '[');
    for (size_t item = column->offsets[row]; item < column->offsets[row + 1]; item++) {
        if (item > column->offsets[row]) rap_buffer_put_u8(out, ',');
        RAP_TRY(column->field->kind == RAP_KIND_MAP
                    ? put_entry(out, column, item)
                    : rap_json_put_row(out, column->children, item));
    }
    rap_buffer_put_u8(out, column->field->is_object ? '}' : ']');
    return RAP_OK;
}

rap_status rap_json_put_row(rap_buffer *out, const rap_column *column, size_t row) {
    const rap_field *field = column->field;
    if (!rap_field_is_nested(field) || rap_column_is_null(column, row)) {
        rap_json_put_scalar(out, field, rap_column_value(column, row));
        return RAP_OK;
    }
    if (field->kind == RAP_KIND_STRUCT) return put_struct(out, column, row);
    if (field->kind != RAP_KIND_VARIANT) return put_items(out, column, row);
    return rap_status_prefix(
        rap_variant_put_json(out, column->children[0].bytes[row], column->children[1].bytes[row]),
        "column `%s`", field->name);
}

rap_status rap_json_put_lines(rap_buffer *out, const rap_column *batch) {
    for (size_t row = 0; row < batch->length; row++) {
        RAP_TRY(rap_json_put_row(out, batch, row));
        rap_buffer_put_u8(out, '\n');
    }
    return RAP_OK;
}
