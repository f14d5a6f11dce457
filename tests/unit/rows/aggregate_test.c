#include "lib/rows/aggregate.h"

#include "tests/unit/rows/samples.h"

TestSuite(aggregate, .timeout = TEST_SECONDS);

/* Splits the rows into two stored states at every place, and merges those as `type`. */
static void assert_merged(const char *text, rap_column column, const rap_field *type,
                          const char *want) {
    RAP_ARENA(arena);
    rap_aggregate aggregate;
    ASSERT_OK(rap_aggregate_parse(&arena, text, &aggregate));
    ASSERT_OK(rap_aggregate_bind(&arena, rap_field_struct(&arena, type, 1), &aggregate));
    const rap_field *stored = aggregate.column ? column.field : NULL;
    for (size_t split = 0; split <= column.length; split++) {
        rap_column parts[] = {rap_column_slice(&arena, &column, split, column.length - split),
                              rap_column_slice(&arena, &column, 0, split)};
        rap_accumulator *total =
            rap_accumulator_new(&arena, aggregate.function, aggregate.path.field);
        for (size_t i = 0; i < RAP_COUNT(parts); i++) {
            RAP_BUFFER(state);
            rap_accumulator *part = rap_accumulator_new(&arena, aggregate.function, stored);
            ASSERT_OK(rap_accumulator_add(part, &parts[i], NULL, parts[i].length));
            rap_accumulator_pack(&state, part);
            rap_reader reader = rap_reader_of(rap_buffer_bytes(&state));
            ASSERT_OK(rap_accumulator_merge(total, stored, &reader));
        }
        rap_column result;
        ASSERT_OK(rap_accumulator_result(total, &arena,
                                         rap_aggregate_result_field(&arena, &aggregate), &result));
        ASSERT_SHOWN(&arena, result, want);
    }
}

static void assert_result(const char *text, rap_column column, const char *want) {
    assert_merged(text, column, column.field, want);
}

Test(aggregate, nulls_are_skipped_as_in_sql) {
    RAP_ARENA(arena);
    rap_column some = COLUMN(&arena, INT(32), "3", NULL, "-5", "3"),
               none = COLUMN(&arena, INT(32), NULL, NULL);
    assert_result("COUNT( * )", some, "4");
    assert_result("count(v)", some, "3");
    assert_result("min(v)", some, "-5");
    assert_result("count_by(\"v\")", some, "{\"-5\":1,\"3\":2}");
    assert_result("sum(v)", none, "null");
    assert_result("max(v)", none, "null");
    assert_result("count_by(v)", none, "{}");
}

Test(aggregate, sums_never_wrap) {
    RAP_ARENA(arena);
    assert_result("sum(v)", COLUMN(&arena, INT(64), "-9223372036854775808", "-9223372036854775808"),
                  "-18446744073709551616");
    assert_result("sum(v)", COLUMN(&arena, UINT(64), "18446744073709551615", "1"),
                  "18446744073709551616");
    assert_result("sum(v)", COLUMN(&arena, DECIMAL(38, 1), "9e36", "9e36", "9e36", "0.1"),
                  "\"27000000000000000000000000000000000000.1\"");
    assert_result("sum(v)", COLUMN(&arena, DECIMAL(50, 2), "1e47", "-0.01", "-1e47"), "\"-0.01\"");
}

/* The finite results are those of Python's math.fsum. */
Test(aggregate, float_sums_are_rounded_once) {
    RAP_ARENA(arena);
    assert_result("sum(v)", COLUMN(&arena, FLOAT(64), "0.1", "0.2", "0.3"), "0.6");
    assert_result("sum(v)", COLUMN(&arena, FLOAT(64), "1e300", "5e-324", "-1e300"), "5e-324");
    assert_result("sum(v)", COLUMN(&arena, FLOAT(64), "9007199254740992", "1", "1e-100"),
                  "9007199254740994.0");
    assert_result("sum(v)", COLUMN(&arena, FLOAT(64), "1.7e308", "1.7e308"), "\"Infinity\"");
    assert_result("sum(v)", COLUMN(&arena, FLOAT(64), "inf", "1", "-inf"), "\"NaN\"");
}

Test(aggregate, states_of_a_narrower_type_widen) {
    RAP_ARENA(arena);
    assert_merged("sum(v)", COLUMN(&arena, INT(32), "7", "-9"), FLOAT(64), "-2.0");
    assert_merged("sum(v)", COLUMN(&arena, DECIMAL(5, 1), "0.5", "1"), DECIMAL(9, 3), "\"1.500\"");
    assert_merged("max(v)", COLUMN(&arena, TIMESTAMP(MILLIS, true), "2025-06-01", "1960-01-01"),
                  TIMESTAMP(MICROS, true), "\"2025-06-01T00:00:00Z\"");
}

Test(aggregate, count_by_joins_equal_floats_among_many_groups) {
    RAP_ARENA(arena);
    assert_result("count_by(v)",
                  COLUMN(&arena, FLOAT(64), "-0.0", "nan", "1", "2", "3", "4", "5", "6", "7", "8",
                         "0", "-nan"),
                  "{\"0.0\":2,\"1.0\":1,\"2.0\":1,\"3.0\":1,\"4.0\":1,\"5.0\":1,\"6.0\":1,\"7.0\":"
                  "1,\"8.0\":1,\"NaN\":2}");
}

Test(aggregate, count_by_stops_at_its_limit) {
    RAP_ARENA(arena);
    rap_column numbers = rap_column_new(&arena, INT(64), RAP_AGGREGATE_MAX_GROUPS + 1);
    for (size_t i = 0; i < numbers.length; i++) numbers.int64s[i] = (int64_t)i;
    rap_accumulator *counts = rap_accumulator_new(&arena, RAP_AGGREGATE_COUNT_BY, numbers.field);
    ASSERT_FAILS(rap_accumulator_add(counts, &numbers, NULL, numbers.length),
                 RAP_RESOURCE_EXHAUSTED, "distinct values");
}

Test(aggregate, a_wrong_one_is_refused) {
    RAP_ARENA(arena);
    rap_aggregate aggregate;
    ASSERT_FAILS(rap_aggregate_parse(&arena, "avg(v)", &aggregate), RAP_INVALID_ARGUMENT,
                 "not an aggregate");
    ASSERT_FAILS(rap_aggregate_parse(&arena, "sum()", &aggregate), RAP_INVALID_ARGUMENT,
                 "not an aggregate");
    ASSERT_OK(rap_aggregate_parse(&arena, "sum(v)", &aggregate));
    ASSERT_FAILS(rap_aggregate_bind(&arena, rap_field_struct(&arena, TEXT, 1), &aggregate),
                 RAP_INVALID_ARGUMENT, "not a number");
}
