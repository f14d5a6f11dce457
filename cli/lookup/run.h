/* The body of `rap get`, `rap range` and `rap aggregate`. */
#pragma once

#include "cli/command.h"
#include "router/client.h"

/* Runs the query that the arguments spell, and prints its rows as they come. */
RAP_MUST_USE rap_status rap_lookup_command_run(const rap_arguments *arguments, rap_query_kind kind,
                                               rap_arena *arena);
