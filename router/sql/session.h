/* One attempt at a query, and the parts of router/sql that share it. It stays on one thread. */
#pragma once

#include "router/sql/check/check.h"
#include "router/sql/sql.h"

#include <sqlite3.h>

typedef struct {
    rap_client *client;
    rap_context *context;
    const rap_query *query;
    rap_arena *arena;
    uint64_t version;        /* That every row must come from. */
    const rap_field *schema; /* The table's. */
    const char *key_column;
    bool *is_used; /* For each of the table's columns. */
    bool may_push; /* Whether the SQL's conditions may narrow a lookup. */
    bool may_sort; /* Whether the table may promise rows in the order of a GROUP BY. */

    sqlite3 *db;
    rap_status failure; /* Why a callback stopped SQLite. */
    bool must_restart;  /* The attempt was stopped, and another may succeed. */
    bool saw_nan;
    int64_t deadline;  /* On the thread's CPU clock. */
    int64_t next_look; /* When, by rap_now, that may have passed. */
    rap_reservation *memory;
    int64_t spare_memory;
    uint64_t reads, bytes;
} rap_sql_session;

/* ---- sandbox.c ---- */

/* Opens `db`, with every limit in force. rap_sql_disconnect must follow, even after a failure. */
RAP_MUST_USE rap_status rap_sql_connect(rap_sql_session *session);
void rap_sql_disconnect(rap_sql_session *session);

/* Records the first failure, which ends the query. Returns SQLite's code for the status. */
int rap_sql_stop(rap_sql_session *session, rap_status status);

/* Whether the query has failed, run out of time or been cancelled. */
bool rap_sql_should_stop(rap_sql_session *session);

/* Counts memory that is held outside SQLite against the limit. */
RAP_MUST_USE rap_status rap_sql_spend(rap_sql_session *session, size_t size);

/* Explains the result code of an SQLite call. `text` is the SQL that it was about, if any. */
RAP_MUST_USE rap_status rap_sql_check(rap_sql_session *session, int code, const char *text);

/* ---- functions.c ---- */

int rap_sql_add_functions(rap_sql_session *session);

/* ---- table.c ---- */

/* Makes the lookup's rows the table that has the dataset's name. */
int rap_sql_add_table(rap_sql_session *session);

/* The table's schema, with the names that its columns have in SQL. */
const rap_field *rap_sql_table_schema(const rap_sql_session *session);

/* The table's field that a result column with this declared type is taken from, or NULL. */
const rap_field *rap_sql_origin(const rap_sql_session *session, const char *declared_type);

/* ---- scan.c ---- */

/* Reads the used columns of the lookup's rows, a page at a time. */
typedef struct rap_sql_scan rap_sql_scan;

/* `extra` holds conditions beyond the query's own. The scan ends with `arena`. */
RAP_MUST_USE rap_status rap_sql_scan_open(rap_sql_session *session, const rap_where *extra,
                                          rap_arena *arena, rap_sql_scan **out);

/* Gives a batch with a child for each of the table's columns, zeroed if it is not used. It lasts
 * until the next call. A batch with no rows is the end. */
RAP_MUST_USE rap_status rap_sql_scan_next(rap_sql_scan *scan, rap_column *out);

/* Whether the latest batch was the last with rows. */
bool rap_sql_scan_is_done(const rap_sql_scan *scan);

/* ---- order.c ---- */

typedef struct {
    size_t column; /* A scalar one. */
    bool descending;
} rap_sql_term;

typedef RAP_VECTOR(rap_sql_term) rap_sql_order;

/* The batch's rows as SQLite would sort them. `order` has at least one term. */
const uint32_t *rap_sql_sort(rap_arena *arena, const rap_column *batch, rap_sql_order order);

/* ---- values.c ---- */

/* The affinity and the collation that a column of this type is declared with. */
const char *rap_sql_affinity(const rap_field *field);
const char *rap_sql_collation(const rap_field *field);

/* Gives SQLite one value. `scratch` is reused between calls. */
RAP_MUST_USE rap_status rap_sql_give(rap_sql_session *session, sqlite3_context *target,
                                     const rap_column *column, size_t row, rap_buffer *scratch);

/* The literal that compares with the column's values in a filter as `value` does in SQLite, if
 * there is one for sure. A bound is that of <, <=, > or >=. */
bool rap_sql_literal(rap_arena *arena, const rap_field *field, sqlite3_value *value, bool is_bound,
                     rap_literal *out);

/* ---- conversions.c ---- */

int rap_sql_add_conversions(rap_sql_session *session);

/* ---- result.c ---- */

/* Steps `statement` to its end, and gives its rows in `arena`. */
RAP_MUST_USE rap_status rap_sql_collect(rap_sql_session *session, sqlite3_stmt *statement,
                                        const rap_sql_checked *checked, rap_arena *arena,
                                        rap_column *out);

/* ---- decimals.c ---- */

int rap_sql_add_decimals(rap_sql_session *session);
