/* The file of --keys-from: a key on each line, spelled as on the command line. */
#pragma once

#include "lib/base/vector.h"

typedef RAP_VECTOR(rap_bytes) rap_key_lines;

/* Appends the keys of `path`, or of standard input if it is "-". A UTF-8 byte-order mark, line
 * ends of any system and empty lines are skipped; all else in a line is the key. */
RAP_MUST_USE rap_status rap_key_file_read(rap_arena *arena, const char *path, rap_key_lines *keys);
