/* Decides which delete files apply to which data files, as Iceberg's scan planning does:
 *
 *  1. A deletion vector applies to the file that it names, if that is no newer. It then stands for
 *     all position deletes of that file.
 *  2. Position deletes apply to the file that they name, or else to their partition, if no newer.
 *  3. Equality deletes apply to older files of their partition, or to all if they have none.
 *
 * A delete file whose bounds rule out a data file does not apply, so that file is not indexed
 * again. One that serves many data files is read once, and kept while there is room. */
#pragma once

#include "builder/source/listing.h"
#include "builder/table/iceberg/locate.h"
#include "builder/table/iceberg/manifest.h"

typedef struct rap_iceberg_deletes rap_iceberg_deletes;

/* Lives in `arena`, as the table and all entries must. */
rap_iceberg_deletes *rap_iceberg_deletes_new(rap_arena *arena, const rap_iceberg_table *table);

RAP_MUST_USE rap_status rap_iceberg_deletes_add(rap_iceberg_deletes *deletes,
                                                const rap_iceberg_entry *entry);

/* The columns that the equality deletes so far compare. */
rap_iceberg_ids rap_iceberg_deletes_columns(const rap_iceberg_deletes *deletes);

/* Once all are added: a data file's `deletes_digest`. */
uint64_t rap_iceberg_deletes_digest(const rap_iceberg_deletes *deletes,
                                    const rap_iceberg_entry *data);

/* The `deleted_rows` of a listing whose `state` is the deletes, and whose files' `deletes` are
 * their entries. */
RAP_MUST_USE rap_status rap_iceberg_deletes_read(const rap_listing *listing,
                                                 const rap_context *context,
                                                 const rap_listed_file *file, rap_arena *arena,
                                                 rap_row_runs *out);
