/* Predicts each column's size under other codecs and levels, from the samples' own pages.
 *
 * ZSTD at level 3 gets whole pages of every sample. The others get slices of the deep samples'
 * pages, and are measured against what it makes of the same slices. */
#pragma once

#include "builder/inspect/sample.h"

/* ZSTD's levels come first, in ascending order from the reference. */
enum { RAP_CANDIDATE_REFERENCE, RAP_CANDIDATE_ZSTD_LEVELS = 3, RAP_CANDIDATE_COUNT = 8 };

typedef struct {
    rap_parquet_codec codec;
    int level;
    const char *options;
    double *sizes; /* Of the estimated bytes of each of the report's columns. */
    double saving, write_seconds, read_seconds;
} rap_codec_estimate;

/* `out` has RAP_CANDIDATE_COUNT items. */
RAP_MUST_USE rap_status rap_estimate_codecs(const rap_samples *samples, rap_arena *arena,
                                            rap_codec_estimate *out);
