/* Delta and Iceberg tables as listings: the files of the current snapshot, with their partition
 * values and their deleted rows. Commands reach this through rap_listing_open.
 *
 * A log that is damaged or incomplete is RAP_DATA_LOSS, and a feature that is not implemented is
 * RAP_UNIMPLEMENTED with its name. Neither ever gives part of a table. */
#pragma once

#include "builder/source/listing.h"

/* `folder` is the URL of the folder that holds _delta_log. */
RAP_MUST_USE rap_status rap_delta_open(const rap_context *context, const char *folder,
                                       rap_arena *arena, rap_listing *out);

/* `source` is a table's folder, a metadata file, or a table in a REST catalog. */
RAP_MUST_USE rap_status rap_iceberg_open(const rap_context *context, const char *source,
                                         rap_arena *arena, rap_listing *out);
