/* Plans the passes of --sync, each of which ends in a commit of the manifest.
 *
 *  1. A reader of the manifest sees each source row once. Files that it does not name are not data.
 *  2. A pass writes only new names, commits, and then retires the files that it has replaced.
 *  3. So a kill leaves nothing but files that the manifest does not name, for a later run to
 *     retire.
 *  4. A pass sees a footer of each form that the source has, so it makes the schema and refuses
 * what a full rewrite would. Where the files that it reads lack a form, it opens a *witness*.
 */
#pragma once

#include "builder/rewrite/destination/contents.h"
#include "builder/rewrite/destination/lineage.h"
#include "builder/rewrite/options/options.h"
#include "builder/settle/state.h"

/* Refuses a destination that --sync cannot bring up to date with these options. */
RAP_MUST_USE rap_status rap_sync_check(const rap_rewrite_options *options,
                                       const rap_folder_contents *folder,
                                       const rap_lineage *lineage);

/* Marks as changed each file that is now in another folder under the source, as all are when the
 * source becomes a folder further up. */
void rap_sync_find_refiled_sources(rap_lineage *lineage);

/* The columns that give a table's unchanged files the folders that they have, whatever its
 * partitions have become. NULL if there is no such file. */
RAP_MUST_USE rap_status rap_sync_recall_partitioning(const rap_lineage *lineage,
                                                     const rap_names **out);

/* What is finished work in the source, by the rules of a run of `rap index`. */
typedef struct {
    rap_source_state state;
    bool has_other_markers; /* Than the manifest has. */
    bool *is_held;          /* For each listed file. */
} rap_sync_holds;

/* Also marks the lineage's sources that are held. */
RAP_MUST_USE rap_status rap_sync_find_holds(rap_lineage *lineage, const char *wait_for,
                                            rap_sync_holds *out);

/* Reads what is new or changed, and replaces the batches that have lost a source or a file. Fails
 * if such a batch also has rows that are held. */
RAP_MUST_USE rap_status rap_sync_plan_update(rap_lineage *lineage, const rap_sync_holds *holds);

/* Marks the first unchanged file of each form as a witness. */
void rap_sync_call_witnesses(rap_lineage *lineage);

/* Whether an unchanged file has a form that no witness has, and no file that is read. */
bool rap_sync_needs_witnesses(const rap_lineage *lineage);

/* Whether a form has left the source with the files that are gone. */
bool rap_sync_has_lost_form(const rap_lineage *lineage);

/* Replaces the batches that are kept in the folders of `claims`, and says if there were any. Fails
 * if one has rows that are held. */
RAP_MUST_USE rap_status rap_sync_plan_refill(rap_lineage *lineage, const rap_sync_holds *holds,
                                             rap_names claims, bool *has_more);

/* Replaces the smallest batches of each folder that has too many or has stopped growing, and reads
 * their sources. */
void rap_sync_plan_merge(rap_lineage *lineage);

/* Sets the `merges` of each new batch, from those that it replaces. */
void rap_sync_count_merges(const rap_lineage *lineage, bool is_merge);

/* Whether files of the columns `now` can stand beside those of `earlier`. */
bool rap_sync_schema_fits(const rap_field *earlier, const rap_field *now);

/* Whether each column of the manifest's files has one of the meanings `now`. */
bool rap_sync_meanings_fit(const rap_manifest *earlier, rap_meanings now);

/* Whether rap_sync_tidy would change the folder. */
bool rap_sync_is_untidy(const rap_folder_contents *folder, int64_t keep_replaced);

/* Retires the data files that `manifest` does not name, and deletes those that had been retired for
 * `keep_replaced` when the folder was read. */
RAP_MUST_USE rap_status rap_sync_tidy(const rap_folder_contents *folder,
                                      const rap_manifest *manifest, int64_t keep_replaced);
