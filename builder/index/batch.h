/* The entries of one index for some consecutive rows of one file, on their way to be sorted. */
#pragma once

#include "lib/base/reader.h"
#include "lib/index/key.h"

typedef struct {
    uint32_t index; /* 0 is the primary index. */
    uint32_t ordinal;
    uint32_t first_piece; /* Orders the batches of one file. */
    size_t entry_count;

    /* A sized key and a sized entry, again and again: bucket by bucket, with a key's pieces in
     * order. It is on the heap. */
    uint8_t *data;
    uint32_t starts[RAP_BUCKET_COUNT + 1];
} rap_batch;

static inline size_t rap_batch_size(const rap_batch *batch) {
    return batch->starts[RAP_BUCKET_COUNT];
}

static inline rap_reader rap_batch_read(const rap_batch *batch, rap_buckets buckets) {
    uint32_t start = batch->starts[buckets.first];
    return rap_reader_of(rap_bytes_of(batch->data + start, batch->starts[buckets.end] - start));
}

static inline bool rap_batch_next(rap_reader *reader, rap_bytes *key, rap_bytes *entry) {
    if (!rap_reader_left(reader)) return false;
    *key = rap_reader_sized(reader);
    *entry = rap_reader_sized(reader);
    return true;
}

static inline void rap_batch_free(rap_batch *batch) {
    free(batch->data);
    free(batch);
}
