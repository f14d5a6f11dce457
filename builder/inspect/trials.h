/* Writes the deep samples' rows again in memory, in other encodings and orders. */
#pragma once

#include "builder/inspect/sample.h"

#define RAP_TRIAL_UNSORTED SIZE_MAX

typedef struct {
    size_t sort_column;  /* A place among the report's columns. */
    bool uses_reference; /* ZSTD at level 3, and not each chunk's own codec. */
    bool tries_encodings;

    /* For each of the report's columns, its size as a multiple of its size in the source's order
     * and encoding, under the trial's codec. That of RAP_ENCODE_DEFAULT is what a rewrite gives
     * when no encoding is named, and so is that of an encoding that does not fit or was not tried.
     */
    double (*factors)[RAP_ENCODE_SMALLEST];
} rap_trial;

/* Sets the factors of each. The trials all use the reference, or none does. */
RAP_MUST_USE rap_status rap_trials_run(const rap_samples *samples, rap_trial *trials, size_t count,
                                       rap_arena *arena);
