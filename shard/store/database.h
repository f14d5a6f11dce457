/* A server's private RocksDB. It is only ever filled by ingesting whole files, each run of which
 * has a range of keys to itself, so it never compacts and a key is looked for in one file.
 *
 *     FOLDER/rap-shard/lock         held by the one process that uses the folder
 *     FOLDER/rap-shard/rocksdb/     the database
 *     FOLDER/rap-shard/incoming/    files that are being written
 *
 * The folder is the user's and may hold other things, so nothing outside rap-shard/ is touched.
 */
#pragma once

#include "lib/base/arena.h"

#include <rocksdb/c.h>

typedef struct {
    const char *folder;
    rocksdb_options_t *options;
    rocksdb_readoptions_t *read_options;
    rocksdb_t *db; /* NULL unless it is started. */
    int lock;      /* A descriptor, or -1. */
} rap_database;

/* Makes the folder and locks it, for as long as `arena` lasts. */
RAP_MUST_USE rap_status rap_database_claim(const char *folder, size_t cache_size, rap_arena *arena,
                                           rap_database **out);

/* Opens the database that is in the folder, or a new one. */
RAP_MUST_USE rap_status rap_database_start(rap_database *database);

/* Closes it if it is open, deletes it, and starts an empty one. Nothing may be using it. */
RAP_MUST_USE rap_status rap_database_start_afresh(rap_database *database);

/* Whether the folder was deleted from under it. */
bool rap_database_is_lost(const rap_database *database);

/* Turns what a RocksDB call left in its `errptr` into a status, and frees it. NULL is success. */
RAP_MUST_USE rap_status rap_database_status(const rap_database *database, char *error);

/* Keys that enter the database all at once, or not at all. What is not ingested is deleted with
 * `arena`. One thread uses a batch. */
typedef struct rap_database_batch rap_database_batch;

rap_database_batch *rap_database_batch_new(rap_database *database, rap_arena *arena);

/* Keys must ascend. */
RAP_MUST_USE rap_status rap_database_batch_put(rap_database_batch *batch, rap_bytes key,
                                               rap_bytes value);
RAP_MUST_USE rap_status rap_database_batch_finish(rap_database_batch *batch);
RAP_MUST_USE rap_status rap_database_batch_ingest(rap_database_batch *batch);
