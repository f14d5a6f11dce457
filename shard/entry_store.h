/* Where a shard finds entries: the catalog's fragments, probed in place, or a private copy of them
 * in RocksDB. Threads may call everything at once.
 *
 *     rap_entry_store_view(store, context, "plays", 0, arena, &view);
 *     rap_view_visit_keys(view, context, 0, keys, count, visit, &state);
 *     rap_view_load_records(view, context, ranks, rank_count, arena, records);
 *
 * A store with no data folder is for one command: it keeps each dataset at the version that it
 * first saw. One with a data folder follows the catalog by itself. It can answer for any retained
 * version, since it probes whatever it has not copied.
 *
 * Under `must_not_block`, a call that needs more than the caches in memory fails with
 * rap_would_block(). A walk may have made some of its visits by then.
 *
 * If the catalog vanishes, a store that follows it goes on with the versions that it has loaded,
 * and whatever needs the catalog is RAP_UNAVAILABLE. */
#pragma once

#include "lib/index/entry.h"
#include "lib/index/hidden_rows.h"
#include "lib/index/key.h"
#include "lib/index/snapshot.h"
#include "shard/store/part_db.h"

typedef struct rap_entry_store rap_entry_store;

typedef struct {
    const char *catalog;     /* The URL, as the user typed it. */
    struct rap_store *store; /* For its own reads, in the background. NULL is as in a context. */

    const char *data_folder;         /* For RocksDB. NULL opens none. */
    rap_part_db_opener open_part_db; /* With a data folder: rap_copies_open. */
    bool follow;                     /* Follows the catalog even with no data folder. */
    bool follow_all; /* And then every dataset, as with a data folder, and not only those in use. */
    bool is_quiet;   /* Its versions are not served, so logs and metrics leave them out. */
    uint64_t cache_size; /* Half for blocks of entries, half for records. 0 counts as 512 MB. */

    uint32_t shard;
    uint32_t shard_count; /* 0 counts as 1. */
} rap_entry_store_options;

/* Returns at once. Loading goes on in the background. */
RAP_MUST_USE rap_status rap_entry_store_open(const rap_entry_store_options *options,
                                             rap_entry_store **out);

/* Every arena that holds a view or a record must have been freed. Accepts NULL. */
void rap_entry_store_close(rap_entry_store *store);

/* Whether it has been through the catalog once, and so answers at full speed. */
bool rap_entry_store_is_ready(const rap_entry_store *store);

/* Rises each time that it takes up more hidden keys. It lasts as long as the store. */
const _Atomic uint64_t *rap_entry_store_hide_count(const rap_entry_store *store);

/* Its catalog, for use while the store is open. A commit through it does not read again the file
 * tables that the store has open. */
rap_catalog rap_entry_store_catalog(const rap_entry_store *store);

RAP_MUST_USE rap_status rap_entry_store_list(rap_entry_store *store, const rap_context *context,
                                             rap_arena *arena, rap_names *out);

/* Takes up a dataset's latest version and hidden keys now, rather than at the next look at the
 * catalog. */
RAP_MUST_USE rap_status rap_entry_store_catch_up(rap_entry_store *store, const rap_context *context,
                                                 const char *dataset);

/* The current version of each dataset that it knows, in order of name, with no I/O. */
const rap_version **rap_entry_store_current(rap_entry_store *store, rap_arena *arena,
                                            size_t *count);

/* One version of one dataset. A file's rank is its place in `snapshot.files`, in path order. */
typedef struct {
    const rap_version *version;
    rap_snapshot snapshot;
} rap_view;

/* The current version if `number` is 0, which takes no I/O after the first time. `arena` holds the
 * view. An unknown dataset is RAP_NOT_FOUND, with the nearest name, and an expired version is
 * RAP_FAILED_PRECONDITION. The caller of a numbered version checks its id. One that has only just
 * expired may still be given, so that the lookups under way can end. */
RAP_MUST_USE rap_status rap_entry_store_view(rap_entry_store *store, const rap_context *context,
                                             const char *dataset, uint64_t number, rap_arena *arena,
                                             const rap_view **out);

/* The same for a caller that needs no entries, which spares opening an earlier version again. */
RAP_MUST_USE rap_status rap_entry_store_version(rap_entry_store *store, const rap_context *context,
                                                const char *dataset, uint64_t number,
                                                rap_arena *arena, const rap_version **out);

/* Valid during its visit. To keep one, copy `entry.stored` and parse the copy. */
typedef struct {
    size_t key_index; /* Among the keys asked for. In a range, it counts the distinct keys. */
    rap_bytes key;
    uint32_t rank; /* Of its file. */
    rap_entry_head entry;
} rap_found_entry;

/* Only the entries of the view's files are visited. Those of one key come together, in no
 * particular order. Setting `*stop` ends the walk. A walk that fails with RAP_ABORTED found the
 * private copy damaged, and the next one does without it. */
typedef rap_status (*rap_entry_visitor)(void *state, const rap_found_entry *found, bool *stop);

/* The hidden keys that the view now answers under, or NULL if there are none. `arena` holds them.
 * A walk of the primary index leaves those keys out by itself. */
RAP_MUST_USE rap_status rap_view_hidden_list(const rap_view *view, const rap_context *context,
                                             rap_arena *arena, const rap_hidden_list **out);

/* Their rows, which whoever walks a secondary index must take out of its entries. */
RAP_MUST_USE rap_status rap_view_hidden_rows(const rap_view *view, const rap_context *context,
                                             const rap_hidden_list *list, rap_arena *arena,
                                             const rap_hidden_rows **out);

/* Visits the keys in the order given. `index` is 0 for the primary key, or else as
 * rap_version_find_secondary gives it. Another shard's key is an error. */
RAP_MUST_USE rap_status rap_view_visit_keys(const rap_view *view, const rap_context *context,
                                            size_t index, const rap_bytes *keys, size_t key_count,
                                            rap_entry_visitor visit, void *state);

/* Visits this shard's keys in the order of the range. */
RAP_MUST_USE rap_status rap_view_visit_range(const rap_view *view, const rap_context *context,
                                             size_t index, rap_key_range range,
                                             rap_entry_visitor visit, void *state);

/* The records of some files, from a bounded cache or else in one round of reads. `arena` holds
 * them. A rank may come more than once. A visitor may call it. */
RAP_MUST_USE rap_status rap_view_load_records(const rap_view *view, const rap_context *context,
                                              const uint32_t *ranks, size_t count, rap_arena *arena,
                                              const rap_file_record **out);
