/* Prints the problems that a check of a version finds, under a progress bar. */
#pragma once

#include "lib/index/verify.h"

/* Prints the first `most` on standard error, each after `label`, and counts them all in `*count`.
 * It lasts as long as `arena`. */
rap_verify_observer rap_problems_printer(const char *label, uint64_t most, uint64_t *count,
                                         rap_arena *arena);

/* Erases the bar, and says how many were left out. */
void rap_problems_finish(const rap_verify_observer *printer);
