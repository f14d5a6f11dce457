#include "fetcher/cache.h"

#include "tests/unit/expect.h"

TestSuite(fetcher_cache, .timeout = TEST_SECONDS);

enum { ITEM_SIZE = 10000, CAPACITY = 100 * ITEM_SIZE };

static void put(rap_cache *cache, uint64_t number, rap_cache_class kind) {
    RAP_ARENA(holder);
    uint64_t *value = rap_allocate(sizeof *value);
    *value = number;
    rap_cache_put(cache, &(rap_cache_key){.range.offset = number},
                  (rap_cache_item){value, ITEM_SIZE, free, kind}, &holder);
    cr_assert_leq(rap_cache_size(cache), CAPACITY);
}

static bool has(rap_cache *cache, uint64_t number) {
    RAP_ARENA(holder);
    const uint64_t *value = rap_cache_get(cache, &(rap_cache_key){.range.offset = number}, &holder);
    cr_assert(!value || *value == number);
    return value;
}

Test(fetcher_cache, data_does_not_push_dictionaries_out) {
    rap_cache *cache = rap_cache_new(CAPACITY);
    for (uint64_t i = 0; i < 80; i++) put(cache, i, RAP_CACHE_DICTIONARY);
    for (uint64_t i = 1000; i < 2000; i++) put(cache, i, RAP_CACHE_DATA);
    for (uint64_t i = 0; i < 80; i++) cr_expect(has(cache, i));
    cr_expect(has(cache, 1999));
    cr_expect_not(has(cache, 1000));
    rap_cache_free(cache);
}

Test(fetcher_cache, data_keeps_a_share_among_many_dictionaries) {
    rap_cache *cache = rap_cache_new(CAPACITY);
    put(cache, 5000, RAP_CACHE_DATA);
    for (uint64_t i = 0; i < 1000; i++) {
        put(cache, i, RAP_CACHE_DICTIONARY);
        cr_assert(has(cache, 0), "an item in use was evicted");
    }
    cr_expect(has(cache, 5000));
    cr_expect_not(has(cache, 1));
    rap_cache_free(cache);
}

Test(fetcher_cache, held_value_outlives_the_cache) {
    rap_cache *cache = rap_cache_new(CAPACITY);
    put(cache, 7, RAP_CACHE_DATA);
    RAP_ARENA(holder);
    const uint64_t *value = rap_cache_get(cache, &(rap_cache_key){.range.offset = 7}, &holder);
    rap_cache_free(cache);
    cr_expect_eq(*value, 7);
}
