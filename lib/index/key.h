/* The canonical form of a key. Equal values of one type family give equal bytes whatever their
 * width, unit or scale, and byte order is the order of rap_value_compare. Collations do not count.
 *
 * No encoded value is a prefix of another. So a composite key is its parts one after another, and
 * inverting every bit of a value reverses its order. Minima, maxima, cursors and sort keys use the
 * same form. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/reader.h"
#include "lib/rows/column.h"

/* The longest encoded key that an index holds. */
#define RAP_KEY_MAX_SIZE ((size_t)64 * 1024)

/* Part of the stored format, and so the most shards that a cluster can have. */
#define RAP_BUCKET_COUNT 256

/* Appends a value that is not null, of a scalar `field`. */
void rap_key_put(rap_buffer *out, const rap_field *field, rap_value value);

/* The same for a value that may be null. Nulls sort last. */
void rap_key_put_nullable(rap_buffer *out, const rap_field *field, rap_value value);

/* Appends a value of the order column, for a position: as rap_key_put does, but text that sorts by
 * value keeps that order. The result cannot be read back. */
void rap_key_put_order(rap_buffer *out, const rap_field *field, rap_value value);

/* Turns `prefix` into the least bytes that are above every key that starts with it. */
void rap_key_skip_prefix(rap_buffer *prefix);

/* Reads one value as `field`, which must be of the family that it was written in, and able to hold
 * it. Otherwise, and for bad bytes, the result is RAP_DATA_LOSS. The value may point into the
 * reader's bytes. -0.0 comes back as 0.0. */
RAP_MUST_USE rap_status rap_key_read(rap_reader *reader, const rap_field *field, rap_arena *arena,
                                     rap_value *out);

/* Takes the bytes of one value of the field's family, whatever its width, unit or scale. */
rap_bytes rap_key_take(rap_reader *reader, const rap_field *field);

uint32_t rap_key_bucket(rap_bytes key);

/* The buckets from `first` up to `end`. */
typedef struct {
    uint32_t first;
    uint32_t end;
} rap_buckets;

#define RAP_ALL_BUCKETS ((rap_buckets){0, RAP_BUCKET_COUNT})

/* Each shard has one run of buckets, which is one run of bytes in every fragment. */
static inline uint32_t rap_bucket_shard(uint32_t bucket, uint32_t shard_count) {
    return bucket * shard_count / RAP_BUCKET_COUNT;
}

static inline rap_buckets rap_shard_buckets(uint32_t shard, uint32_t shard_count) {
    return (rap_buckets){(shard * RAP_BUCKET_COUNT + shard_count - 1) / shard_count,
                         ((shard + 1) * RAP_BUCKET_COUNT + shard_count - 1) / shard_count};
}

static inline bool rap_buckets_hold(rap_buckets buckets, uint32_t bucket) {
    return bucket >= buckets.first && bucket < buckets.end;
}

/* The keys from `from` up to but without `to`. A bound with no bytes is open. The first key after
 * K is K followed by a zero byte. */
typedef struct {
    rap_bytes from;
    rap_bytes to;
    bool descending;
} rap_key_range;
