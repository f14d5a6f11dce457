/* Leaves a dataset's hidden keys out of any source that has its key columns. */
#pragma once

#include "builder/source/listing.h"
#include "lib/index/catalog.h"

/* Gives the listing's files their hidden rows as further deletes. It reads the key columns of each
 * file that the dataset has not indexed as it now is. `source_context` is for those reads.
 * `*has_keys` is whether the dataset has any hidden keys. */
RAP_MUST_USE rap_status rap_listing_delete_hidden(rap_listing *listing,
                                                  const rap_context *source_context,
                                                  const rap_catalog *catalog,
                                                  const rap_context *context, const char *name,
                                                  rap_arena *arena, bool *has_keys);
