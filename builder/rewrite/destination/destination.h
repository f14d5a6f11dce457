/* The folder that a rewrite writes to, local or remote, with its safety rules.
 *
 *     rap_destination_open      locks it, and works out which source files it needs
 *     rap_destination_claim     says which files will be written, before the first is
 *     rap_destination_create    for each, from any thread; it appears when its writer commits
 *     rap_destination_record    says which source files they came from
 *     rap_destination_close     with the outcome of the run, checks included
 *
 * From the claim until the close, the folder holds a marker that lists the claims. So the next run
 * from the same source knows which files a killed one left, and deletes just those. A
 * pass of --sync needs no marker: sync.h says why. */
#pragma once

#include "builder/rewrite/options/options.h"
#include "builder/source/listing.h"
#include "builder/source/manifest.h"

/* Codes that stay inside the rewrite. After the second, the input has grown and nothing is claimed:
 * start again from rap_destination_input. */
#define RAP_NEEDS_REBUILD ((rap_code)65)
#define RAP_HAS_MORE_INPUT ((rap_code)66)

/* Lives in an arena, and holds the folder's lock until that is freed. */
typedef struct rap_destination rap_destination;

/* Changes no data file. `options` and `source` must outlive the destination. */
RAP_MUST_USE rap_status rap_destination_open(const rap_rewrite_options *options,
                                             const rap_listing *source, rap_arena *arena,
                                             rap_destination **out);

const rap_listing *rap_destination_source(const rap_destination *destination);

/* The files to read: the source, less those whose rows the destination has and keeps. For a merge
 * it may be files of the destination itself. */
const rap_listing *rap_destination_input(const rap_destination *destination);

/* For each file of the input, whether only its footer counts. May be NULL. */
const bool *rap_destination_witnesses(const rap_destination *destination);

/* The number of the source's files whose rows are not read. */
size_t rap_destination_skipped_files(const rap_destination *destination);

/* The options by which that input is to be written. */
const rap_rewrite_options *rap_destination_options(const rap_destination *destination,
                                                   rap_arena *arena);

/* The columns that earlier runs of --sync made a table's folders by, or NULL. */
const rap_names *rap_destination_table_folders(const rap_destination *destination);

/* Whether the rows that a file of the input has for `folder` are to be written. */
bool rap_destination_wants_rows(const rap_destination *destination, size_t file,
                                const char *folder);

/* Whether old data files stay. */
bool rap_destination_keeps_files(const rap_destination *destination);

/* The columns that the source's files had in the last --sync, or NULL. */
const rap_field *rap_destination_earlier_columns(const rap_destination *destination);

/* Records the form of each file of the input. It may fail with either of the codes above. */
RAP_MUST_USE rap_status rap_destination_note_forms(rap_destination *destination,
                                                   const uint64_t *forms);

/* Records the source's columns, those of them that its files hold, and their meanings. It fails
 * with RAP_NEEDS_REBUILD if --sync must write every row again to give the files one schema. */
RAP_MUST_USE rap_status rap_destination_set_schema(rap_destination *destination,
                                                   const rap_field *schema, const rap_field *stored,
                                                   rap_meanings meanings);

/* One of the data files of moved rows that --append keeps, or NULL. */
const rap_object *rap_destination_kept_file(const rap_destination *destination);

/* What the names of files of moved rows start with: `part-`, eight letters and `-`. */
const char *rap_destination_name_prefix(const rap_destination *destination);

/* Call it once, with claims as marker.h describes them. It may fail with RAP_HAS_MORE_INPUT. */
RAP_MUST_USE rap_status rap_destination_claim(rap_destination *destination, rap_names claims);

const char *rap_destination_url(const rap_destination *destination, const char *path,
                                rap_arena *arena);

/* `path` is claimed. Permissions of 0 are left to the umask. */
RAP_MUST_USE rap_status rap_destination_create(rap_destination *destination, const char *path,
                                               uint32_t permissions, rap_store_writer **out);

/* The batch's sources are places in the input. Its files must outlive the destination. */
void rap_destination_record(rap_destination *destination, rap_manifest_batch batch);

/* After a success it deletes the Parquet files that --overwrite has made stale, and writes the
 * manifest. After a failure it deletes what this run wrote, unless that has replaced older files.
 * Returns the first failure. */
RAP_MUST_USE rap_status rap_destination_close(rap_destination *destination, rap_status outcome);

/* Fails if --sync has left a folder of the source as it was, for a job that has not finished. */
RAP_MUST_USE rap_status rap_destination_check_holds(const rap_destination *destination);
