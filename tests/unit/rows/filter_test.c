#include "lib/rows/filter.h"

#include "tests/unit/rows/samples.h"

TestSuite(filter, .timeout = TEST_SECONDS);

static rap_status bind(rap_arena *arena, const rap_field *schema, const char *text,
                       rap_filter *out) {
    rap_where where = {0};
    RAP_TRY(rap_where_parse(arena, text, &where));
    return rap_filter_bind(arena, schema, &where, out);
}

/* The filter goes through its packed form, as it does between tiers. */
static void assert_passes(rap_column column, const char *text, const char *want) {
    RAP_ARENA(arena);
    RAP_BUFFER(packed);
    rap_column batch = batch_of(&arena, column);
    rap_filter filter = {0};
    ASSERT_OK(bind(&arena, batch.field, text, &filter));
    rap_filter_pack(&packed, &filter);
    ASSERT_OK(rap_filter_unpack(&arena, batch.field, rap_buffer_bytes(&packed), &filter));
    uint32_t *rows;
    size_t count;
    ASSERT_OK(rap_filter_rows(&arena, &filter, &batch, &rows, &count));
    const char *got = shown(&arena, rap_column_take(&arena, &column, rows, count));
    cr_assert_str_eq(got, want, "%s gave %s, not %s", text, got, want);
}

Test(filter, a_null_passes_only_is_null) {
    RAP_ARENA(arena);
    rap_column numbers = COLUMN(&arena, INT(8), "1", NULL, "2");
    assert_passes(numbers, "v != 1", "2");
    assert_passes(numbers, "v NOT IN ()", "1 2");
    assert_passes(numbers, "v in ()", "");
    assert_passes(numbers, "V is null", "null");
    assert_passes(numbers, "v IS  NOT NULL and v<>2", "1");
    assert_passes(numbers, "v > 1 AND v < 2", "");
}

Test(filter, a_bound_that_the_type_cannot_hold_is_still_exact) {
    RAP_ARENA(arena);
    rap_column numbers = COLUMN(&arena, INT(8), "-128", "-1", "0", "1", "127");
    assert_passes(numbers, "v < 0.5", "-128 -1 0");
    assert_passes(numbers, "v <= -0.5", "-128 -1");
    assert_passes(numbers, "v > -0.5", "0 1 127");
    assert_passes(numbers, "v >= 128", "");
    assert_passes(numbers, "v > -129", "-128 -1 0 1 127");
    assert_passes(numbers, "v = 0.5", "");
    assert_passes(numbers, "v != 300", "-128 -1 0 1 127");
    assert_passes(numbers, "v IN (300, 1, 0.5, 1.0, -1)", "-1 1");
}

Test(filter, floats_compare_as_they_are_printed) {
    RAP_ARENA(arena);
    rap_column floats = COLUMN(&arena, FLOAT(32), "-0.0", "0.1", "inf", "nan");
    assert_passes(floats, "v IN (0, 0.1)", "-0.0 0.1");
    assert_passes(floats, "v > 1e50", "\"Infinity\" \"NaN\"");
    assert_passes(floats, "v = NaN", "\"NaN\"");
}

Test(filter, text_may_be_bare_or_quoted) {
    RAP_ARENA(arena);
    rap_column texts = COLUMN(&arena, TEXT, "rock and roll", "it's", "a=b", "", "null");
    assert_passes(texts, "v = 'rock and roll'", "\"rock and roll\"");
    assert_passes(texts, "v >= rock an and v < s", "\"rock and roll\"");
    assert_passes(texts, "v = it's", "\"it's\"");
    assert_passes(texts, "v = a=b", "\"a=b\"");
    assert_passes(texts, "\"v\" IN ('it''s', '', a=b)", "\"it's\" \"a=b\" \"\"");
    assert_passes(texts, "v == 'null'", "\"null\"");
}

Test(filter, a_slip_is_refused_and_shows_where) {
    static const char *const cases[][2] = {
        {"", "expected a column"},
        {"v", "expected an operator at its end"},
        {"v LIKE 5", "at character 3"},
        {"v => 5", "expected a value at character 4"},
        {"v = NULL", "nothing compares with a null"},
        {"v = 1 OR v = 2", "at character 7"},
        {"v = a or b", "expected AND or the end at character 7"},
        {"v = a AND NOT w", "expected an operator"},
        {"v = a AND w LIKE 'b%'", "expected an operator at character 13"},
        {"v = a, w = b", "expected one value at character 5"},
        {"v = ('a', 'b')", "expected one value"},
        {"v IN (‘a’)", "expected one value"},
        {"v >= DATE '2025-06-01'", "expected one value"},
        {"v = a;", "expected one value"},
        {"v IN (1, 2", "expected , or )"},
        {"v = 'open", "a quote is not closed"},
        {"v = five", "in the filter on `v`"},
        {"w = 1", "`w`"},
    };
    RAP_ARENA(arena);
    const rap_field *schema = rap_field_struct(&arena, INT(64), 1);
    for (size_t i = 0; i < RAP_COUNT(cases); i++)
        ASSERT_FAILS(bind(&arena, schema, cases[i][0], &(rap_filter){0}), RAP_INVALID_ARGUMENT,
                     cases[i][1]);
}

static void widen(rap_bounds *bounds, const rap_field *field, rap_value value) {
    bounds->has_nulls |= value.is_null;
    if (value.is_null) return;
    if (!bounds->has_values || rap_value_compare(field, value, bounds->min) < 0)
        bounds->min = value;
    if (!bounds->has_values || rap_value_compare(field, value, bounds->max) > 0)
        bounds->max = value;
    bounds->has_values = true;
}

static void assert_verdicts_hold(const rap_condition *condition, const rap_column *column) {
    for (unsigned subset = 1; subset < 1U << column->length; subset++) {
        rap_bounds bounds = {.min = RAP_NULL_VALUE, .max = RAP_NULL_VALUE};
        size_t count = 0, passing = 0;
        for (uint32_t row = 0; row < column->length; row++) {
            if (!(subset >> row & 1)) continue;
            count++;
            widen(&bounds, column->field, rap_column_value(column, row));
            passing += rap_condition_passes(condition, rap_column_value(column, row));
        }
        rap_verdict verdict = rap_condition_judge(condition, &bounds);
        cr_assert(verdict != RAP_PASS_NONE || passing == 0);
        cr_assert(verdict != RAP_PASS_ALL || passing == count);
        cr_assert(verdict != RAP_PASS_SOME || count > 1);
    }
}

Test(filter, a_verdict_on_bounds_holds_for_every_set_of_rows) {
    static const char *const conditions[] = {
        "v = 1",       "v != 1",          "v < 1",   "v <= 1",    "v > 0",        "v >= nan",
        "v IN (0, 2)", "v NOT IN (0, 2)", "v IN ()", "v IS NULL", "v IS NOT NULL"};
    RAP_ARENA(arena);
    rap_column column = COLUMN(&arena, FLOAT(64), "-0.0", "0", "1", "2", "nan", NULL);
    for (size_t i = 0; i < RAP_COUNT(conditions); i++) {
        rap_filter filter = {0};
        ASSERT_OK(bind(&arena, batch_of(&arena, column).field, conditions[i], &filter));
        for (size_t n = 0; n < filter.count; n++) assert_verdicts_hold(&filter.items[n], &column);
    }
}
