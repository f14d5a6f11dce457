#include "shard/store/database.h"

#include "lib/base/random.h"
#include "lib/base/vector.h"
#include "lib/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FILE_SIZE = 256 << 20,
    MANIFEST_SIZE = 16 << 20,
    BLOOM_BITS_PER_KEY = 10,
    LOG_NOTHING = 5,
    CHECKSUM_XXH3 = 4,
};

/* Indexes and filters are cut up and live in the block cache, so memory does not follow the data.
 */
static void set_table_options(rocksdb_options_t *options, size_t cache_size) {
    rocksdb_block_based_table_options_t *table = rocksdb_block_based_options_create();
    rocksdb_cache_t *cache = rocksdb_cache_create_lru(cache_size);
    rocksdb_block_based_options_set_block_cache(table, cache);
    rocksdb_cache_destroy(cache);
    rocksdb_block_based_options_set_checksum(table, CHECKSUM_XXH3);
    rocksdb_block_based_options_set_filter_policy(
        table, rocksdb_filterpolicy_create_bloom_full(BLOOM_BITS_PER_KEY));
    rocksdb_block_based_options_set_index_type(
        table, rocksdb_block_based_table_index_type_two_level_index_search);
    rocksdb_block_based_options_set_partition_filters(table, 1);
    rocksdb_block_based_options_set_cache_index_and_filter_blocks(table, 1);
    rocksdb_block_based_options_set_pin_top_level_index_and_filter(table, 1);
    rocksdb_options_set_block_based_table_factory(options, table);
    rocksdb_block_based_options_destroy(table);
}

static rocksdb_options_t *new_options(size_t cache_size) {
    rocksdb_options_t *options = rocksdb_options_create();
    rocksdb_options_set_create_if_missing(options, 1);
    rocksdb_options_set_disable_auto_compactions(options, 1);
    rocksdb_options_set_compression(options, rocksdb_lz4_compression);
    rocksdb_options_set_max_manifest_file_size(options, MANIFEST_SIZE);
    rocksdb_options_set_max_file_opening_threads(options, 1);
    /* Errors come back to us anyway, and RocksDB 7.8 aborts if it logs twice to a full disk. */
    rocksdb_options_set_info_log_level(options, LOG_NOTHING);
    rocksdb_options_set_keep_log_file_num(options, 1);
    rocksdb_options_set_stats_dump_period_sec(options, 0);
    rocksdb_options_set_stats_persist_period_sec(options, 0);
    set_table_options(options, cache_size);
    return options;
}

static const char *path_of(const rap_database *database, rap_arena *arena, const char *name) {
    return rap_url_join(arena, database->folder, name);
}

static rap_status make_folder(const char *path) {
    if (g_mkdir_with_parents(path, 0700) == 0) return RAP_OK;
    return rap_fail_errno(errno, "cannot make the folder %s", path);
}

static rap_status take_lock(rap_database *database) {
    RAP_ARENA(scratch);
    RAP_TRY(make_folder(database->folder));
    if (database->lock >= 0) close(database->lock);
    const char *path = path_of(database, &scratch, "lock");
    database->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (database->lock < 0) return rap_fail_errno(errno, "cannot write %s", path);
    if (flock(database->lock, LOCK_EX | LOCK_NB) == 0) return RAP_OK;
    int number = errno;
    close(database->lock);
    database->lock = -1;
    if (number != EWOULDBLOCK) return rap_fail_errno(number, "cannot lock %s", path);
    return rap_status_with_hint(
        rap_fail(RAP_FAILED_PRECONDITION, "another server is using %s", database->folder),
        "give each server a --data-dir of its own");
}

static void stop(rap_database *database) {
    if (database->db) rocksdb_close(database->db);
    database->db = NULL;
}

static void free_database(void *object) {
    rap_database *database = object;
    stop(database);
    rocksdb_readoptions_destroy(database->read_options);
    rocksdb_options_destroy(database->options);
    if (database->lock >= 0) close(database->lock);
}

rap_status rap_database_claim(const char *folder, size_t cache_size, rap_arena *arena,
                              rap_database **out) {
    RAP_TRY(rap_url_parse(arena, folder, &folder));
    if (!rap_url_is_local(folder))
        return rap_fail(RAP_INVALID_ARGUMENT, "%s is not a local folder",
                        rap_url_display(arena, folder));
    folder = rap_url_join(arena, folder, "rap-shard");
    rap_database *database = *out = RAP_NEW(arena, rap_database, 1);
    *database =
        (rap_database){folder, new_options(cache_size), rocksdb_readoptions_create(), NULL, -1};
    rap_arena_defer(arena, free_database, database);
    return take_lock(database);
}

rap_status rap_database_status(const rap_database *database, char *error) {
    if (!error) return RAP_OK;
    rap_status status = rap_fail(RAP_INTERNAL, "the database in %s: %s", database->folder, error);
    rocksdb_free(error);
    return status;
}

rap_status rap_database_start(rap_database *database) {
    RAP_ARENA(scratch);
    const char *incoming = path_of(database, &scratch, "incoming");
    RAP_TRY(rap_store_delete_folder(NULL, incoming));
    RAP_TRY(make_folder(incoming));
    char *error = NULL;
    database->db = rocksdb_open(database->options, path_of(database, &scratch, "rocksdb"), &error);
    return rap_database_status(database, error);
}

static bool holds_lock(const rap_database *database) {
    struct stat lock;
    return database->lock >= 0 && fstat(database->lock, &lock) == 0 && lock.st_nlink > 0;
}

rap_status rap_database_start_afresh(rap_database *database) {
    RAP_ARENA(scratch);
    stop(database);
    if (!holds_lock(database)) RAP_TRY(take_lock(database));
    RAP_TRY(rap_store_delete_folder(NULL, path_of(database, &scratch, "rocksdb")));
    return rap_database_start(database);
}

bool rap_database_is_lost(const rap_database *database) {
    RAP_ARENA(scratch);
    return !holds_lock(database) ||
           access(path_of(database, &scratch, "rocksdb/CURRENT"), F_OK) != 0;
}

/* ---- Batches ---- */

struct rap_database_batch {
    rap_database *database;
    rap_arena *arena;
    RAP_VECTOR(const char *) paths;
    rocksdb_sstfilewriter_t *writer; /* Of the last path, or NULL if that file is finished. */
    uint64_t size;                   /* Of what was put in it. */
};

static void free_batch(void *object) {
    rap_database_batch *batch = object;
    if (batch->writer) rocksdb_sstfilewriter_destroy(batch->writer);
    for (size_t i = 0; i < batch->paths.count; i++) unlink(batch->paths.items[i]);
}

rap_database_batch *rap_database_batch_new(rap_database *database, rap_arena *arena) {
    rap_database_batch *batch = RAP_NEW(arena, rap_database_batch, 1);
    *batch = (rap_database_batch){.database = database, .arena = arena};
    rap_arena_defer(arena, free_batch, batch);
    return batch;
}

static rap_status start_file(rap_database_batch *batch) {
    const char *path = rap_arena_format(batch->arena, "%s/incoming/%016" PRIx64 ".sst",
                                        batch->database->folder, rap_random_u64());
    *RAP_PUSH(batch->arena, &batch->paths) = path;
    rocksdb_envoptions_t *environment = rocksdb_envoptions_create();
    batch->writer = rocksdb_sstfilewriter_create(environment, batch->database->options);
    rocksdb_envoptions_destroy(environment);
    batch->size = 0;
    char *error = NULL;
    rocksdb_sstfilewriter_open(batch->writer, path, &error);
    return rap_database_status(batch->database, error);
}

rap_status rap_database_batch_finish(rap_database_batch *batch) {
    if (!batch->writer) return RAP_OK;
    char *error = NULL;
    rocksdb_sstfilewriter_finish(batch->writer, &error);
    rocksdb_sstfilewriter_destroy(batch->writer);
    batch->writer = NULL;
    return rap_database_status(batch->database, error);
}

rap_status rap_database_batch_put(rap_database_batch *batch, rap_bytes key, rap_bytes value) {
    if (!batch->writer) RAP_TRY(start_file(batch));
    char *error = NULL;
    rocksdb_sstfilewriter_put(batch->writer, (const char *)key.data, key.size,
                              (const char *)value.data, value.size, &error);
    RAP_TRY(rap_database_status(batch->database, error));
    batch->size += key.size + value.size;
    return batch->size >= FILE_SIZE ? rap_database_batch_finish(batch) : RAP_OK;
}

rap_status rap_database_batch_ingest(rap_database_batch *batch) {
    rocksdb_ingestexternalfileoptions_t *options = rocksdb_ingestexternalfileoptions_create();
    rocksdb_ingestexternalfileoptions_set_move_files(options, 1);
    char *error = NULL;
    rocksdb_ingest_external_file(batch->database->db, batch->paths.items, batch->paths.count,
                                 options, &error);
    rocksdb_ingestexternalfileoptions_destroy(options);
    return rap_database_status(batch->database, error);
}
