/* rap.v1.LookupService, on top of a client:
 *
 *     rap_rpc_server_add(server, rap_lookup_methods, router);
 */
#pragma once

#include "lib/rpc/server.h"

/* The rows of a unary call's page: by default, and the most that a request may ask for. */
#define RAP_PAGE_DEFAULT_ROWS 1000
#define RAP_PAGE_MAX_ROWS 1000000

/* Their `service` is a rap_client. */
extern const rap_rpc_method rap_lookup_methods[];
