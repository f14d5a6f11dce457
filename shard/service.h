/* rap.v1.ShardService: the planner, for routers in other processes.
 *
 *     rap_rpc_server_add(server, rap_shard_methods, &(rap_shard){store, planner, 0, 3});
 */
#pragma once

#include "lib/rpc/server.h"
#include "shard/planner.h"

typedef struct {
    rap_entry_store *store;
    rap_locate_interface planner; /* Of the store. */
    uint32_t index, count;        /* As the store was opened with. */
} rap_shard;

/* Their `service` is a rap_shard. */
extern const rap_rpc_method rap_shard_methods[];
