#include "fetcher/ranges.h"

#include "tests/unit/expect.h"

TestSuite(fetcher_ranges, .timeout = TEST_SECONDS);

static size_t count_reads(const rap_range *ranges, size_t count, uint64_t gap) {
    RAP_ARENA(arena);
    rap_wanted_ranges wanted = {0};
    for (size_t i = 0; i < count; i++)
        *RAP_PUSH(&arena, &wanted) = (rap_wanted_range){ranges[i], NULL};
    rap_read_list reads = {0};
    rap_ranges_merge(&wanted, NULL, gap, &arena, &reads);
    return reads.count;
}

Test(fetcher_ranges, ranges_merge_across_the_gap_and_no_further) {
    const rap_range ranges[] = {{200, 50}, {0, 100}, {351, 9}};
    cr_expect_eq(count_reads(ranges, 3, 99), 3);
    cr_expect_eq(count_reads(ranges, 3, 100), 2);
    cr_expect_eq(count_reads(ranges, 3, 101), 1);
}

Test(fetcher_ranges, unwanted_bytes_are_bounded) {
    rap_range ranges[100];
    for (uint64_t i = 0; i < RAP_COUNT(ranges); i++) ranges[i] = (rap_range){i << 20, 1};
    cr_expect_eq(count_reads(ranges, 100, UINT64_MAX), 100 - (RAP_RANGES_MAX_WASTE >> 20));
}

Test(fetcher_ranges, each_range_gets_its_own_bytes) {
    uint8_t file[256];
    for (size_t i = 0; i < sizeof file; i++) file[i] = (uint8_t)i;
    unsigned seed = 1;
    for (int round = 0; round < 1000; round++) {
        RAP_ARENA(arena);
        rap_bytes got[8];
        rap_wanted_ranges wanted = {0};
        for (size_t i = 0; i < RAP_COUNT(got); i++) {
            rap_range range = {(uint64_t)rand_r(&seed) % 220, 1 + (uint64_t)rand_r(&seed) % 30};
            *RAP_PUSH(&arena, &wanted) = (rap_wanted_range){range, &got[i]};
        }
        rap_read_list reads = {0};
        rap_ranges_merge(&wanted, NULL, (uint64_t)rand_r(&seed) % 20, &arena, &reads);
        rap_ranges_place(&wanted, &reads, &arena);
        for (size_t i = 0; i < reads.count; i++) {
            memcpy(reads.items[i].into, file + reads.items[i].offset, reads.items[i].size);
        }
        for (size_t i = 0; i < wanted.count; i++) {
            rap_range range = wanted.items[i].range;
            cr_assert(rap_bytes_equal(*wanted.items[i].bytes,
                                      rap_bytes_of(file + range.offset, range.size)));
        }
    }
}
