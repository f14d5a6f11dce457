#include "cli/credential_prefetch.h"
#include "cli/server.h"
#include "cli/tiers.h"
#include "fetcher/readiness.h"
#include "router/router.h"
#include "shard/planner.h"

typedef struct {
    rap_entry_store *index;
    rap_readiness *lakes;
} tiers;

static bool is_ready(void *state) {
    const tiers *self = state;
    return rap_readiness_poll(self->lakes) && rap_entry_store_is_ready(self->index);
}

static rap_status run(const rap_arguments *arguments, rap_arena *arena) {
    rap_server *server;
    rap_fetcher *fetcher;
    rap_entry_store *store;
    RAP_TRY(rap_server_open(arguments, "serve", arena, &server));
    RAP_TRY(rap_tiers_open_entry_store(arguments, (rap_share){0, 1}, arena, &store));
    rap_catalog catalog = rap_entry_store_catalog(store);
    rap_ingest *ingest = rap_tiers_add_ingest(arguments, server, catalog, arena);
    int64_t interval = rap_arguments_number(arguments, "refresh");
    rap_refresher *refresher = interval ? rap_refresher_start(ingest, interval, arena) : NULL;
    RAP_TRY(rap_tiers_open_fetcher(arguments, refresher, arena, &fetcher));
    RAP_TRY(rap_credential_prefetch_start(store, rap_arguments_text(arguments, "catalog"), arena));
    rap_client *router =
        rap_router_new(arena, rap_server_runtime(server), rap_planner_new(store, arena),
                       rap_fetcher_interface(fetcher));
    rap_server_add_lookups(server, router);

    return rap_server_run(server, is_ready,
                          &(tiers){store, rap_readiness_new(fetcher, catalog, true, arena)});
}

static const rap_option options[] = {
    {"refresh", RAP_OPTION_DURATION, .minimum = 10 * RAP_MILLISECOND,
     .maximum = RAP_SECOND * 86400 * 366,
     .help = "Keep every dataset current, as `rap index --watch` would, within --ingest-memory"},
    {0},
};

const rap_command rap_command_serve = {
    .name = "serve",
    .group = RAP_GROUP_SERVERS,
    .summary = "Serve every dataset of a catalog over gRPC and HTTP, in one process",
    .description = "It takes up new datasets and versions by itself. On SIGTERM it finishes the "
                   "calls under way, and exits.",
    .options = {options, rap_catalog_options, rap_entry_options, rap_cache_options,
                rap_ingest_options, rap_source_options, rap_http_options, rap_server_options,
                rap_jwt_options},
    .examples = {{"Also follow the lakes as they change", "rap serve --refresh 30s"},
                 {"Serve the network, for callers with a token",
                  "rap serve --listen :7070 --tls-cert tls.crt --tls-key tls.key --tokens tokens"}},
    .run = run,
};
