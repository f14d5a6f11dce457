/* The files and folders that give a table away, so that none is read as a plain folder. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/context.h"

typedef enum { RAP_MARK_NONE, RAP_MARK_DELTA, RAP_MARK_ICEBERG, RAP_MARK_HUDI } rap_table_mark;

/* What a folder is if it holds `path`. */
rap_table_mark rap_table_mark_of(const char *path);

/* Whether a name is that of an Iceberg metadata file, whatever comes before its suffix. */
bool rap_table_mark_has_metadata_suffix(const char *name);

/* "Delta", "Iceberg" or "Hudi". */
const char *rap_table_mark_name(rap_table_mark mark);

/* Looks in `folder` and each folder above it, and gives the nearest that is a table. A folder that
 * may not be listed counts as none. */
RAP_MUST_USE rap_status rap_table_mark_find_above(const rap_context *context, const char *folder,
                                                  rap_arena *arena, rap_table_mark *mark,
                                                  const char **table);
