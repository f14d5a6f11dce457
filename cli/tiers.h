/* Opens the tiers that several server commands hold. Each lives as long as `arena`. */
#pragma once

#include "builder/watch/refresher.h"
#include "cli/command.h"
#include "cli/server.h"
#include "fetcher/fetcher.h"
#include "lib/rpc/server.h"
#include "shard/entry_store.h"

/* --cache, --disk-cache and --disk-cache-size. */
extern const rap_option rap_cache_options[];

/* By rap_cache_options, and within --allow-source. It wakes `refresher`, unless that is NULL, when
 * it meets a changed file. */
RAP_MUST_USE rap_status rap_tiers_open_fetcher(const rap_arguments *arguments,
                                               rap_refresher *refresher, rap_arena *arena,
                                               rap_fetcher **out);

/* --ingest-memory. */
extern const rap_option rap_ingest_options[];

/* Adds IngestService, which writes to `catalog`. */
rap_ingest *rap_tiers_add_ingest(const rap_arguments *arguments, rap_server *server,
                                 rap_catalog catalog, rap_arena *arena);

/* --data-dir and --index-cache. */
extern const rap_option rap_entry_options[];

/* One shard of --catalog. It is loaded into --data-dir, or else into a temporary folder. */
RAP_MUST_USE rap_status rap_tiers_open_entry_store(const rap_arguments *arguments, rap_share shard,
                                                   rap_arena *arena, rap_entry_store **out);

/* All of --catalog, read in place. With `follow` it takes up new versions. */
RAP_MUST_USE rap_status rap_tiers_open_catalog(const rap_arguments *arguments, bool follow,
                                               rap_arena *arena, rap_entry_store **out);
