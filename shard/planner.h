/* The planner: turns keys into the slices that a lookup needs, and no more. It prunes entries by
 * the filter, the cursor and the limit, and answers from the index where that holds enough. */
#pragma once

#include "lib/index/locate.h"
#include "shard/entry_store.h"

/* The direct back end of the shard interface. It lasts as long as `arena`. */
rap_locate_interface rap_planner_new(rap_entry_store *store, rap_arena *arena);
