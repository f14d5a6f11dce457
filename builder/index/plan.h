/* What must be read to bring a dataset up to date with its source. */
#pragma once

#include "builder/index/publish.h"
#include "builder/index/settings.h"

typedef struct {
    const char *name;
    rap_settings_change change;
    bool resume;  /* Ends the pause that a rollback began. */
    bool rebuild; /* Reads every file again. */
    uint64_t memory;
    rap_build_progress progress;
} rap_index_request;

/* It points into itself, so it stays where it was made. */
typedef struct {
    rap_listing listing;
    rap_workshop workshop;
    rap_draft draft; /* Without outputs, until the plan is built. */
    rap_recipe recipe;

    rap_input_list added; /* New and changed files, in path order. */
    rap_input_list kept;  /* Each with the `file` that the base has for it. */
} rap_build_plan;

/* Lists the source and compares it with `base`, reading no data file. */
RAP_MUST_USE rap_status rap_build_plan_start(const rap_context *context,
                                             const rap_index_request *request, const rap_base *base,
                                             rap_arena *arena, rap_build_plan *out);

/* Surveys the added files from `first` up to `end`, and binds the recipe to them and the kept. */
RAP_MUST_USE rap_status rap_build_plan_bind(rap_build_plan *plan, size_t first, size_t end,
                                            rap_arena *arena);

/* Whether the kept files' entries still hold under the bound recipe. */
bool rap_build_plan_can_keep(const rap_build_plan *plan);

/* Has every file read again. The recipe must then be bound anew. */
void rap_build_plan_keep_nothing(rap_build_plan *plan, rap_arena *arena);

/* Builds one of `share_count` even shares of the work, and sets the draft's outputs: a run of added
 * files, and one of kept files if there are new secondary indexes. */
RAP_MUST_USE rap_status rap_build_plan_run(rap_build_plan *plan, size_t share, size_t share_count,
                                           const rap_uploader *uploader, rap_arena *arena);

/* Where a share of the files starts. Shares are consecutive, and about equal in bytes. */
size_t rap_build_plan_share_start(const rap_input_list *files, size_t share, size_t share_count);

/* Gives files ids that no other run has. */
void rap_build_plan_number_files(rap_input *inputs, size_t count);
