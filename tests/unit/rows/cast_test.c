#include "lib/rows/cast.h"

#include "lib/rows/pack.h"
#include "lib/rows/schema.h"
#include "tests/unit/rows/samples.h"

TestSuite(cast, .timeout = TEST_SECONDS);

/* The type in which two files' columns meet, whichever comes first. */
static void assert_union(const rap_field *a, const rap_field *b, const char *want) {
    RAP_ARENA(arena);
    const rap_field *schemas[] = {rap_field_struct(&arena, a, 1), rap_field_struct(&arena, b, 1)},
                    *united;
    for (size_t first = 0; first < 2; first++) {
        rap_status status = rap_schema_union(&arena, schemas[first], schemas[1 - first], &united);
        if (!want) {
            ASSERT_FAILS(status, RAP_FAILED_PRECONDITION, "column `v`");
            continue;
        }
        ASSERT_OK(status);
        assert_text(rap_field_type_name(&arena, united->children), want);
    }
}

Test(cast, types_widen_only_where_that_is_exact) {
    assert_union(INT(8), UINT(8), "int16");
    assert_union(INT(64), UINT(32), "int64");
    assert_union(INT(8), UINT(64), "int128");
    assert_union(INT(32), FLOAT(32), "float64");
    assert_union(DECIMAL(9, 2), DECIMAL(5, 4), "decimal(11, 4)");
    assert_union(DECIMAL(4, 2), INT(32), "decimal(12, 2)");
    assert_union(TIMESTAMP(MILLIS, true), TIMESTAMP(MICROS, true), "timestamp[us, UTC]");
    assert_union(TYPE(RAP_KIND_NULL), DATE, "date");
    assert_union(INT(64), FLOAT(64), NULL);
    assert_union(DECIMAL(9, 2), FLOAT(64), NULL);
    assert_union(TEXT, INT(64), NULL);
    assert_union(TIMESTAMP(MILLIS, true), TIMESTAMP(MILLIS, false), NULL);
}

static void assert_cast(const rap_field *from, const char *value, const rap_field *to,
                        const char *want) {
    RAP_ARENA(arena);
    rap_column column = COLUMN(&arena, from, value, NULL);
    rap_status status = rap_column_cast(&arena, &column, to, &column);
    if (!want) {
        ASSERT_FAILS(status, RAP_OUT_OF_RANGE, "does not fit");
        return;
    }
    ASSERT_OK(status);
    ASSERT_SHOWN(&arena, column, rap_arena_format(&arena, "%s null", want));
}

Test(cast, a_value_is_kept_exactly) {
    assert_cast(UINT(64), "18446744073709551615", INT(128), "18446744073709551615");
    assert_cast(INT(32), "-7", DECIMAL(12, 2), "\"-7.00\"");
    assert_cast(DECIMAL(9, 2), "-1.25", DECIMAL(50, 4), "\"-1.2500\"");
    assert_cast(DECIMAL(50, 4), "-3", INT(8), "-3");
    assert_cast(FLOAT(32), "0.1", FLOAT(64), "0.10000000149011612");
    assert_cast(DATE, "1969-12-31", TIMESTAMP(MICROS, false), "\"1969-12-31T00:00:00\"");
    assert_cast(TIMESTAMP(MILLIS, true), "9999-12-31",
                TYPE(RAP_KIND_TIMESTAMP, .bits = 128, .unit = RAP_UNIT_NANOS, .is_utc = true),
                "\"9999-12-31T00:00:00Z\"");
}

Test(cast, a_value_that_would_change_is_an_error) {
    assert_cast(INT(64), "-1", UINT(64), NULL);
    assert_cast(INT(32), "128", INT(8), NULL);
    assert_cast(INT(64), "9007199254740993", FLOAT(64), NULL);
    assert_cast(FLOAT(64), "0.1", FLOAT(32), NULL);
    assert_cast(DECIMAL(9, 2), "1.25", DECIMAL(9, 1), NULL);
    assert_cast(DECIMAL(38, 0), "1e37", DECIMAL(38, 5), NULL);
    assert_cast(DECIMAL(9, 2), "1000", DECIMAL(4, 2), NULL);
    assert_cast(DECIMAL(9, 2), "-1000", DECIMAL(5, 3), NULL);
    assert_cast(DECIMAL(60, 0), "1e50", DECIMAL(50, 0), NULL);
    assert_cast(TIMESTAMP(MILLIS, true), "9999-12-31", TIMESTAMP(NANOS, true), NULL);
    assert_cast(TIMESTAMP(MICROS, true), "2025-06-01 00:00:00.0001", TIMESTAMP(MILLIS, true), NULL);
    assert_cast(BINARY, "AAAA", UUID, NULL);
}

Test(cast, fields_match_by_name_in_any_case_and_missing_ones_are_null) {
    RAP_ARENA(arena);
    rap_field wanted[] = {*TEXT, *INT(64)};
    wanted[0].name = "added";
    wanted[1].name = "V";
    rap_column batch = batch_of(&arena, COLUMN(&arena, INT(8), "-1"));
    ASSERT_OK(rap_column_cast(&arena, &batch, rap_field_struct(&arena, wanted, 2), &batch));
    ASSERT_SHOWN(&arena, batch, "{\"added\":null,\"V\":-1}");
}

Test(cast, packed_columns_read_back_and_every_truncation_is_an_error) {
    RAP_ARENA(arena);
    rap_column items = COLUMN(&arena, TEXT, "a", NULL, "", "a");
    rap_column columns[] = {
        COLUMN(&arena, INT(64), "-9223372036854775808", NULL, "9223372036854775807"),
        COLUMN(&arena, FLOAT(32), "-0.0", "NaN", "0.1"),
        COLUMN(&arena, DECIMAL(38, 2), "-1e35", "0.01"),
        COLUMN(&arena, BOOL, "true", NULL, "false"),
        {.field = TYPE(RAP_KIND_LIST, .children = items.field, .child_count = 1),
         .length = 3,
         .nulls = (uint8_t[]){0, 1, 0},
         .offsets = (uint32_t[]){0, 3, 3, 4},
         .children = &items},
    };
    for (const rap_column *column = columns; column < columns + RAP_COUNT(columns); column++) {
        RAP_BUFFER(packed);
        rap_column_pack(&packed, column);
        rap_column read;
        for (size_t size = 0; size < packed.size; size++) {
            rap_reader reader = rap_reader_of(rap_bytes_of(packed.data, size));
            ASSERT_FAILS(rap_column_unpack(&arena, column->field, &reader, &read), RAP_DATA_LOSS,
                         "");
        }
        rap_reader reader = rap_reader_of(rap_buffer_bytes(&packed));
        ASSERT_OK(rap_column_unpack(&arena, column->field, &reader, &read));
        ASSERT_SHOWN(&arena, read, shown(&arena, *column));
    }
}
