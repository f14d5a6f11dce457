#include "lib/index/hidden_hash.h"

#include "lib/base/reader.h"
#include "lib/index/key.h"
#include "lib/rows/collation.h"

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

/* No encoded text starts with 01 03, so a value is never taken for a spelling. */
static void put_value(rap_buffer *out, rap_bytes encoded) {
    rap_spelling value = rap_spelling_read(rap_bytes_of(encoded.data, encoded.size - 1));
    if (value.class != RAP_SPELLS_NUMBER && value.class != RAP_SPELLS_DATE) {
        rap_buffer_put_bytes(out, encoded);
        return;
    }
    rap_buffer_put(out, (const uint8_t[]){1, 3, value.class == RAP_SPELLS_DATE}, 3);
    if (value.class == RAP_SPELLS_DATE) {
        rap_buffer_put(out, &value.nanos, sizeof value.nanos);
        return;
    }
    rap_buffer_put_u8(out, (uint8_t)value.sign);
    rap_buffer_put_u64(out, (uint64_t)value.exponent);
    for (size_t i = 0; i < value.digits.size; i++)
        if (value.digits.data[i] != '.') rap_buffer_put_u8(out, value.digits.data[i]);
    rap_buffer_put_u8(out, 0);
}

rap_bytes rap_hidden_form_of(const rap_field *parts, rap_hidden_form form, rap_bytes key,
                             rap_buffer *buffer) {
    if (!form) return key;
    buffer->size = 0;
    rap_reader reader = rap_reader_of(key);
    for (size_t i = 0; i < parts->child_count; i++, form >>= 1) {
        rap_bytes part = rap_key_take(&reader, &parts->children[i]);
        if (reader.failed) return key;
        if (form & 1)
            put_value(buffer, part);
        else
            rap_buffer_put_bytes(buffer, part);
    }
    return rap_buffer_bytes(buffer);
}
