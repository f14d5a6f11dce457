/* Bytes that concurrent fetches share for their reads. Waiters are served in turn, and small
 * amounts never wait, so that a huge lookup neither starves nor is starved. */
#pragma once

#include "lib/base/context.h"

typedef struct rap_budget rap_budget;

rap_budget *rap_budget_new(uint64_t total);
void rap_budget_free(rap_budget *budget);

/* Waits for `size` bytes, or for all of them if it is more than the total. A thread must give back
 * what it has before it takes again. */
RAP_MUST_USE rap_status rap_budget_take(rap_budget *budget, const rap_context *context,
                                        uint64_t size);
void rap_budget_give(rap_budget *budget, uint64_t size);
