#include "builder/table/deletion_vector.h"

#include "tests/unit/expect.h"

TestSuite(deletion_vector, .timeout = TEST_SECONDS);

enum { CONTAINER_COUNT_AT = 20, ROWS_AT = 32 };

/* One bitmap, with one array container that holds 3, 4 and 9. */
static const uint8_t vector[] = {0xd1, 0xd3, 0x39, 0x64, 1,    0, 0, 0, 0, 0, 0, 0, 0,
                                 0,    0,    0,    0x3a, 0x30, 0, 0, 1, 0, 0, 0, 0, 0,
                                 2,    0,    16,   0,    0,    0, 3, 0, 4, 0, 9, 0};

static rap_status parse(const uint8_t *bytes, size_t size, int64_t row_count) {
    RAP_ARENA(arena);
    rap_row_runs runs;
    return rap_deletion_vector_parse(rap_bytes_of(bytes, size), row_count, &arena, &runs);
}

Test(deletion_vector, neighbours_become_one_run) {
    RAP_ARENA(arena);
    rap_row_runs runs;
    ASSERT_OK(rap_deletion_vector_parse(rap_bytes_of(vector, sizeof vector), 3, &arena, &runs));
    const rap_row_run wanted[] = {{3, 2}, {9, 1}};
    cr_assert_eq(runs.count, 2);
    cr_assert_arr_eq(runs.items, wanted, sizeof wanted);
}

Test(deletion_vector, one_that_is_cut_or_miscounted_is_corrupt) {
    for (size_t size = 0; size < sizeof vector; size++)
        ASSERT_FAILS(parse(vector, size, 3), RAP_DATA_LOSS, "corrupt");
    ASSERT_FAILS(parse(vector, sizeof vector, 2), RAP_DATA_LOSS, "corrupt");
    ASSERT_FAILS(parse(vector, sizeof vector, 4), RAP_DATA_LOSS, "corrupt");
}

Test(deletion_vector, what_the_library_does_not_check_is_checked) {
    uint8_t changed[sizeof vector];
    memcpy(changed, vector, sizeof vector);
    changed[ROWS_AT] = 5;
    ASSERT_FAILS(parse(changed, sizeof changed, 3), RAP_DATA_LOSS, "corrupt");
    memcpy(changed, vector, sizeof vector);
    memset(changed + CONTAINER_COUNT_AT, 0xff, 4);
    ASSERT_FAILS(parse(changed, sizeof changed, 3), RAP_DATA_LOSS, "corrupt");
}
