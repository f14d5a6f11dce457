#include "lib/index/key.h"
#include "lib/rows/value.h"
#include "tests/unit/expect.h"

static rap_arena arena;

static void free_arena(void) {
    rap_arena_free(&arena);
}

TestSuite(key, .timeout = TEST_SECONDS, .fini = free_arena);

static rap_value value_of(const rap_field *field, const char *text) {
    rap_value value;
    ASSERT_OK(rap_value_parse(&arena, field, rap_literal_of_text(text), &value, NULL));
    return value;
}

static rap_bytes encode_value(const rap_field *field, rap_value value) {
    RAP_BUFFER(key);
    rap_key_put(&key, field, value);
    return rap_arena_copy(&arena, rap_buffer_bytes(&key));
}

static rap_bytes encode(rap_field field, const char *text) {
    return encode_value(&field, value_of(&field, text));
}

/* The values ascend. So must their keys, none may start another, and each must read back. */
static void check_values(const rap_field *field, const rap_value *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        rap_bytes key = encode_value(field, values[i]);
        rap_reader reader = rap_reader_of(key);
        rap_value back;
        ASSERT_OK(rap_key_read(&reader, field, &arena, &back));
        cr_assert_eq(rap_reader_left(&reader), 0, "value %zu", i);
        cr_assert_eq(rap_value_compare(field, back, values[i]), 0, "value %zu", i);
        for (size_t later = i + 1; later < count; later++) {
            rap_bytes other = encode_value(field, values[later]);
            cr_assert_lt(rap_bytes_compare(key, other), 0, "values %zu and %zu", i, later);
            cr_assert(!rap_bytes_starts_with(other, key), "values %zu and %zu", i, later);
        }
        for (size_t size = 0; size < key.size; size++) {
            reader = rap_reader_of(rap_bytes_slice(key, 0, size));
            ASSERT_FAILS(rap_key_read(&reader, field, &arena, &back), RAP_DATA_LOSS, "column c");
        }
    }
}

static void check_texts(rap_field field, const char *const *texts) {
    rap_value values[32];
    size_t count = 0;
    for (; texts[count]; count++) values[count] = value_of(&field, texts[count]);
    check_values(&field, values, count);
}

#define CHECK_ASCENDING(field, ...) check_texts(field, (const char *[]){__VA_ARGS__, NULL})
#define TYPE(its_kind, ...) ((rap_field){.name = "c", .kind = its_kind, __VA_ARGS__})
#define INTEGER(width, no_sign) TYPE(RAP_KIND_INT, .bits = (width), .is_unsigned = (no_sign))
#define DECIMAL(digits, places) TYPE(RAP_KIND_DECIMAL, .precision = (digits), .scale = (places))
#define TIMESTAMP(its_unit) TYPE(RAP_KIND_TIMESTAMP, .bits = 64, .unit = (its_unit), .is_utc = true)

Test(key, integers_keep_their_order) {
    CHECK_ASCENDING(INTEGER(64, false), "-9223372036854775808", "-65537", "-257", "-256", "-255",
                    "-2", "-1", "0", "1", "255", "256", "9223372036854775807");
    CHECK_ASCENDING(INTEGER(64, true), "0", "9223372036854775807", "9223372036854775808",
                    "18446744073709551615");
}

Test(key, floats_keep_their_order_with_nan_last) {
    CHECK_ASCENDING(TYPE(RAP_KIND_FLOAT, .bits = 64), "-Infinity", "-1e300", "-1", "-5e-324", "0",
                    "5e-324", "1.5", "Infinity", "NaN");
}

Test(key, decimals_keep_their_order) {
    CHECK_ASCENDING(DECIMAL(20, 4), "-1000", "-100.0001", "-100", "-99.9999", "-1.01", "-1",
                    "-0.0001", "0", "0.0001", "0.001", "1", "1.0001", "1.01", "1.1", "10", "100");
    CHECK_ASCENDING(DECIMAL(60, 2), "-123456789012345678901234567890123456789012345.67", "-1.28",
                    "0", "1.28", "123456789012345678901234567890123456789012345.67");
}

Test(key, instants_keep_their_order_across_1970) {
    CHECK_ASCENDING(
        TIMESTAMP(RAP_UNIT_NANOS), "1969-12-31T23:59:59Z", "1969-12-31T23:59:59.999999999Z",
        "1970-01-01T00:00:00Z", "1970-01-01T00:00:00.000000001Z", "1970-01-01T00:00:00.000001Z",
        "1970-01-01T00:00:00.001Z", "1970-01-01T00:00:00.001000001Z", "2025-06-01T00:00:00Z");
}

Test(key, bytes_keep_their_order_whatever_they_hold) {
#define BYTES(text)                                                                                \
    {                                                                                              \
        .bytes = {(const uint8_t *)(text), sizeof(text) - 1 }                                      \
    }
    const rap_value values[] = {BYTES(""),    BYTES("\0"),   BYTES("\0\0"), BYTES("\0\1"),
                                BYTES("\1"),  BYTES("\1\1"), BYTES("\2"),   BYTES("a"),
                                BYTES("a\0"), BYTES("a\0b"), BYTES("ab"),   BYTES("\xff")};
    check_values(&TYPE(RAP_KIND_BINARY), values, RAP_COUNT(values));
}

Test(key, equal_values_of_one_family_have_one_key) {
    const rap_bytes pairs[][2] = {
        {encode(INTEGER(8, false), "100"), encode(INTEGER(64, true), "100")},
        {encode(DECIMAL(5, 1), "-12.5"), encode(DECIMAL(60, 20), "-12.5")},
        {encode(TIMESTAMP(RAP_UNIT_MILLIS), "1960-01-01T00:00:00.25Z"),
         encode(TIMESTAMP(RAP_UNIT_NANOS), "1960-01-01T00:00:00.25Z")},
        {encode(TYPE(RAP_KIND_FLOAT, .bits = 32), "-0.0"),
         encode(TYPE(RAP_KIND_FLOAT, .bits = 64), "0")},
    };
    for (size_t i = 0; i < RAP_COUNT(pairs); i++)
        cr_assert(rap_bytes_equal(pairs[i][0], pairs[i][1]), "pair %zu", i);
}

Test(key, every_bucket_has_exactly_one_shard) {
    for (uint32_t count = 1; count <= RAP_BUCKET_COUNT; count++) {
        uint32_t next = 0;
        for (uint32_t shard = 0; shard < count; shard++) {
            rap_buckets buckets = rap_shard_buckets(shard, count);
            cr_assert(buckets.first == next && buckets.end > next);
            cr_assert_eq(rap_bucket_shard(buckets.first, count), shard);
            cr_assert_eq(rap_bucket_shard(buckets.end - 1, count), shard);
            next = buckets.end;
        }
        cr_assert_eq(next, RAP_BUCKET_COUNT);
    }
}
