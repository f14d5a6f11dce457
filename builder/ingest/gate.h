/* Lets a server run only a few builds at once, so that they leave memory and threads to lookups. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/context.h"

enum { RAP_INGEST_MAX_BUILDS = 2, RAP_INGEST_MAX_WAITING = 14 };

/* Starts as {0}. */
typedef struct {
    atomic_int running;
    atomic_int admitted; /* Running or waiting. */
} rap_ingest_gate;

/* Waits for a turn, which lasts until `arena` is freed. With too many waiting, it fails at once
 * with RAP_RESOURCE_EXHAUSTED. */
RAP_MUST_USE rap_status rap_ingest_gate_enter(rap_ingest_gate *gate, const rap_context *context,
                                              rap_arena *arena);
