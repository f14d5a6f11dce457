/* The record that `rap rewrite` keeps in its destination of where each file's rows came from.
 *
 *     sources    a.parquet   b.parquet   c.parquet
 *                    │         │   │         │
 *     batches    [ month=06/part-…  ] [ month=07/part-…-00000, month=07/part-…-00001 ]
 *
 * A batch's files lie in one folder, and together hold every row of its sources that belongs in
 * that folder. So a batch can be deleted, or written again from its sources, by itself. */
#pragma once

#include "lib/base/names.h"
#include "lib/store/store.h"

#include <glib.h>

#define RAP_MANIFEST_NAME "_rap_manifest"
#define RAP_MANIFEST_MAX_SIZE (1 << 30)

/* The fields of these are those of proto/rap/v1/rewrite.proto. */
typedef struct {
    const char *url;
    const char *root;
    uint64_t size;
    const char *identity;
    uint64_t table_digest;
    uint64_t content_digest;
    const char *folder;
    uint64_t form;
} rap_manifest_source;

typedef struct {
    const char *path;
    uint64_t size;
} rap_manifest_file;

typedef RAP_VECTOR(uint64_t) rap_key_hashes;
typedef RAP_VECTOR(uint64_t) rap_meanings;

typedef struct {
    RAP_VECTOR(rap_manifest_file) files; /* At least one. */
    RAP_VECTOR(uint32_t) sources;
    uint32_t merges;
    rap_key_hashes key_hashes;
    uint64_t generation;
} rap_manifest_batch;

/* Plain data in an arena. A folder that has none has {0}. */
typedef struct {
    uint64_t generation;
    RAP_VECTOR(rap_manifest_source) sources;
    RAP_VECTOR(rap_manifest_batch) batches;
    bool can_sync;
    bool is_synced;
    rap_names arguments;
    rap_bytes schema, stored_schema;
    rap_bytes source_state;
    const char *wait_for;
    rap_meanings meanings;
} rap_manifest;

/* Bad bytes are RAP_DATA_LOSS. No path of the result leads out of its folder. */
RAP_MUST_USE rap_status rap_manifest_decode(rap_bytes bytes, rap_arena *arena, rap_manifest *out);

/* Fails with RAP_NOT_FOUND if `folder` has no manifest. */
RAP_MUST_USE rap_status rap_manifest_read(const rap_context *context, const char *folder,
                                          rap_arena *arena, rap_manifest *out);
RAP_MUST_USE rap_status rap_manifest_write(const rap_context *context, const char *folder,
                                           const rap_manifest *manifest);

/* The folder of a relative path, which is empty or ends in a slash. */
const char *rap_manifest_folder_of(rap_arena *arena, const char *path);

/* Maps the path of each file to its batch. The caller frees it. */
GHashTable *rap_manifest_index_files(const rap_manifest *manifest);
