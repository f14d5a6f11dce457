/* The thread that keeps a shelf at the catalog's latest versions, and the copies in step with it.
 *
 * A version's small parts are copied before it is published, and if one is damaged the version
 * before it stays. Its large parts are left to the loader: until they land, lookups use the copies
 * that the last version had of the same files, or else probe the catalog. */
#pragma once

#include "shard/store/shelf.h"

typedef struct rap_follower rap_follower;

/* With no `home->copies`, it follows only the datasets that someone else has shelved. */
RAP_MUST_USE rap_status rap_follower_start(rap_view_home *home, rap_shelf *shelf,
                                           rap_follower **out);

/* Accepts NULL. */
void rap_follower_stop(rap_follower *follower);

/* Whether it has once tried to load everything, with the catalog in reach. */
bool rap_follower_is_ready(const rap_follower *follower);
