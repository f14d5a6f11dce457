#include "lib/index/entry.h"
#include "tests/unit/expect.h"

#include <glib.h>

TestSuite(entry, .timeout = TEST_SECONDS);

static rap_row_runs random_rows(GRand *random, rap_arena *arena) {
    rap_row_run_list rows = {0};
    uint64_t row = g_rand_boolean(random) ? 0 : (uint64_t)g_rand_int(random) << 8;
    gint32 widest_gap = 1 << g_rand_int_range(random, 1, 30);
    gint32 longest_run = 1 << g_rand_int_range(random, 0, 8);
    for (int runs = g_rand_int_range(random, 1, 60); runs > 0; runs--) {
        uint64_t length = (uint64_t)g_rand_int_range(random, 1, longest_run + 1);
        rap_row_runs_add(arena, &rows, row, length);
        row += length + (uint64_t)g_rand_int_range(random, 1, widest_gap);
    }
    return rap_row_runs_of(&rows);
}

Test(entry, rows_come_back_as_they_were) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (uint32_t round = 0; round < 2000; round++) {
        RAP_ARENA(arena);
        RAP_BUFFER(stored);
        rap_row_runs rows = random_rows(random, &arena), back;
        rap_entry_put(&stored, &(rap_entry){.piece = round % 3, .rows = rows});
        rap_entry_head head;
        ASSERT_OK(rap_entry_parse(rap_buffer_bytes(&stored), &head));
        ASSERT_OK(rap_entry_expand(&head, &arena, &back, NULL));
        cr_assert(head.piece == round % 3 && head.first_row == rows.items[0].first &&
                      head.row_count == rap_row_runs_total(rows) && back.count == rows.count &&
                      memcmp(back.items, rows.items, rows.count * sizeof *rows.items) == 0,
                  "round %u", round);
    }
}

static const rap_range ranges[] = {{4000, 10}, {90, 20}, {4010, 30}, {50, 5}};
static const rap_layout_record records[] = {{5, 10, ranges}, {20, 8, ranges + 2}};
static const uint8_t long_bound[200] = {7};

static void put_full_entry(rap_buffer *out) {
    const rap_stored_bounds bounds[] = {
        {3, rap_bytes_of_text("a"), rap_bytes_of(long_bound, sizeof long_bound)},
        {0, rap_bytes_of_text("same"), rap_bytes_of_text("same")},
        {9, {0}, {0}}};
    rap_entry_put(out, &(rap_entry){.rows = {(const rap_row_run[]){{7, 4}, {22, 5}}, 2},
                                    .records = {records, 2, 2},
                                    .bounds = bounds,
                                    .bounds_count = 3,
                                    .aggregates = rap_bytes_of_text("sums"),
                                    .covered = rap_bytes_of_text("values")});
}

Test(entry, records_bounds_and_values_come_back) {
    RAP_ARENA(arena);
    RAP_BUFFER(stored);
    put_full_entry(&stored);
    rap_entry_head head;
    rap_row_runs rows;
    rap_records back;
    rap_stored_bounds bounds[4];
    ASSERT_OK(rap_entry_parse(rap_buffer_bytes(&stored), &head));
    cr_assert(rap_bytes_equal(head.aggregates, rap_bytes_of_text("sums")));
    cr_assert(rap_bytes_equal(head.covered, rap_bytes_of_text("values")));

    ASSERT_OK(rap_entry_bounds(&head, bounds, 3));
    cr_assert(bounds[0].null_count == 3 && bounds[0].max.size == sizeof long_bound);
    cr_assert(rap_bytes_equal(bounds[1].max, rap_bytes_of_text("same")));
    cr_assert(bounds[2].null_count == 9 && !bounds[2].min.size);
    ASSERT_FAILS(rap_entry_bounds(&head, bounds, 4), RAP_DATA_LOSS, "malformed");

    ASSERT_OK(rap_entry_expand(&head, &arena, &rows, &back));
    cr_assert(back.count == 2 && back.group_count == 2);
    for (size_t i = 0; i < 2; i++) {
        cr_assert_eq(back.items[i].first_row, records[i].first_row);
        cr_assert_eq(back.items[i].row_count, records[i].row_count);
        cr_assert_arr_eq(back.items[i].ranges, records[i].ranges, 2 * sizeof(rap_range));
    }
}

Test(entry, one_that_is_cut_short_is_an_error) {
    RAP_ARENA(arena);
    RAP_BUFFER(stored);
    put_full_entry(&stored);
    for (size_t size = 0; size < stored.size; size++) {
        rap_entry_head head;
        rap_row_runs rows;
        rap_records back;
        rap_status status = rap_entry_parse(rap_bytes_of(stored.data, size), &head);
        if (!status) status = rap_entry_expand(&head, &arena, &rows, &back);
        ASSERT_FAILS(status, RAP_DATA_LOSS, "malformed");
    }
}
