/* The client back end that calls a server's rap.v1.LookupService. */
#pragma once

#include "lib/rpc/client.h"
#include "router/client.h"

/* The client lasts as long as `arena`. `channel` must outlive it. */
rap_client *rap_remote_client(rap_arena *arena, rap_rpc_channel *channel);
