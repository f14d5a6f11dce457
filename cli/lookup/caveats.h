/* Lookups that are well formed, but may not ask what their author meant. Text is exact bytes, so
 * such a lookup is answered as it stands, and its author is told.
 *
 * Each function gives one printable sentence, or NULL. It may ask `client` for the schema. */
#pragma once

#include "router/client.h"

/* About a condition that compares text with a number or a date. `is_empty` tells that no row
 * passed. */
const char *rap_caveat_of_filter(rap_client *client, rap_context *context, const rap_query *query,
                                 bool is_empty, rap_arena *arena);

/* About the spelling of a key that has no rows. `has_rows` has an item for each key. */
const char *rap_caveat_of_keys(rap_client *client, rap_context *context, const rap_query *query,
                               const bool *has_rows, rap_arena *arena);
