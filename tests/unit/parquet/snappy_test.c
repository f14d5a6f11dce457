/* The Snappy library is the oracle. */
#include "lib/parquet/snappy.h"
#include "tests/unit/expect.h"

#include <glib.h>
#include <snappy-c.h>

TestSuite(snappy, .timeout = TEST_SECONDS);

enum { LONGEST_LITERAL = 1 << 16 }; /* That the library writes. */

/* Stretches of noise, and repeats of every length from near and far. */
static void make_sample(GRand *random, size_t size, rap_buffer *out) {
    while (out->size < size) {
        int longest = 1 << g_rand_int_range(random, 1, 10);
        size_t length = (size_t)g_rand_int_range(random, 1, longest);
        size_t back = (size_t)g_rand_int_range(random, 1, 1 << g_rand_int_range(random, 1, 17));
        bool repeats = back <= out->size && g_rand_boolean(random);
        for (size_t i = 0; i < length; i++) {
            rap_buffer_put_u8(out,
                              repeats ? out->data[out->size - back] : (uint8_t)g_rand_int(random));
        }
    }
}

static void compress_sample(GRand *random, int max_size, rap_buffer *raw, rap_buffer *stored) {
    make_sample(random, (size_t)g_rand_int_range(random, 1, max_size), raw);
    ASSERT_OK(rap_parquet_compress(NULL, RAP_PARQUET_SNAPPY, 0, rap_buffer_bytes(raw), stored));
}

/* Both buffers are of exactly their size, so that ASan sees any step outside them. */
static bool inflates_to(rap_bytes stored, rap_bytes expected) {
    g_autofree uint8_t *input = g_memdup2(stored.data, stored.size);
    g_autofree uint8_t *into = g_malloc(expected.size);
    rap_parquet_inflation inflation = {
        .stored = rap_bytes_of(input, stored.size), .into = into, .size = expected.size};
    if (!rap_snappy_inflate(&inflation, expected.size)) return false;
    cr_assert_arr_eq(into, expected.data, expected.size);
    return true;
}

Test(snappy, every_stop_gives_a_prefix_of_the_original) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 30; round++) {
        RAP_BUFFER(raw);
        RAP_BUFFER(stored);
        compress_sample(random, round % 2 ? 300 : 400000, &raw, &stored);
        g_autofree uint8_t *into = g_malloc(raw.size);
        rap_parquet_inflation inflation = {
            .stored = rap_buffer_bytes(&stored), .into = into, .size = raw.size};
        while (inflation.ready < raw.size) {
            size_t wanted = inflation.ready + (size_t)g_rand_int_range(random, 1, 20000);
            wanted = RAP_MIN(wanted, raw.size);
            cr_assert(rap_snappy_inflate(&inflation, wanted));
            cr_assert(inflation.ready >= wanted && inflation.ready < wanted + 2 * LONGEST_LITERAL);
            cr_assert_arr_eq(into, raw.data, inflation.ready);
        }
    }
}

Test(snappy, damaged_stream_is_judged_as_the_library_judges_it) {
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    size_t refused = 0, rounds = 3000;
    for (size_t round = 0; round < rounds; round++) {
        RAP_BUFFER(raw);
        RAP_BUFFER(stored);
        compress_sample(random, 2000, &raw, &stored);
        size_t place = (size_t)g_rand_int_range(random, 0, (int)stored.size);
        if (round % 8 == 0) stored.size = place;
        if (round % 8 == 1) rap_buffer_put_u8(&stored, (uint8_t)g_rand_int(random));
        if (round % 8 > 1) stored.data[place] = (uint8_t)g_rand_int(random);
        size_t size = raw.size;
        snappy_status status =
            snappy_uncompress((char *)stored.data, stored.size, (char *)raw.data, &size);
        bool is_sound = status == SNAPPY_OK && size == raw.size;
        cr_assert_eq(inflates_to(rap_buffer_bytes(&stored), rap_buffer_bytes(&raw)), is_sound);
        refused += !is_sound;
    }
    cr_assert(refused > rounds / 8 && refused < rounds);
}

Test(snappy, forms_that_the_library_never_writes_are_read) {
    const uint8_t stream[] = {9, 63 << 2, 1, 0, 0, 0, 'a', 'b', 6 << 2 | 3, 2, 0, 0, 0};
    cr_assert(inflates_to(rap_bytes_of(stream, sizeof stream), rap_bytes_of_text("ababababa")));
}
