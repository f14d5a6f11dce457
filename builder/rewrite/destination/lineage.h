/* Compares a destination's manifest with the source as it is now, and builds the next manifest.
 *
 * A run reads some of the source's files, replaces some of the old batches, and adds new ones. */
#pragma once

#include "builder/rewrite/destination/overlap.h"
#include "builder/source/manifest.h"

/* What has become of a source file that the old manifest names. */
typedef enum {
    RAP_RECORDED_SAME,
    RAP_RECORDED_CHANGED,
    RAP_RECORDED_GONE,    /* This source would list it, and does not. */
    RAP_RECORDED_HELD,    /* Changed or gone, by a job that has not finished. Its old rows stay. */
    RAP_RECORDED_FOREIGN, /* It is outside this source. */
} rap_recorded_state;

typedef struct {
    rap_recorded_state state;
    size_t listed; /* Its place in the listing, if it is the same or changed. */
} rap_recorded_source;

typedef struct {
    size_t present_files; /* Those that the destination still has, at their size. */
    bool is_replaced;
} rap_recorded_batch;

/* Lives in an arena. */
typedef struct {
    const rap_source_extent *extent;
    rap_arena *arena;
    rap_manifest old;
    rap_recorded_source *sources; /* One for each of the old manifest's. */
    rap_recorded_batch *batches;  /* Likewise. */
    GHashTable *batch_of_file;    /* From the path of a present file to its rap_manifest_batch. */

    /* For each listed file. One that is not read whole gives only its rows of replaced batches. */
    bool *is_read, *is_read_whole;
    bool *is_witness;          /* Its footer is read, even if its rows are not. */
    uint64_t *forms;           /* Of those that are read. */
    GHashTable *replaced_rows; /* Each is a file's place in the listing, a space and a folder. */

    /* Their sources are places in the listing. */
    RAP_VECTOR(rap_manifest_batch) new_batches;
} rap_lineage;

/* `existing` is the destination's data files. Nothing is yet read or replaced. */
rap_lineage rap_lineage_new(const rap_source_extent *extent, rap_manifest old,
                            rap_object_list existing, rap_arena *arena);

/* Replaces an old batch, and reads its rows again from those of its sources that are the same. */
void rap_lineage_rewrite_batch(rap_lineage *lineage, size_t number);

/* Whether the rows that a listed file has for `folder` are to be written. */
bool rap_lineage_wants_rows(const rap_lineage *lineage, size_t listed, const char *folder);

/* Reads every file, and replaces every batch. */
void rap_lineage_plan_overwrite(rap_lineage *lineage);

/* Reads the files that the destination lacks, and forgets batches that were deleted. Refuses a
 * source whose files have been changed or replaced, since their rows would be there twice. */
RAP_MUST_USE rap_status rap_lineage_plan_append(rap_lineage *lineage);

/* Refuses to delete a recorded `batch` that holds another source's rows, unless this source can be
 * taken for a new copy of that partition. `is_written` is whether the run writes to its folder. */
RAP_MUST_USE rap_status rap_lineage_check_deletion(const rap_lineage *lineage,
                                                   const rap_manifest_batch *batch,
                                                   bool is_written);

/* Fills in the generation, the sources and the batches. */
rap_manifest rap_lineage_next_manifest(const rap_lineage *lineage, uint64_t generation);
