/* The router's two kinds of lookup. Each takes a walk that is started, and goes on from `first`. */
#pragma once

#include "router/walk.h"

/* The rows of keys or of a range. */
rap_lookup *rap_row_lookup_new(rap_walk *walk, rap_position first, rap_arena *arena);

/* A row of aggregates for each key. */
rap_lookup *rap_aggregate_lookup_new(rap_walk *walk, rap_position first, rap_arena *arena);
