/* The files of one job, which are all of its state. job.proto describes them.
 *
 *     plan            made by put-if-absent, so all parts work from one list of files
 *     batches/NAME    what one part or call has built
 *     end             committing, committed or aborted; it outlasts the others by a week
 */
#pragma once

#include "builder/job/plan.h"

#include "rap/v1/job.pb-c.h"

typedef struct {
    const rap_catalog *catalog;
    const rap_context *context;
    const char *name; /* The dataset's. */
    const char *id;
} rap_job_folder;

typedef struct {
    Rap__V1__JobState state; /* UNSPECIFIED while the job is open, and if there is no such job. */
    uint64_t version;
    bool changed;
} rap_job_end;

typedef struct {
    rap_run_output_list outputs;
    RAP_VECTOR(const char *) removed;
} rap_job_batch;

/* `stored` has no `data` if there is no plan. */
RAP_MUST_USE rap_status rap_job_folder_read_plan(const rap_job_folder *folder, rap_arena *arena,
                                                 rap_bytes *stored);

/* If another plan was first, `stored` becomes that one. */
RAP_MUST_USE rap_status rap_job_folder_claim_plan(const rap_job_folder *folder, rap_arena *arena,
                                                  rap_bytes *stored);

RAP_MUST_USE rap_status rap_job_folder_read_end(const rap_job_folder *folder, rap_job_end *out);
RAP_MUST_USE rap_status rap_job_folder_put_end(const rap_job_folder *folder, rap_job_end end);

/* If the job has an end already, `end` becomes that one. */
RAP_MUST_USE rap_status rap_job_folder_claim_end(const rap_job_folder *folder, rap_job_end *end,
                                                 bool *is_ours);

/* The batch of a numbered part. */
const char *rap_job_folder_part_name(rap_arena *arena, uint32_t part);

RAP_MUST_USE rap_status rap_job_folder_put_batch(const rap_job_folder *folder, const char *name,
                                                 const rap_job_batch *batch);

/* The stored batches, oldest first. A `path` is a batch's name. */
RAP_MUST_USE rap_status rap_job_folder_list_batches(const rap_job_folder *folder, rap_arena *arena,
                                                    rap_object_list *out);

/* How many of them are numbered parts. */
uint32_t rap_job_folder_count_parts(const rap_object_list *batches);

/* Joins them into one. */
RAP_MUST_USE rap_status rap_job_folder_read_batches(const rap_job_folder *folder,
                                                    const rap_object_list *batches,
                                                    rap_arena *arena, rap_job_batch *out);

/* Deletes uploaded parts that no version names. */
RAP_MUST_USE rap_status rap_job_folder_discard(const rap_job_folder *folder,
                                               const rap_run_output_list *outputs);

/* Deletes all but the end. */
RAP_MUST_USE rap_status rap_job_folder_clear(const rap_job_folder *folder);
