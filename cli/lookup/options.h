/* The flags that the lookup commands share, and the query that they spell. */
#pragma once

#include "cli/command.h"
#include "router/client.h"

/* --keys-from. */
extern const rap_option rap_key_options[];

/* --by and --where. */
extern const rap_option rap_selection_options[];

/* --columns, --desc, --limit and --cursor. */
extern const rap_option rap_row_options[];

/* --sql. */
extern const rap_option rap_sql_options[];

/* --format and --stats. */
extern const rap_option rap_output_options[];

/* Reads DATASET [KEY...], and whichever of those flags, --from, --to and --aggregate the command
 * has. */
RAP_MUST_USE rap_status rap_query_of_arguments(const rap_arguments *arguments, rap_query_kind kind,
                                               rap_arena *arena, rap_query *out);
