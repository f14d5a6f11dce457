/* Merges parts into one, in bounded memory, leaving out the files that a snapshot does not have. */
#pragma once

#include "lib/index/snapshot.h"

/* Each uploads the merged part. If no file is left there is none, and `out->file_count` is 0. */
RAP_MUST_USE rap_status rap_merge_file_tables(const rap_catalog *catalog,
                                              const rap_context *context,
                                              const rap_snapshot *snapshot, rap_parts inputs,
                                              rap_part *out);
RAP_MUST_USE rap_status rap_merge_fragments(const rap_catalog *catalog, const rap_context *context,
                                            const rap_snapshot *snapshot, rap_parts inputs,
                                            rap_part *out);
