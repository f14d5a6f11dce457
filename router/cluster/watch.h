/* Keeps a cluster's picture of its replicas current. */
#pragma once

#include "router/cluster/state.h"

/* Resolves every name once, and then starts threads that resolve and probe until `arena` is freed.
 */
void rap_watch_start(rap_cluster *cluster, rap_arena *arena);
