/* The Model Context Protocol: JSON-RPC with a message on each line. Requests are answered in
 * order, and no state is kept between them, so one loop serves the revisions that begin with
 * `initialize` and those that name their revision in each request. */
#pragma once

#include "cli/mcp/tools.h"

#include <stdio.h>

#define RAP_MCP_MAX_MESSAGE_BYTES (1 << 20)

/* Returns when `in` ends. Only a failure to read or write is an error. */
RAP_MUST_USE rap_status rap_mcp_serve(const rap_mcp_settings *settings, FILE *in, FILE *out);
