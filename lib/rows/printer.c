#include "lib/rows/printer.h"

#include "lib/base/text.h"
#include "lib/rows/arrow.h"
#include "lib/rows/cast.h"
#include "lib/rows/json.h"
#include "lib/rows/table.h"

#include <errno.h>
#include <strings.h>
#include <unistd.h>

enum { WRITE_SIZE = 1 << 16 };

struct rap_printer {
    rap_arena *arena;
    FILE *stream;
    rap_format format;
    rap_buffer pending;
    rap_text_table *table;
    const rap_field *arrow_schema;
};

rap_status rap_format_parse(const char *name, FILE *stream, rap_format *out) {
    static const char *const names[] = {"table", "jsonl", "arrow"};
    bool is_terminal = isatty(fileno(stream));
    *out = is_terminal ? RAP_FORMAT_TABLE : RAP_FORMAT_JSONL;
    if (!name) return RAP_OK;
    for (size_t i = 0; i < RAP_COUNT(names); i++) {
        if (strcasecmp(name, names[i]) != 0) continue;
        *out = (rap_format)i;
        if (*out != RAP_FORMAT_ARROW || !is_terminal) return RAP_OK;
        return rap_status_with_hint(
            rap_fail(RAP_INVALID_ARGUMENT,
                     "--format arrow is binary, and the output is a terminal"),
            "redirect it to a file or a pipe");
    }
    return rap_text_suggest(rap_fail(RAP_INVALID_ARGUMENT, "there is no --format `%s`", name), name,
                            "formats", names, RAP_COUNT(names));
}

static void free_pending(void *pending) {
    rap_buffer_free(pending);
}

rap_printer *rap_printer_new(rap_arena *arena, FILE *stream, rap_format format) {
    rap_printer *printer = RAP_NEW(arena, rap_printer, 1);
    *printer = (rap_printer){.arena = arena, .stream = stream, .format = format};
    rap_arena_defer(arena, free_pending, &printer->pending);
    return printer;
}

static rap_status write_pending(rap_printer *printer) {
    size_t size = printer->pending.size;
    printer->pending.size = 0;
    if (!size || fwrite(printer->pending.data, 1, size, printer->stream) == size) return RAP_OK;
    return rap_fail_errno(errno, "cannot write the output");
}

static rap_status write_lines(rap_printer *printer, const rap_column *batch) {
    for (size_t row = 0; row < batch->length; row++) {
        RAP_TRY(rap_json_put_row(&printer->pending, batch, row));
        rap_buffer_put_u8(&printer->pending, '\n');
        if (printer->pending.size >= WRITE_SIZE) RAP_TRY(write_pending(printer));
    }
    return RAP_OK;
}

static rap_status write_arrow(rap_printer *printer, const rap_column *batch) {
    RAP_ARENA(scratch);
    if (!printer->arrow_schema) {
        printer->arrow_schema =
            rap_field_copy(printer->arena, rap_arrow_choose_schema(&scratch, batch));
        rap_arrow_put_schema(&printer->pending, printer->arrow_schema);
    }
    rap_column cast;
    RAP_TRY(rap_column_cast(&scratch, batch, printer->arrow_schema, &cast));
    return cast.length ? rap_arrow_put_batch(&printer->pending, &cast) : RAP_OK;
}

rap_status rap_printer_write(rap_printer *printer, const rap_column *batch) {
    switch (printer->format) {
    case RAP_FORMAT_JSONL: RAP_TRY(write_lines(printer, batch)); break;
    case RAP_FORMAT_TABLE:
        if (!printer->table) printer->table = rap_text_table_new(printer->arena, batch->field);
        RAP_TRY(rap_text_table_add(printer->table, batch, &printer->pending));
        break;
    case RAP_FORMAT_ARROW: RAP_TRY(write_arrow(printer, batch)); break;
    }
    return write_pending(printer);
}

rap_status rap_printer_finish(rap_printer *printer) {
    if (printer->table) rap_text_table_finish(printer->table, &printer->pending);
    if (printer->arrow_schema) rap_arrow_put_end(&printer->pending);
    RAP_TRY(write_pending(printer));
    return fflush(printer->stream) == 0 ? RAP_OK : rap_fail_errno(errno, "cannot write the output");
}
