/* The environment variables of lib/store. One that is empty counts as unset. */
#pragma once

#include "lib/base/buffer.h"

/* NULL if it is unset. */
const char *rap_setting(const char *name);

/* Whether it is 1, true, yes or on, in any letter case. */
bool rap_setting_is_on(const char *name);

/* A whole number from 1 to `most`. Anything else is logged, and gives `usual`. */
unsigned rap_setting_count(const char *name, unsigned usual, unsigned most);

/* A small file of settings or a token, without a byte-order mark and the white space around it. */
RAP_MUST_USE rap_status rap_setting_read_file(rap_arena *arena, const char *path, char **out);
