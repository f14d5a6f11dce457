/* Local files. A file's identity is its mtime in nanoseconds: an inode number would not survive a
 * copy of the lake, or a remount. Private to lib/store. */
#pragma once

#include "lib/store/backend.h"

#include <sys/stat.h>

extern const rap_backend rap_local_backend;

/* Makes reads that are all of one object. */
RAP_MUST_USE rap_status rap_local_read(const rap_store_read *reads, size_t count);

rap_object rap_local_describe(rap_arena *arena, const char *url, const struct stat *info);

RAP_MUST_USE rap_status rap_local_list(const rap_context *context, const char *url,
                                       const rap_list_options *options, rap_arena *arena,
                                       rap_object_list *out);
RAP_MUST_USE rap_status rap_local_open_writer(const rap_context *context, const char *url,
                                              const rap_put_options *options,
                                              rap_store_writer **out);
