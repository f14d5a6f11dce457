/* Addresses as people type them: HOST:PORT, [IPV6]:PORT, :PORT or unix:PATH. */
#pragma once

#include "lib/base/arena.h"

typedef struct {
    const char *host; /* Without brackets, or a socket's path. ":PORT" gives "::". */
    int port;
    bool is_unix;
} rap_address;

/* Fails with RAP_INVALID_ARGUMENT. */
RAP_MUST_USE rap_status rap_address_parse(const char *text, rap_arena *arena, rap_address *out);

const char *rap_address_text(rap_address address, rap_arena *arena);

/* Whether only this machine can reach it. A name other than localhost is taken as reachable. */
bool rap_address_is_loopback(rap_address address);

/* Opens a listening TCP socket that does not block, and gives the port that it got. */
RAP_MUST_USE rap_status rap_address_listen(rap_address address, int *descriptor, int *port);
