/* Predicts what a lookup by a key would read in each layout.
 *
 * It reads the key's column in every file, for a typical key's rows and what they cost now. Then it
 * writes one row group in each layout, with that many rows to a key, and measures a lookup in it.
 */
#pragma once

#include "builder/inspect/census.h"

RAP_MUST_USE rap_status rap_predict_lookups(const rap_census *census, rap_names keys,
                                            rap_arena *arena);
