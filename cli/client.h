/* Chooses what answers a command's lookups: the server of --server, or a router in this process
 * that reads --catalog. Such a command lists RAP_CLIENT_OPTIONS among its option tables. */
#pragma once

#include "cli/connection.h"
#include "router/client.h"

#define RAP_CLIENT_OPTIONS rap_catalog_options, rap_server_address_options, rap_connection_options

typedef enum {
    RAP_CLIENT_ONE_LOOKUP, /* A local router caches nothing, and keeps the version that it finds. */
    RAP_CLIENT_SESSION,    /* It caches pages, and takes up new versions. */
} rap_client_use;

/* The client lasts as long as `arena`. */
RAP_MUST_USE rap_status rap_client_choose(const rap_arguments *arguments, rap_client_use use,
                                          rap_arena *arena, rap_client **out);
