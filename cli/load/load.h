/* The load generator: sends Get requests to a server, and measures the replies. */
#pragma once

#include "cli/load/latencies.h"
#include "lib/rpc/client.h"

typedef struct {
    rap_rpc_channel **channels; /* Each has a thread, and a share of the calls. */
    size_t channel_count;       /* At most `concurrency`. */
    const rap_bytes *requests;  /* Serialised. They are sent in turn, over and over. */
    size_t request_count;
    size_t concurrency; /* The most calls under way at once. */
    uint64_t rate;      /* Calls started per second. With 0, each follows the end of another. */
    int64_t timeout;    /* Of one call. */

    /* No call starts past either. 0 is no limit. */
    int64_t duration;
    uint64_t call_limit;
} rap_load;

typedef struct {
    uint64_t calls, errors, rows, reads, bytes;
    int64_t elapsed;
    rap_status first_error; /* The caller's to free. */

    /* Of the calls that succeeded. At a fixed rate they include any wait for a free place among
     * the `concurrency`, or else a stalled server would delay only a few. */
    rap_latencies latencies;
} rap_load_result;

/* `out` starts as {0}. It fails only if the server calls a request invalid. */
RAP_MUST_USE rap_status rap_load_run(const rap_load *load, rap_load_result *out);
