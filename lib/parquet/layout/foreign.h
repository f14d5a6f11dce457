/* Recognises a file that has no directory but was written for lookups all the same. */
#pragma once

#include "lib/parquet/layout/directory.h"

/* Leaves `out` as it is for any other file. */
RAP_MUST_USE rap_status rap_layout_detect_foreign(const rap_parquet_file *file, rap_bytes page_map,
                                                  rap_arena *arena, rap_layout_found *out);
