/* libcurl's multi interface on epoll, which costs only the sockets that are ready. One thread runs
 * a loop; any thread may wake it. */
#pragma once

#include "lib/base/status.h"

#include <curl/curl.h>

typedef struct rap_http_loop rap_http_loop;

/* The loop keeps up to `connections` idle connections alive. */
RAP_MUST_USE rap_status rap_http_loop_open(unsigned connections, rap_http_loop **out);

/* Both run on the loop's thread. A handle that is taken has its defaults, and is reused later. */
CURL *rap_http_loop_take_handle(rap_http_loop *loop);
void rap_http_loop_add(rap_http_loop *loop, CURL *handle);
void rap_http_loop_remove(rap_http_loop *loop, CURL *handle);

/* Waits for a socket, a timer or a wake-up, moves the transfers on, and reports those that end. */
void rap_http_loop_turn(rap_http_loop *loop, void (*ended)(CURL *handle, CURLcode result));

void rap_http_loop_wake(rap_http_loop *loop);
