/* librap: rows by key from the Parquet files of a lake, in the caller's process.
 *
 *     rap_lake *lake;
 *     rap_error *error = rap_open(".rap", NULL, &lake);
 *     ...
 *     rap_statement *statement = rap_statement_new(lake, RAP_STATEMENT_KEYS, "plays");
 *     rap_statement_add_key(statement, "keys", &(rap_scalar){.data = "ann", .size = 3}, 1);
 *     rap_statement_set(statement, "limit", "50");
 *     struct ArrowArrayStream rows;
 *     error = rap_statement_stream(statement, NULL, &rows);
 *
 * Threads may share a lake. A statement belongs to one thread at a time. Texts are UTF-8, and are
 * copied where they are kept. After fork() a child may go on using a lake, but may only free the
 * statements and streams that it inherits. The library never prints, exits or handles a signal. It
 * aborts only if the system refuses it memory or a thread.
 */
#ifndef RAP_RAP_H
#define RAP_RAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RAP_API __attribute__((visibility("default")))

/* ---- Arrow's C data and stream interfaces, as https://arrow.apache.org/docs/format/ defines them
 */

#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE

#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4

struct ArrowSchema {
    const char *format;
    const char *name;
    const char *metadata;
    int64_t flags;
    int64_t n_children;
    struct ArrowSchema **children;
    struct ArrowSchema *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length;
    int64_t null_count;
    int64_t offset;
    int64_t n_buffers;
    int64_t n_children;
    const void **buffers;
    struct ArrowArray **children;
    struct ArrowArray *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};

#endif

#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE

struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *out);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *out);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};

#endif

/* ---- Errors ---- */

/* A function that can fail returns NULL, or an error that the caller frees. */
typedef struct rap_error rap_error;

/* The gRPC status code that a server would give, such as 5, and its name, "NOT_FOUND". */
RAP_API int rap_error_code(const rap_error *error);
RAP_API const char *rap_error_code_name(const rap_error *error);

/* What failed, and what to do about it. The hint may be NULL. */
RAP_API const char *rap_error_message(const rap_error *error);
RAP_API const char *rap_error_hint(const rap_error *error);

/* Like every function here that frees or closes, it accepts NULL. */
RAP_API void rap_error_free(rap_error *error);

/* The release, such as "0.2.0". */
RAP_API const char *rap_release(void);

/* ---- Waiting ---- */

/* How far a build is. `total` is 0 while that is unknown. */
typedef struct {
    const char *stage;
    uint64_t done;
    uint64_t total;
    const char *unit;
} rap_observed_progress;

/* Lets a caller watch and stop a call that blocks. Its functions run on the caller's own thread.
 * Either may be NULL, and so may the observer. */
typedef struct {
    /* Called about 20 times a second during a wait. `progress` is NULL except in a build. Returning
     * false cancels the call. */
    bool (*poll)(void *state, const rap_observed_progress *progress);
    /* Given each warning that the command would print. */
    void (*warn)(void *state, const char *message);
    void *state;
} rap_observer;

/* ---- Lakes ---- */

/* An open catalog, with its own threads, memory budget, cache and credentials. It takes up new
 * versions of its datasets by itself. */
typedef struct rap_lake rap_lake;

/* Options, here and below, are NAME=VALUE texts in a list that ends in NULL, or are NULL. A name is
 * a flag without its dashes, and may be repeated where the flag may.
 *
 * These are "cache", "index-cache" and "memory", as in `rap serve`. A name in capitals stands in
 * for that environment variable, as in "AWS_REGION=eu-west-1". A NULL `catalog` means $RAP_CATALOG,
 * or else ".rap". Opening reads nothing. */
RAP_API rap_error *rap_open(const char *catalog, const char *const *options, rap_lake **out);

/* Statements and streams that are still open keep working, and the last of them ends the lake. */
RAP_API void rap_close(rap_lake *lake);

/* The datasets' names, sorted, in a list that ends in NULL. One free() releases it. */
RAP_API rap_error *rap_list_datasets(rap_lake *lake, const rap_observer *observer, char ***out);

/* The columns that a dataset's lookups can return. */
RAP_API rap_error *rap_dataset_schema(rap_lake *lake, const char *dataset,
                                      const rap_observer *observer, struct ArrowSchema *out);

typedef struct {
    uint64_t version;
    bool changed; /* Whether this run committed it. */
    uint64_t files;
    uint64_t rows;
    uint64_t files_added;
    uint64_t files_changed;
    uint64_t files_removed;
} rap_index_summary;

/* Creates a dataset or brings it up to date, with the options of `rap index`, such as
 * "key=user_id" and "rebuild=true". `source` may be NULL for a dataset that exists, and so may
 * `out`. The lake's next lookup sees the new version. */
RAP_API rap_error *rap_index(rap_lake *lake, const char *dataset, const char *source,
                             const char *const *options, const rap_observer *observer,
                             rap_index_summary *out);

/* A lake sees a version that another commits within about a second, or at once after this. */
RAP_API rap_error *rap_catch_up(rap_lake *lake, const char *dataset, const rap_observer *observer);

/* ---- Writing prepared files ----
 *
 * The options are those of `rap rewrite` that say how files are written. "key" is required, and
 * "layout" is "frames" unless given. The lake supplies only its credentials. */

/* Sorts `rows` within "memory", writes them to the folder `destination`, and checks the files. It
 * releases `rows`, even after a failure, and may read them on another thread. `files` gets their
 * URLs as a list like that of rap_list_datasets. More options:
 *
 *     mode   "error", "append" or "overwrite": what to do if the folder holds data
 *     name   lets writers share the folder, each replacing only the files of its own name
 *     rows   how many there are, without which a pandas RangeIndex is left out */
RAP_API rap_error *rap_write(rap_lake *lake, struct ArrowArrayStream *rows, const char *destination,
                             const char *const *options, const rap_observer *observer,
                             char ***files);

/* Data files of one partition of a table, and the folder for those that replace them. */
typedef struct {
    const char *const *files; /* URLs, in a list that ends in NULL. */
    const char *folder;
} rap_partition_files;

/* Writes prepared files with the live rows of those that are not prepared yet. `snapshot` is a
 * source of `rap index` that names one snapshot of a Delta or Iceberg table. Committing the swap is
 * left to the caller, and a failure deletes what was written. `json`, which free() releases, is
 *
 *     {"swaps": [{"partition": 0, "old": [0, 2], "new": ["URL"], "values": ["7", null]}]}
 *
 * "old" are places in that partition's `files`. "values" has the old files' value of each
 * partition column of a Delta table, as the log spells it. */
RAP_API rap_error *rap_prepare_table(rap_lake *lake, const char *snapshot,
                                     const rap_partition_files *partitions, size_t count,
                                     const char *const *options, const rap_observer *observer,
                                     char **json);

/* Deletes files that were written and never committed. The list ends in NULL. */
RAP_API rap_error *rap_discard_files(rap_lake *lake, const char *const *files,
                                     const rap_observer *observer);

/* ---- Describing a lookup ---- */

/* One lookup: first its request, then its pages of rows, which all come from one version. */
typedef struct rap_statement rap_statement;

/* Each has the fields of one request in rap/v1/lookup.proto. */
typedef enum {
    RAP_STATEMENT_KEYS,      /* BatchGetRequest: the rows of each key in turn. */
    RAP_STATEMENT_RANGE,     /* RangeRequest */
    RAP_STATEMENT_AGGREGATE, /* AggregateRequest */
} rap_statement_kind;

typedef enum {
    RAP_SCALAR_TEXT, /* A value of any type, spelled as on the command line. */
    RAP_SCALAR_BINARY,
    RAP_SCALAR_INTEGER,
    RAP_SCALAR_REAL,
    RAP_SCALAR_BOOLEAN, /* In `integer`. */
} rap_scalar_kind;

/* It takes the type of the column that it is compared with. */
typedef struct {
    rap_scalar_kind kind;
    const void *data; /* Of text or binary. */
    size_t size;
    int64_t integer;
    double real;
} rap_scalar;

/* Neither this nor the next three can fail: the first page reports any mistake in them. */
RAP_API rap_statement *rap_statement_new(rap_lake *lake, rap_statement_kind kind,
                                         const char *dataset);

/* Sets a field that is text, a number, or "true" or "false": "by", "descending", "limit", "cursor",
 * "sql" and so on. Each call adds one item to a list such as "columns" or "aggregates". "limit" is
 * over all pages. Two more names are "where", which adds conditions written as for --where, and
 * "timeout", such as "2s". */
RAP_API void rap_statement_set(rap_statement *statement, const char *field, const char *value);

/* The same for a field that holds keys or values: "keys", "from_key", "to_key" and so on. Only a
 * composite key has several parts, and a bound may give just the first ones. */
RAP_API void rap_statement_add_key(rap_statement *statement, const char *field,
                                   const rap_scalar *parts, size_t count);

/* `op` is "=", "!=", "<", "<=", ">", ">=", "IN", "NOT IN", "IS NULL" or "IS NOT NULL". */
RAP_API void rap_statement_add_condition(rap_statement *statement, const char *column,
                                         const char *op, const rap_scalar *values, size_t count);

/* No page may be on its way. */
RAP_API void rap_statement_free(rap_statement *statement);

/* Makes it fail soon with CANCELLED. Any thread may call it, until the statement is freed. */
RAP_API void rap_statement_cancel(rap_statement *statement);

/* ---- Running it ---- */

/* Waits for the first page, and gives all the rows as a stream, which reads the rest on demand. The
 * statement is used up, even by a failure. `observer` is copied, for the stream's waits too. */
RAP_API rap_error *rap_statement_stream(rap_statement *statement, const rap_observer *observer,
                                        struct ArrowArrayStream *out);

/* The latest page. It is valid until the next one is asked for. */
typedef struct {
    uint64_t version;
    uint64_t rows;
    bool is_last;
    int64_t total_rows;      /* With no limit, or -1 if the index does not know. */
    const char *next_cursor; /* On the last page, if the limit cut the rows short. Else NULL. */
    /* Of RAP_STATEMENT_KEYS with no SQL, each row's place among the keys. Else NULL. */
    const uint32_t *key_indexes;
    uint64_t reads; /* Of the lake, for this page. */
    uint64_t bytes;
} rap_statement_page;

/* Waits for the next page. There is at least one, and only the last can be empty. */
RAP_API rap_error *rap_statement_next(rap_statement *statement, const rap_observer *observer,
                                      const rap_statement_page **out);

/* The same, holding no thread while it waits. `done` is called once, with an error to free or with
 * a page: on this thread if the rows are at hand, or else on one of the lake's, where it must not
 * block. It may ask for the next page in this way, or free the statement. */
typedef void (*rap_page_callback)(void *state, rap_error *error, const rap_statement_page *page);
RAP_API void rap_statement_start_next(rap_statement *statement, rap_page_callback done,
                                      void *state);

/* The latest page as a struct array, which outlives the statement. Pages have one schema, except
 * that an INT96 column has microseconds in a page whose times lie beyond Arrow's nanoseconds. */
RAP_API rap_error *rap_statement_arrow(rap_statement *statement, struct ArrowSchema *schema,
                                       struct ArrowArray *rows);

/* Runs a lookup of keys or a range in place of giving its pages, and gives the JSON that
 * `rap explain` prints. The text lasts as long as the statement. */
RAP_API rap_error *rap_statement_explain(rap_statement *statement, const rap_observer *observer,
                                         const char **json);

/* ---- Hiding keys ---- */

typedef struct {
    uint64_t changed_keys; /* Those that were not yet as asked. */
    uint64_t hidden_keys;  /* All that the dataset has now. */
} rap_hide_summary;

/* `rap hide` and `rap unhide`. `parts` holds `key_count` keys in a row, each of `part_count`
 * scalars. `out` may be NULL. The lake's next page of any lookup obeys the change. The observer is
 * warned of new keys that match no row. */
RAP_API rap_error *rap_hide(rap_lake *lake, const char *dataset, const rap_scalar *parts,
                            size_t key_count, size_t part_count, const rap_observer *observer,
                            rap_hide_summary *out);
RAP_API rap_error *rap_unhide(rap_lake *lake, const char *dataset, const rap_scalar *parts,
                              size_t key_count, size_t part_count, const rap_observer *observer,
                              rap_hide_summary *out);

#ifdef __cplusplus
}
#endif

#endif
