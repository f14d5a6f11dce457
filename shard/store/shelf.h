/* The views that a store keeps: each dataset's current one, and a few that were lately used.
 * Threads may call everything at once. Each view that it gives is held by `holder`. */
#pragma once

#include "shard/store/view.h"

typedef struct rap_shelf rap_shelf;

rap_shelf *rap_shelf_new(void);
void rap_shelf_free(rap_shelf *shelf);

/* The current view if `number` is 0. NULL if it is not there. */
rap_open_view *rap_shelf_find(rap_shelf *shelf, const char *name, uint64_t number,
                              rap_arena *holder);

/* Makes a view its dataset's current one, unless that is a later version. */
void rap_shelf_publish(rap_shelf *shelf, rap_open_view *view);

/* The same if the dataset has none. Otherwise it is kept while it is in use. */
void rap_shelf_offer(rap_shelf *shelf, rap_open_view *view);

void rap_shelf_remove(rap_shelf *shelf, const char *name);

/* Every dataset's current view, in order of name. */
rap_open_view **rap_shelf_current(rap_shelf *shelf, rap_arena *holder, size_t *count);

/* Lets go of the views that are not current and were not used for this many nanoseconds. */
void rap_shelf_drop_idle(rap_shelf *shelf, int64_t idle);
