/* What each tool returns: a JSON object within the settings' bounds, whose `truncated` says whether
 * anything was left out. */
#pragma once

#include "cli/mcp/arguments.h"

typedef struct {
    const rap_mcp_settings *settings;
    rap_mcp_request request;
    rap_context context;
    rap_arena *arena;
} rap_mcp_call;

RAP_MUST_USE rap_status rap_mcp_list_datasets(rap_mcp_call *call, rap_buffer *out);
RAP_MUST_USE rap_status rap_mcp_describe_dataset(rap_mcp_call *call, rap_buffer *out);
RAP_MUST_USE rap_status rap_mcp_get_rows(rap_mcp_call *call, rap_buffer *out);
RAP_MUST_USE rap_status rap_mcp_aggregate(rap_mcp_call *call, rap_buffer *out);
RAP_MUST_USE rap_status rap_mcp_run_sql(rap_mcp_call *call, rap_buffer *out);
