/* Stores the next list of hidden keys, and deletes the old ones. */
#pragma once

#include "lib/index/hidden_list.h"

typedef struct {
    uint64_t content_id;
    const rap_hidden_file *kept; /* Its state in the base, or NULL if it is newly covered. */
    rap_bytes added;             /* More owners. */
} rap_hidden_file_draft;

typedef struct {
    const rap_hidden_list *base; /* Or NULL. */
    const uint8_t *secret;
    const rap_field *key;
    rap_hidden_forms forms;
    rap_hidden_hashes hashes;
    rap_hidden_hashes leaving;    /* The owners to take out of the kept files. */
    rap_hidden_file_draft *files; /* In any order. Writing sorts them. */
    size_t file_count;
} rap_hidden_list_draft;

/* Puts the list after its base. Unless that makes it the latest, `*is_latest` is false: work the
 * change out again, since it may or may not have been made. */
RAP_MUST_USE rap_status rap_hidden_list_write(const rap_catalog *catalog,
                                              const rap_context *context, const char *name,
                                              const rap_hidden_list_draft *draft, bool *is_latest);

/* Deletes the lists that no reader can still be using. */
RAP_MUST_USE rap_status rap_hidden_list_sweep(const rap_catalog *catalog,
                                              const rap_context *context, const char *name);
