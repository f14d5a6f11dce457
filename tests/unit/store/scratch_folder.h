/* A folder for one test. It is local, unless RAP_TEST_STORE names a bucket to put it in. */
#pragma once

#include "lib/base/random.h"
#include "lib/store/store.h"
#include "tests/unit/expect.h"

#include <glib.h>
#include <inttypes.h>

static rap_arena arena;
static const char *folder;

static inline void make_folder_in(const char *parent) {
    ASSERT_OK(rap_url_parse(
        &arena, rap_arena_format(&arena, "%s/rap-test-%" PRIx64, parent, rap_random_u64()),
        &folder));
}

static inline void make_local_folder(void) {
    make_folder_in(g_get_tmp_dir());
}

static inline void make_folder(void) {
    const char *store = getenv("RAP_TEST_STORE");
    make_folder_in(store ? store : g_get_tmp_dir());
}

static inline void remove_folder(void) {
    ASSERT_OK(rap_store_delete_folder(NULL, folder));
    rap_arena_free(&arena);
}

static inline const char *url_of(const char *path) {
    return rap_url_join(&arena, folder, path);
}

static inline void put(const char *path, const char *text) {
    ASSERT_OK(rap_store_put(NULL, url_of(path), rap_bytes_of_text(text), NULL));
}

/* Bytes that differ from place to place, and from seed to seed. */
static inline rap_bytes noise(uint32_t seed, size_t size) {
    uint8_t *data = RAP_NEW_RAW(&arena, uint8_t, size);
    for (size_t i = 0; i < size; i++) data[i] = (uint8_t)(((i + seed) * 2654435761U) >> 13);
    return rap_bytes_of(data, size);
}
