#include "lib/index/hidden_hash.h"

#include "lib/base/reader.h"

#include <openssl/sha.h>
#include <xxhash.h>

uint32_t rap_hidden_tag_of(const uint8_t secret[RAP_HIDDEN_SECRET_SIZE], rap_bytes key) {
    return (uint32_t)XXH3_64bits_withSeed(key.data, key.size, rap_load_u64(secret));
}

rap_hidden_hash rap_hidden_hash_of(const uint8_t secret[RAP_HIDDEN_SECRET_SIZE], rap_bytes key) {
    RAP_BUFFER(input);
    rap_buffer_put(&input, secret, RAP_HIDDEN_SECRET_SIZE);
    rap_buffer_put_bytes(&input, key);
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256(input.data, input.size, digest);
    return (rap_hidden_hash){(uint64_t)rap_hidden_tag_of(secret, key) << 32 | rap_load_u32(digest),
                             rap_load_u64(digest + 4)};
}

int rap_hidden_hash_compare(const void *a, const void *b) {
    const rap_hidden_hash *left = a, *right = b;
    return left->high != right->high ? RAP_COMPARE(left->high, right->high)
                                     : RAP_COMPARE(left->low, right->low);
}

bool rap_hidden_hashes_hold(rap_hidden_hashes hashes, rap_hidden_hash hash) {
    return hashes.count &&
           bsearch(&hash, hashes.items, hashes.count, sizeof hash, rap_hidden_hash_compare);
}
