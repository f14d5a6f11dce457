/* Checks a version: every byte of its parts, that they agree, and that its files are unchanged. */
#pragma once

#include "lib/index/snapshot.h"

/* Threads may call both functions at once. */
typedef struct {
    /* Takes over the error. A check goes on after a problem, so that one run shows them all. */
    void (*problem)(void *state, rap_status problem);
    void (*progress)(void *state, const char *stage, uint64_t done, uint64_t total,
                     const char *unit); /* Or NULL. */
    void *state;
} rap_verify_observer;

/* Reads all of the version's parts, then checks its files. */
void rap_verify_version(const rap_catalog *catalog, const rap_context *context,
                        const rap_version *version, const rap_verify_observer *observer);

/* Checks only that the files are those that were indexed, leaving out any that `except` has.
 * `except` may be NULL. */
void rap_verify_files(const rap_snapshot *snapshot, const rap_snapshot *except,
                      const rap_context *context, const rap_verify_observer *observer);
