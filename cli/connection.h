/* The flags with which a command reaches a server. */
#pragma once

#include "cli/command.h"
#include "lib/rpc/client.h"

/* --server ADDR. */
extern const rap_option rap_server_address_options[];

/* --tls-ca, --tls-cert, --tls-key, --tls-server-name and --token-file. RAP_TOKEN goes with them. */
extern const rap_option rap_connection_options[];

/* The same for a router's calls to the other tiers. It goes with rap_server_options. */
extern const rap_option rap_peer_options[];

/* The server to use, or NULL for the catalog. A typed --catalog wins over RAP_SERVER. */
const char *rap_connection_server(const rap_arguments *arguments);

/* What either table says. The strings live as long as the arguments. */
rap_rpc_credentials rap_connection_credentials(const rap_arguments *arguments);

/* Opens a channel to --server that lives as long as `arena`. */
RAP_MUST_USE rap_status rap_connection_open(const rap_arguments *arguments, rap_arena *arena,
                                            rap_rpc_channel **out);
