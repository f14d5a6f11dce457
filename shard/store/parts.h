/* The file tables and fragments that a store has open. Versions share most of their parts, so each
 * is opened once and stays open while a view holds it. Threads may call everything at once. */
#pragma once

#include "lib/base/vector.h"
#include "lib/index/snapshot.h"

#include <pthread.h>

typedef struct rap_open_parts rap_open_parts;

typedef struct {
    rap_part_file source;
    rap_file_table table; /* One of these two, by `source.kind`. */
    rap_fragment fragment;

    /* Its number among the store's copies, or 0 while it is read from the catalog. */
    _Atomic uint64_t copy;
    atomic_bool is_queued;    /* The loader has it. */
    _Atomic int64_t next_try; /* After a failure to copy it, on the clock of rap_now. */

    /* Of a table: the records that are decoded, which records.c keeps under this lock. */
    pthread_mutex_t lock;
    struct rap_record_set *records;

    /* Private. */
    rap_open_parts *owner;
    size_t holders;
    rap_arena arena;
} rap_open_part;

typedef RAP_VECTOR(rap_open_part *) rap_open_part_list;

/* With `in_parallel`, parts of a remote catalog are opened side by side on threads made for that,
 * which suits one command. A server opens them in turn, so that its threads stay few. Probes keep
 * their blocks in `blocks`, unless that is NULL. */
rap_open_parts *rap_open_parts_new(const rap_catalog *catalog, bool in_parallel, rap_cache *blocks);

/* No part may still be held. */
void rap_open_parts_free(rap_open_parts *parts);

/* Gives `wanted.count` parts of a dataset, which `holder` holds. Under `must_not_block`, they must
 * be open already. */
RAP_MUST_USE rap_status rap_open_parts_get(rap_open_parts *parts, const rap_context *context,
                                           const char *dataset, rap_part_kind kind,
                                           rap_parts wanted, rap_arena *holder,
                                           rap_open_part ***out);

/* A rap_catalog's `find_table`. */
const rap_file_table *rap_open_parts_find_table(void *parts, const rap_part_file *source,
                                                rap_arena *holder);

/* Every part that is open, held by `holder`. */
rap_open_part **rap_open_parts_all(rap_open_parts *parts, rap_arena *holder, size_t *count);

/* Adds a holder to a part that has one. */
void rap_open_part_hold(rap_open_part *part, rap_arena *holder);
