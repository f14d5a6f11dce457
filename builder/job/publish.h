/* Turns a job's batches into a version. */
#pragma once

#include "builder/job/job.h"

/* rap_job_commit, for a job that is not known to be done. */
RAP_MUST_USE rap_status rap_job_publish(rap_job *job, uint64_t expected_files, uint64_t memory,
                                        rap_arena *arena);
