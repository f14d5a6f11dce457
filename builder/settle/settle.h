/* Decides which changes in a folder of plain files are finished work. It does no I/O:
 *
 *     read the state -> list the source -> compare it with what was taken up -> rap_settle_decide
 *                    -> take up the changes that are not deferred -> write the new state
 *
 * The folders that share their nearest marker are one job's output, and are judged together.
 *
 *  1. Where that marker is lost, they wait. Nothing else holds back a run that does not watch,
 *     except a source with no files.
 *  2. If they gained or replaced files, they wait for a new marker. One that is newer than the
 *     files releases them as soon as two looks agree, since a listing is not a snapshot. One that
 *     is older releases them once they have been quiet for `settle`. In a bucket, whose times are
 *     whole seconds, either takes at least a second.
 *  3. Folders that only lost files, and a source with no markers, wait to be quiet for `settle`.
 *  4. Where that quiet never comes, each folder is taken up by itself within six times `settle`,
 *     unless it lies beside a job's staging files or has files newer than its marker. Those that
 *     lost files also wait while any of them is still being rewritten. With no marker, one that
 *     keeps both gaining and losing files does not wait for that.
 *  5. A folder with a file that cannot be read waits by itself, and then needs no new marker. */
#pragma once

#include "builder/settle/state.h"
#include "builder/source/listing.h"

typedef enum { RAP_FILE_ADDED, RAP_FILE_REPLACED, RAP_FILE_REMOVED } rap_file_change_kind;

/* One difference between a listing and what was last taken up. */
typedef struct {
    const char *path;
    rap_file_change_kind kind;
    const rap_object *object; /* As it is listed, or NULL. */
    const char *problem;      /* Why the file cannot be read, or NULL. */
    bool is_deferred;         /* The decision. */
} rap_file_change;

typedef RAP_VECTOR(rap_file_change) rap_file_change_list;

/* One look at a source. */
typedef struct {
    const rap_listing *listing;
    int64_t started, ended; /* When it was listed, in nanoseconds since 1970. */
    const char *marker;     /* The name that it was listed with, or NULL. */

    /* A digest of all else that decides which files are taken up, such as the excludes. When it
     * changes, the markers that are there release the files that they came with again. */
    uint64_t selection;

    int64_t settle;
    bool is_watching;
    bool allow_empty;
} rap_source_look;

/* Sets each change's `is_deferred`, and gives the state that holds once the others are taken up. */
rap_source_state rap_settle_decide(const rap_source_look *look, const rap_source_state *before,
                                   rap_file_change_list *changes, rap_arena *arena);
