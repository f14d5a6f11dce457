#include "cli/tiers.h"

#include "builder/ingest/service.h"
#include "cli/disk_cache_eraser.h"
#include "cli/temporary_folder.h"
#include "lib/store/confine.h"
#include "shard/rocksdb/copies.h"

const rap_option rap_cache_options[] = {
    {"cache", RAP_OPTION_SIZE, .fallback = "1GB",
     .help = "Memory for rows, dictionaries and pages of the lake; 0 turns off every cache"},
    {"disk-cache", RAP_OPTION_TEXT, .value = "DIR",
     .help = "Also keep pages of remote files in this folder"},
    {"disk-cache-size", RAP_OPTION_SIZE, .fallback = "10GB", .minimum = 1 << 20,
     .help = "The most that --disk-cache holds"},
    {0},
};

/* The store checks each read too, but a page in a cache is served without one. */
static rap_status check_url(void *state, const char *url) {
    (void)state;
    return rap_confine_check_lake(NULL, url);
}

static void close_fetcher(void *fetcher) {
    rap_fetcher_close(fetcher);
}

static void wake_refresher(void *refresher, const char *dataset) {
    rap_refresher_wake(refresher, dataset);
}

rap_status rap_tiers_open_fetcher(const rap_arguments *arguments, rap_refresher *refresher,
                                  rap_arena *arena, rap_fetcher **out) {
    rap_fetcher_options options = {
        .cache_size = (uint64_t)rap_arguments_number(arguments, "cache"),
        .disk_cache = rap_arguments_text(arguments, "disk-cache"),
        .disk_cache_size = (uint64_t)rap_arguments_number(arguments, "disk-cache-size"),
        .check_url = check_url,
        .on_changed_file = refresher ? wake_refresher : NULL,
        .changed_file_state = refresher,
    };
    RAP_TRY(rap_fetcher_open(&options, out));
    rap_arena_defer(arena, close_fetcher, *out);
    rap_disk_cache *disk = rap_fetcher_disk_cache(*out);
    return disk ? rap_disk_cache_eraser_start(disk, rap_arguments_text(arguments, "catalog"), arena)
                : RAP_OK;
}

const rap_option rap_entry_options[] = {
    {"data-dir", RAP_OPTION_TEXT, .value = "DIR",
     .help = "Keep the loaded index here across restarts, in place of a temporary folder"},
    {"index-cache", RAP_OPTION_SIZE, .fallback = "512MB", .minimum = 1 << 20,
     .help = "Memory for the index's blocks and page maps"},
    {0},
};

static void close_entry_store(void *store) {
    rap_entry_store_close(store);
}

rap_status rap_tiers_open_entry_store(const rap_arguments *arguments, rap_share shard,
                                      rap_arena *arena, rap_entry_store **out) {
    rap_entry_store_options options = {.catalog = rap_arguments_text(arguments, "catalog"),
                                       .data_folder = rap_arguments_text(arguments, "data-dir"),
                                       .open_part_db = rap_copies_open,
                                       .cache_size =
                                           (uint64_t)rap_arguments_number(arguments, "index-cache"),
                                       .shard = shard.index,
                                       .shard_count = shard.count};
    rap_temporary_folders_sweep();
    if (!options.data_folder) RAP_TRY(rap_temporary_folder_make(arena, &options.data_folder));
    RAP_TRY(rap_entry_store_open(&options, out));
    rap_arena_defer(arena, close_entry_store, *out);
    return RAP_OK;
}

rap_status rap_tiers_open_catalog(const rap_arguments *arguments, bool follow, rap_arena *arena,
                                  rap_entry_store **out) {
    rap_entry_store_options options = {.catalog = rap_arguments_text(arguments, "catalog"),
                                       .follow = follow};
    RAP_TRY(rap_entry_store_open(&options, out));
    rap_arena_defer(arena, close_entry_store, *out);
    return RAP_OK;
}

const rap_option rap_ingest_options[] = {
    {"ingest-memory", RAP_OPTION_SIZE, .fallback = "512MB", .minimum = 2 << 20,
     .help = "Memory for the builds of ingest calls, which spill to $TMPDIR past it"},
    {0},
};

rap_ingest *rap_tiers_add_ingest(const rap_arguments *arguments, rap_server *server,
                                 rap_catalog catalog, rap_arena *arena) {
    uint64_t memory = (uint64_t)rap_arguments_number(arguments, "ingest-memory");
    bool is_open = rap_arguments_text(arguments, "tokens") ||
                   rap_arguments_texts(arguments, "allow-source").count;
    rap_ingest *ingest = rap_ingest_new(rap_arena_duplicate(arena, &catalog, sizeof catalog),
                                        rap_server_runtime(server), memory, is_open, arena);
    rap_rpc_server_add(rap_server_rpc(server), rap_ingest_methods, ingest);
    return ingest;
}
