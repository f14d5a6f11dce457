/* Types, and columns that are written and read as text. */
#pragma once

#include "lib/rows/json.h"
#include "lib/rows/value.h"
#include "tests/unit/expect.h"

#define TYPE(...) (&(rap_field){.name = "v", .nullable = true, .kind = __VA_ARGS__})
#define INT(width) TYPE(RAP_KIND_INT, .bits = (width))
#define UINT(width) TYPE(RAP_KIND_INT, .bits = (width), .is_unsigned = true)
#define FLOAT(width) TYPE(RAP_KIND_FLOAT, .bits = (width))
#define DECIMAL(digits, places) TYPE(RAP_KIND_DECIMAL, .precision = (digits), .scale = (places))
#define TIME(tick) TYPE(RAP_KIND_TIME, .unit = RAP_UNIT_##tick)
#define TIMESTAMP(tick, utc)                                                                       \
    TYPE(RAP_KIND_TIMESTAMP, .bits = 64, .unit = RAP_UNIT_##tick, .is_utc = (utc))
#define BOOL TYPE(RAP_KIND_BOOL)
#define TEXT TYPE(RAP_KIND_TEXT)
#define BINARY TYPE(RAP_KIND_BINARY)
#define UUID TYPE(RAP_KIND_UUID)
#define DATE TYPE(RAP_KIND_DATE)

/* A column of spellings. NULL is a null. */
#define COLUMN(arena, type, ...)                                                                   \
    column_of(arena, type, (const char *[]){__VA_ARGS__},                                          \
              RAP_COUNT(((const char *[]){__VA_ARGS__})))

static inline rap_column column_of(rap_arena *arena, const rap_field *type,
                                   const char *const *texts, size_t count) {
    rap_column column = rap_column_new(arena, rap_field_copy(arena, type), count);
    for (size_t i = 0; i < count; i++) {
        rap_value value = RAP_NULL_VALUE;
        if (texts[i])
            ASSERT_OK(rap_value_parse(arena, type, rap_literal_of_text(texts[i]), &value, NULL));
        rap_column_set(arena, &column, i, value);
    }
    return column;
}

/* A batch whose one column is `column`. */
static inline rap_column batch_of(rap_arena *arena, rap_column column) {
    return (rap_column){.field = rap_field_struct(arena, column.field, 1),
                        .length = column.length,
                        .children = rap_arena_duplicate(arena, &column, sizeof column)};
}

/* The rows' JSON, with a space between them. */
static inline char *shown(rap_arena *arena, rap_column column) {
    RAP_BUFFER(text);
    for (size_t row = 0; row < column.length; row++) {
        if (row) rap_buffer_put_u8(&text, ' ');
        ASSERT_OK(rap_json_put_row(&text, &column, row));
    }
    return rap_arena_text(arena, rap_buffer_bytes(&text));
}

#define ASSERT_SHOWN(arena, column, want) assert_text(shown(arena, column), want)

static inline void assert_text(const char *got, const char *want) {
    cr_assert_str_eq(got, want, "got %s, want %s", got, want);
}
