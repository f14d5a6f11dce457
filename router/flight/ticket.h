/* A Flight ticket: a request of lookup.proto in protobuf's JSON form. */
#pragma once

#include "router/client.h"

#define RAP_TICKET_MAX_BYTES (4 << 20)

/* It is a BatchGetRequest if it has `keys`, a RangeRequest if it has a bound, else a GetRequest. */
RAP_MUST_USE rap_status rap_ticket_read(rap_arena *arena, rap_bytes ticket, rap_query *out);
