/* A dataset's hidden keys. The list stands outside the versions and applies to all of them.
 *
 *     NAME/hidden/N     the whole list after its Nth change, made by put-if-absent
 *
 * It holds a keyed hash of each key, which decides lookups by the primary key. For the files that
 * it *covers* it also holds the numbers of the hidden rows, and whose they are. Those decide
 * lookups by a secondary index, and what an erasure leaves out. A file is known by its content, so
 * a rebuild leaves it covered. For any other file, hidden_rows.h finds the rows.
 *
 * A list is immutable and reference-counted, and threads may share it. It reads its blocks when
 * they are first needed. */
#pragma once

#include "lib/base/row_set.h"
#include "lib/index/catalog.h"
#include "lib/index/file.h"
#include "lib/index/hidden_hash.h"
#include "lib/store/store.h"

/* A file that the list covers. */
typedef struct {
    uint64_t content_id;
    uint64_t epoch; /* Changes when a key with rows in the file is unhidden. */
    uint64_t row_count;
    rap_block_location rows, owners; /* If it has hidden rows. */
} rap_hidden_file;

typedef struct {
    uint64_t id; /* Differs between any two lists, and is not 0. */
    uint64_t number;
    uint64_t last_hide; /* The number of the latest list that added a key. */
    uint64_t epoch;     /* Changes when any key is unhidden. */
    uint8_t secret[RAP_HIDDEN_SECRET_SIZE];
    const rap_field *key; /* A struct of the key's columns, each named by its path. */
    rap_hidden_forms forms;
    uint64_t key_count;
    const rap_hidden_file *files; /* By ascending `content_id`. */
    size_t file_count;
    rap_part_file source;
} rap_hidden_list;

/* Gives the latest list, which `arena` holds, or NULL if there never was one. If that is `known`,
 * which may be NULL, it takes one request. */
RAP_MUST_USE rap_status rap_hidden_list_find(const rap_catalog *catalog, const rap_context *context,
                                             const char *name, const rap_hidden_list *known,
                                             rap_arena *arena, const rap_hidden_list **out);

/* Opens the list that is stored in `object`, and reads only its root. */
RAP_MUST_USE rap_status rap_hidden_list_open(const rap_context *context, const rap_object *object,
                                             uint64_t number, rap_arena *arena,
                                             const rap_hidden_list **out);

/* Retains a list until the arena is freed. Accepts NULL. */
const rap_hidden_list *rap_hidden_list_hold(rap_arena *arena, const rap_hidden_list *list);

static inline uint64_t rap_hidden_list_count(const rap_hidden_list *list) {
    return list ? list->key_count : 0;
}

/* The `key` of a list for this version. */
RAP_MUST_USE rap_status rap_hidden_list_key_of(const rap_version *version, rap_arena *arena,
                                               const rap_field **out);

/* Fails if keys are hidden and the version has another key, or one that is encoded otherwise. */
RAP_MUST_USE rap_status rap_hidden_list_check_key(const rap_hidden_list *list,
                                                  const rap_version *version);

/* The same for a draft that is to follow `latest`, which may be NULL. It reads the list only if
 * their keys differ. */
RAP_MUST_USE rap_status rap_hidden_list_check_commit(const rap_catalog *catalog,
                                                     const rap_context *context,
                                                     const rap_version *latest,
                                                     const rap_version *draft);

/* ---- Keys ---- */

/* Whether an encoded key is hidden. */
RAP_MUST_USE rap_status rap_hidden_list_holds(const rap_hidden_list *list,
                                              const rap_context *context, rap_bytes key, bool *out);

/* Reads in one round what testing `keys` needs, or any key if that is NULL. */
RAP_MUST_USE rap_status rap_hidden_list_load_keys(const rap_hidden_list *list,
                                                  const rap_context *context, const rap_bytes *keys,
                                                  size_t count);

RAP_MUST_USE rap_status rap_hidden_list_hashes(const rap_hidden_list *list,
                                               const rap_context *context, rap_arena *arena,
                                               rap_hidden_hashes *out);

/* ---- Files ---- */

/* Equal for all indexings of a file that give it the same rows. */
uint64_t rap_file_content_id(const rap_file *file);

/* NULL if the list, which may be NULL, does not cover the file. */
const rap_hidden_file *rap_hidden_list_find_file(const rap_hidden_list *list, const rap_file *file);

/* Whether every row that an erasure left out of the file's entries is still hidden. */
bool rap_hidden_list_explains(const rap_hidden_list *list, const rap_file *file);

/* A covered file's hidden rows, or NULL if it has none. They last as long as the list. */
RAP_MUST_USE rap_status rap_hidden_list_rows(const rap_hidden_list *list,
                                             const rap_context *context,
                                             const rap_hidden_file *file, const rap_row_set **out);

/* Reads in one round those of some files, which may be NULL. */
RAP_MUST_USE rap_status rap_hidden_list_load_rows(const rap_hidden_list *list,
                                                  const rap_context *context,
                                                  const rap_hidden_file *const *files,
                                                  size_t count);

/* What the entries of a file may leave out: its hidden rows, less those of the keys that are
 * `leaving` the list. The omission holds both before and after they have left. */
RAP_MUST_USE rap_status rap_hidden_list_omission(const rap_hidden_list *list,
                                                 const rap_context *context, const rap_file *file,
                                                 rap_hidden_hashes leaving, rap_arena *arena,
                                                 rap_row_runs *rows, rap_omission *out);

/* Reads all of it, and checks its checksums and its form. */
RAP_MUST_USE rap_status rap_hidden_list_verify(const rap_hidden_list *list,
                                               const rap_context *context);
