/* Finds the files of _delta_log that make up the latest version. */
#pragma once

#include "lib/store/store.h"

typedef struct {
    int64_t version;
    rap_object_list checkpoint; /* Its parts, or none. */
    rap_object_list commits;    /* All that follow it, in order. */
} rap_delta_segment;

RAP_MUST_USE rap_status rap_delta_segment_find(const rap_context *context, const char *log_folder,
                                               rap_arena *arena, rap_delta_segment *out);
