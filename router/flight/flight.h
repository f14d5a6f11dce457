/* Arrow Flight, on top of a client:
 *
 *     rap_rpc_server_add(server, rap_flight_methods, client);
 */
#pragma once

#include "lib/rpc/server.h"

/* Their `service` is a rap_client. */
extern const rap_rpc_method rap_flight_methods[];
