#include "lib/index/hidden_writer.h"
#include "lib/index/hiding.h"
#include "lib/rows/wire.h"
#include "tests/unit/index/sample.h"

TestSuite(hiding, .timeout = TEST_SECONDS, .init = make_catalog, .fini = remove_folder);

Test(hiding, key_past_the_limit_is_refused) {
    const rap_field *key;
    ASSERT_OK(rap_hidden_list_key_of(sample_add(1, 1), &arena, &key));
    enum { COUNT = RAP_HIDING_MAX_KEYS - 1 };
    RAP_ARENA(scratch);
    rap_hidden_hash *hashes = RAP_NEW(&scratch, rap_hidden_hash, COUNT);
    for (uint64_t i = 0; i < COUNT; i++) hashes[i].high = i * (UINT32_MAX / COUNT) << 32;
    const rap_hidden_list_draft draft = {
        .secret = (uint8_t[RAP_HIDDEN_SECRET_SIZE]){0}, .key = key, .hashes = {hashes, COUNT}};
    ASSERT_OK(rap_hidden_list_write(&catalog, NULL, "sample", &draft, &(bool){false}));
    rap_arena_free(&scratch);

    Rap__V1__Key *keys[] = {rap_wire_key(&arena, rap_literal_of_text("1")),
                            rap_wire_key(&arena, rap_literal_of_text("2"))};
    ASSERT_FAILS(rap_hiding_add(&catalog, NULL, &(rap_hiding_request){"sample", keys, 2},
                                &(rap_hiding_outcome){0}),
                 RAP_RESOURCE_EXHAUSTED, "at most 10000000 hidden keys");
}
