/* Finds the ordered categories that no live row of a source has. A copy without hidden rows leaves
 * them out, since any of them may be a hidden key's. They are those of the whole source, so that
 * all of a copy's files list the same ones. */
#pragma once

#include "builder/source/listing.h"
#include "lib/base/key_set.h"

/* `*out` lives in the arena, or is NULL if the source has no ordered categories. It also becomes
 * part of each file's `deletes_digest`, since a copy of any file lists every other category. */
RAP_MUST_USE rap_status rap_listing_find_unused_categories(rap_listing *listing,
                                                           const rap_context *context,
                                                           rap_arena *arena,
                                                           const rap_key_set **out);
