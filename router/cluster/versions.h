/* The version of each dataset that a router serves: the latest that every shard has loaded. It
 * goes back only if the catalog does. Threads may share the table. */
#pragma once

#include "lib/index/version.h"
#include "router/cluster/replicas.h"

typedef struct rap_versions rap_versions;

/* It lasts as long as `arena`. */
rap_versions *rap_versions_new(rap_arena *arena);

/* Chooses again from the latest reports, and marks the replicas that are behind. Only the thread
 * that sets the reports may call it. */
void rap_versions_choose(rap_versions *table, const rap_replicas *shards, size_t shard_count);

/* The number of a dataset's chosen version, or 0 if the shards do not all have the dataset yet.
 * `*version` is that version if it was kept, held by `arena`, and otherwise NULL. */
uint64_t rap_versions_find(rap_versions *table, const char *dataset, rap_arena *arena,
                           const rap_version **version);

/* Keeps a version for later calls, if it is the chosen one. */
void rap_versions_keep(rap_versions *table, const rap_version *version);

/* Notes a version that a shard gave as its latest, so that no earlier one is chosen afterwards.
 * Gives the number to answer from, which is higher if the router has served a later version. */
uint64_t rap_versions_note_latest(rap_versions *table, const rap_version *version);

/* Chooses afresh, if a shard did not find the chosen or noted version in the catalog. */
void rap_versions_forget(rap_versions *table, const char *dataset, uint64_t number);
