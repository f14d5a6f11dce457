#include "lib/rows/table.h"

#include "lib/base/reader.h"
#include "lib/base/text.h"
#include "lib/rows/json.h"
#include "lib/rows/value.h"

#include <glib.h>

enum { MEASURED_ROWS = 1000, MEASURED_BYTES = 1 << 22, WIDEST_COLUMN = 60 };

struct rap_text_table {
    const rap_field *schema;
    size_t *widths;
    rap_buffer cells; /* Sized, printable texts that wait to be laid out, the header's first. */
    size_t rows;
    bool has_started;
};

static size_t display_width(rap_bytes text) {
    size_t width = 0;
    const char *end = (const char *)text.data + text.size;
    for (const char *at = (const char *)text.data; at < end; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        width += g_unichar_iszerowidth(character) ? 0 : g_unichar_iswide(character) ? 2 : 1;
    }
    return width;
}

static void add_cell(rap_text_table *table, size_t column, rap_bytes text) {
    RAP_BUFFER(printable);
    rap_text_put_printable(&printable, text);
    rap_buffer_put_sized(&table->cells, rap_buffer_bytes(&printable));
    if (table->has_started || !printable.size) return;
    size_t width = display_width(rap_buffer_bytes(&printable));
    table->widths[column] = RAP_MAX(table->widths[column], RAP_MIN(width, WIDEST_COLUMN));
}

static void free_cells(void *cells) {
    rap_buffer_free(cells);
}

rap_text_table *rap_text_table_new(rap_arena *arena, const rap_field *schema) {
    rap_text_table *table = RAP_NEW(arena, rap_text_table, 1);
    table->schema = rap_field_copy(arena, schema);
    table->widths = RAP_NEW(arena, size_t, schema->child_count);
    rap_arena_defer(arena, free_cells, &table->cells);
    for (size_t i = 0; i < schema->child_count; i++)
        add_cell(table, i, rap_bytes_of_text(schema->children[i].name));
    return table;
}

static void put_repeated(rap_buffer *out, const char *text, size_t count) {
    while (count--) rap_buffer_put_text(out, text);
}

static void put_line(const rap_text_table *table, rap_reader *cells, rap_buffer *out) {
    size_t count = table->schema->child_count;
    for (size_t i = 0; i < count; i++) {
        rap_bytes text = rap_reader_sized(cells);
        size_t width = display_width(text),
               padding = table->widths[i] - RAP_MIN(width, table->widths[i]);
        rap_kind kind = table->schema->children[i].kind;
        bool is_number = kind == RAP_KIND_INT || kind == RAP_KIND_FLOAT || kind == RAP_KIND_DECIMAL;
        put_repeated(out, " ", (i ? 2 : 0) + (is_number ? padding : 0));
        rap_buffer_put_bytes(out, text);
        if (!is_number && i + 1 < count) put_repeated(out, " ", padding);
    }
    rap_buffer_put_u8(out, '\n');
}

static void put_waiting_lines(rap_text_table *table, rap_buffer *out) {
    rap_reader cells = rap_reader_of(rap_buffer_bytes(&table->cells));
    if (!table->has_started) {
        put_line(table, &cells, out);
        for (size_t i = 0; i < table->schema->child_count; i++) {
            put_repeated(out, " ", i ? 2 : 0);
            put_repeated(out, "─", table->widths[i]);
        }
        rap_buffer_put_u8(out, '\n');
    }
    while (rap_reader_left(&cells)) put_line(table, &cells, out);
    table->cells.size = 0;
    table->has_started = true;
}

rap_status rap_text_table_add(rap_text_table *table, const rap_column *batch, rap_buffer *out) {
    RAP_BUFFER(text);
    for (size_t row = 0; row < batch->length; row++) {
        for (size_t i = 0; i < table->schema->child_count; i++) {
            const rap_column *column = &batch->children[i];
            text.size = 0;
            if (rap_field_is_nested(column->field))
                RAP_TRY(rap_json_put_row(&text, column, row));
            else
                rap_value_format(&text, column->field, rap_column_value(column, row));
            add_cell(table, i, rap_buffer_bytes(&text));
        }
        if (++table->rows >= MEASURED_ROWS || table->cells.size >= MEASURED_BYTES ||
            table->has_started)
            put_waiting_lines(table, out);
    }
    return RAP_OK;
}

void rap_text_table_finish(rap_text_table *table, rap_buffer *out) {
    put_waiting_lines(table, out);
    rap_buffer_format(out, "(%zu %s)\n", table->rows, table->rows == 1 ? "row" : "rows");
}
