/* A file that can be read by ranges, so that formats need not know where it is stored. */
#pragma once

#include "lib/base/bytes.h"
#include "lib/base/status.h"

typedef struct {
    uint64_t offset;
    uint64_t size;
} rap_range;

typedef struct {
    uint64_t offset;
    size_t size;
    uint8_t *into; /* The caller's memory, of `size` bytes. */
} rap_source_read;

typedef struct rap_source {
    const char *name; /* For errors. */
    uint64_t size;

    /* A gap of up to this many bytes costs less to read through than another request does. */
    uint64_t merge_gap;

    /* Fills every read completely, in one round, or fails. Threads may call it at once. */
    rap_status (*read)(const struct rap_source *source, const rap_source_read *reads, size_t count);
    void *state;
} rap_source;

/* Both refuse a range that is not inside the file, with RAP_DATA_LOSS. */
RAP_MUST_USE rap_status rap_source_read_all(const rap_source *source, const rap_source_read *reads,
                                            size_t count);
RAP_MUST_USE rap_status rap_source_read_one(const rap_source *source, uint64_t offset, size_t size,
                                            uint8_t *into);

/* A source over bytes in memory, which must outlive it. */
rap_source rap_source_of_bytes(const char *name, rap_bytes bytes);
