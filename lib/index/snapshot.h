/* The files of one version. */
#pragma once

#include "lib/index/catalog.h"
#include "lib/index/file_table.h"
#include "lib/index/fragment.h"

#define RAP_NO_FILE UINT32_MAX

typedef struct {
    const rap_file *file;
    const rap_file_table *table;
    uint32_t ordinal; /* In the table. */
} rap_snapshot_file;

/* Immutable, so threads may share it. A file's rank is its place in `files`. */
typedef struct {
    const rap_version *version;
    const rap_file_table *const *tables; /* One for each of the version's. */
    const rap_snapshot_file *files;      /* In byte order of path. */
    size_t file_count;
    const uint32_t *slots; /* Private: ranks, hashed by file id. */
    size_t slot_mask;
} rap_snapshot;

/* Reads the version's file tables, but no file's record. `arena` holds all of it. */
RAP_MUST_USE rap_status rap_snapshot_open(const rap_catalog *catalog, const rap_context *context,
                                          const rap_version *version, rap_arena *arena,
                                          rap_snapshot *out);

/* The same in less time, for a caller that finds no file by its id. */
RAP_MUST_USE rap_status rap_snapshot_open_by_path(const rap_catalog *catalog,
                                                  const rap_context *context,
                                                  const rap_version *version, rap_arena *arena,
                                                  rap_snapshot *out);

/* A whole snapshot from tables that are open, one for each of the version's, which must outlive it.
 */
RAP_MUST_USE rap_status rap_snapshot_of_tables(const rap_version *version,
                                               const rap_file_table *const *tables,
                                               rap_arena *arena, rap_snapshot *out);

/* A file's rank, or RAP_NO_FILE. */
uint32_t rap_snapshot_find_id(const rap_snapshot *snapshot, uint64_t id);

/* For each fragment of one index, the rank of each of its files, or RAP_NO_FILE. It fails unless
 * exactly one of the fragments speaks for each of the snapshot's files. */
RAP_MUST_USE rap_status rap_snapshot_rank_fragments(const rap_snapshot *snapshot,
                                                    const rap_fragment *const *fragments,
                                                    size_t count, rap_arena *arena,
                                                    const uint32_t *const **out);

/* Opens some fragments of a dataset together. */
RAP_MUST_USE rap_status rap_snapshot_open_fragments(const rap_catalog *catalog,
                                                    const rap_context *context, const char *name,
                                                    rap_parts parts, rap_arena *arena,
                                                    const rap_fragment *const **out);
