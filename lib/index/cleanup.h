/* Deletes what no retained version needs. commit.c gives the invariants that make it safe. */
#pragma once

#include "lib/index/upkeep.h"

/* Deletes the parts that only the versions before `latest->oldest_retained` name, and empties those
 * versions. Its cost follows what has expired since it last ran. */
RAP_MUST_USE rap_status rap_cleanup_expired(const rap_catalog *catalog, const rap_context *context,
                                            const rap_version *latest, rap_upkeep_report *report);

/* Lists the dataset's folder, and deletes what writers and jobs that died long ago left in it. */
RAP_MUST_USE rap_status rap_cleanup_orphans(const rap_catalog *catalog, const rap_context *context,
                                            const char *name, rap_upkeep_report *report);
