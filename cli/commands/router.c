#include "router/router.h"
#include "cli/connection.h"
#include "cli/server.h"
#include "cli/tiers.h"
#include "lib/rpc/address.h"
#include "router/cluster/cluster.h"

#include <glib.h>

/* Adds the addresses of one ADDR[,ADDR]... to `out`. */
static rap_status read_addresses(const char *flag, const char *text, rap_arena *arena,
                                 rap_names *out) {
    g_auto(GStrv) items = g_strsplit(*text ? text : " ", ",", -1);
    const char **names = RAP_NEW(arena, const char *, out->count + g_strv_length(items));
    for (size_t i = 0; i < out->count; i++) names[i] = out->items[i];
    out->items = names;
    for (char **item = items; *item; item++) {
        rap_address address;
        rap_status wrong = rap_address_parse(g_strstrip(*item), arena, &address);
        RAP_TRY(rap_status_with_code(rap_status_prefix(wrong, "--%s", flag), RAP_USAGE));
        names[out->count++] = rap_address_text(address, arena);
    }
    return RAP_OK;
}

static rap_status read_options(const rap_arguments *arguments, rap_arena *arena,
                               rap_cluster_options *out) {
    rap_texts shards = rap_arguments_texts(arguments, "shard");
    rap_texts fetchers = rap_arguments_texts(arguments, "fetcher");
    if (shards.count > RAP_BUCKET_COUNT) {
        return rap_fail(RAP_USAGE, "a cluster has at most %d shards", RAP_BUCKET_COUNT);
    }
    rap_names *replicas = RAP_NEW(arena, rap_names, shards.count);
    *out = (rap_cluster_options){replicas, shards.count,
                                 .credentials = rap_connection_credentials(arguments)};
    for (size_t i = 0; i < shards.count; i++) {
        RAP_TRY(read_addresses("shard", shards.items[i], arena, &replicas[i]));
    }
    for (size_t i = 0; i < fetchers.count; i++) {
        RAP_TRY(read_addresses("fetcher", fetchers.items[i], arena, &out->fetchers));
    }
    return RAP_OK;
}

static bool is_ready(void *cluster) {
    return rap_cluster_is_ready(cluster);
}

static rap_status run(const rap_arguments *arguments, rap_arena *arena) {
    rap_cluster_options options;
    rap_server *server;
    rap_cluster *cluster;
    RAP_TRY(read_options(arguments, arena, &options));
    RAP_TRY(rap_server_open(arguments, "router", arena, &server));
    options.loop = rap_server_loop(server);
    RAP_TRY(rap_cluster_open(&options, arena, &cluster));

    rap_client *router = rap_router_new(arena, rap_server_runtime(server),
                                        rap_cluster_shards(cluster), rap_cluster_fetchers(cluster));
    rap_server_add_lookups(server, router);
    rap_rpc_server_add(rap_server_rpc(server), rap_cluster_methods, cluster);
    rap_catalog catalog;
    RAP_TRY(rap_catalog_open(arena, rap_arguments_text(arguments, "catalog"), &catalog));
    rap_tiers_add_ingest(arguments, server, catalog, arena);
    return rap_server_run(server, is_ready, cluster);
}

static const rap_option options[] = {
    {"shard", RAP_OPTION_TEXTS, .value = "ADDR[,ADDR]...", .required = true,
     .help = "The replicas of one shard; give it once for each shard, in order"},
    {"fetcher", RAP_OPTION_TEXTS, .value = "ADDR[,ADDR]...", .required = true,
     .help = "Where fetchers listen"},
    {0},
};

const rap_command rap_command_router = {
    .name = "router",
    .group = RAP_GROUP_SERVERS,
    .summary = "Serve lookups from shards and fetchers in other processes",
    .description = "It has the API of `rap serve`. A host's name stands for all of its addresses, "
                   "and is resolved again every two seconds.",
    .options = {options, rap_catalog_options, rap_peer_options, rap_ingest_options,
                rap_source_options, rap_http_options, rap_server_options, rap_jwt_options},
    .examples = {{"Two shards with two replicas each, and one fetcher",
                  "rap router --shard a:7100,b:7100 --shard a:7101,b:7101 --fetcher a:7200"}},
    .run = run,
};
