/* The state of a Delta table as its actions are applied, oldest first. It takes bytes and rows, and
 * does no I/O. After a failure it must not be used again. */
#pragma once

#include "builder/source/listing.h"

typedef struct rap_delta_replay rap_delta_replay;

/* Lives in `arena`. `root` is the URL of the table's folder. */
rap_delta_replay *rap_delta_replay_new(rap_arena *arena, const char *root);

/* Applies a commit, or a checkpoint in JSON. */
RAP_MUST_USE rap_status rap_delta_replay_json(rap_delta_replay *replay, rap_bytes lines,
                                              bool is_checkpoint);

/* The part of a Parquet checkpoint's schema that is needed, and a batch of rows of that. */
const rap_field *rap_delta_replay_columns(rap_arena *arena, const rap_field *schema);
RAP_MUST_USE rap_status rap_delta_replay_rows(rap_delta_replay *replay, const rap_column *rows);

/* The URLs of the sidecars that were named so far. Their rows come before any commit. */
const char *const *rap_delta_replay_sidecars(const rap_delta_replay *replay, size_t *count);

/* Fills in all but `snapshot`. The listing lives in `arena`, and needs the replay no longer. */
RAP_MUST_USE rap_status rap_delta_replay_finish(const rap_delta_replay *replay, rap_arena *arena,
                                                rap_listing *out);
