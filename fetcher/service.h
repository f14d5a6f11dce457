/* rap.v1.FetchService: a fetcher, for routers in other processes. A caller names files by id, and
 * the service looks them up in the catalog, so it reads only files that a dataset has. */
#pragma once

#include "lib/index/fetch.h"
#include "lib/index/snapshot.h"
#include "lib/rpc/server.h"

/* The results of both live in `arena`. Threads may call them at once. */
typedef struct {
    rap_fetch_interface fetcher;

    rap_status (*find_snapshot)(void *files, const rap_context *context, const char *dataset,
                                uint64_t version, rap_arena *arena, const rap_snapshot **out);
    rap_status (*load_records)(const rap_snapshot *snapshot, const rap_context *context,
                               const uint32_t *ranks, size_t count, rap_arena *arena,
                               const rap_file_record **out);
    void *files;
} rap_fetch_service;

/* Their `service` is a rap_fetch_service. */
extern const rap_rpc_method rap_fetch_methods[];
