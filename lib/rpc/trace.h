/* Request ids, which are the trace ids of W3C Trace Context:
 *
 *     traceparent: 00-<32 hex digits: trace id>-<16: the caller's span>-<2: flags>
 */
#pragma once

#include "lib/base/bytes.h"

enum { RAP_TRACE_ID_SIZE = 32, RAP_TRACEPARENT_SIZE = 55 };

/* Takes the id from `header` if that is well formed, and otherwise makes a new one. */
void rap_trace_adopt(rap_bytes header, char id[RAP_TRACE_ID_SIZE + 1]);

/* The header for a call made on behalf of `id`. It has no NUL after it. */
void rap_trace_write_header(const char *id, char header[RAP_TRACEPARENT_SIZE]);
