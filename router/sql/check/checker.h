/* What the files of this folder share. The first refusal is kept, and the walk goes on to its end.
 *
 * Invariants:
 *  1. A value that `is_column` has the collation of its type in SQLite too. Any other may have lost
 *     or gained one, so a comparison of it names its collation.
 *  2. A node is wrapped after the nodes inside it, so the edits at one token nest properly. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/rows/collation.h"
#include "router/sql/check/check.h"
#include "router/sql/check/syntax.h"

typedef enum {
    RAP_SQL_NULL,
    RAP_SQL_BOOLEAN,
    RAP_SQL_NUMBER,
    RAP_SQL_NUMERAL, /* Text that spells a number: a numbered folder, or a decimal in JSON. */
    RAP_SQL_TEXT,
    RAP_SQL_MIXED, /* A folder column with no sure order. */
    RAP_SQL_UUID,
    RAP_SQL_INSTANT, /* A date or a timestamp. */
    RAP_SQL_CLOCK,   /* A time of day. */
    RAP_SQL_BLOB,
    RAP_SQL_DYNAMIC,  /* Known only as the query runs, as that of a value in JSON text. */
    RAP_SQL_CONFLICT, /* A time in some rows and something else in others. It can only be shown. */
} rap_sql_class;

/* What a number is, where SQLite has only integers and doubles. Where two meet, the later wins. */
typedef enum {
    RAP_SQL_ANY_NUMBER, /* An integer, a literal, or one of which nothing is known. */
    RAP_SQL_DECIMAL,
    RAP_SQL_FLOAT16,
    RAP_SQL_FLOAT32,
    RAP_SQL_FLOAT64,
} rap_sql_precision;

typedef struct {
    rap_sql_class class;
    const rap_field *field;     /* The column whose spelling all of the values have, or NULL. */
    const rap_field *json;      /* The nested type that the values are the JSON of, or NULL. */
    const char *collation;      /* Of text: one that the query named, or NULL. */
    rap_duration_unit duration; /* Of a number that counts in a column's unit of time. */
    rap_sql_precision precision;
} rap_sql_type;

/* A checked expression. */
typedef struct {
    rap_sql_type type;
    rap_sql_node *node;           /* NULL if it has no text of its own, as a column of `*`. */
    const rap_sql_select *select; /* Instead: it is the one column of `x IN (select)`. */
    bool is_column;
} rap_sql_value;

typedef RAP_VECTOR(rap_sql_value) rap_sql_values;

typedef struct rap_sql_scope rap_sql_scope;

typedef struct {
    rap_arena *arena;
    const char *table;
    const rap_field *schema;
    rap_sql_scope *scope;
    rap_status failure;
    rap_sql_probes probes;
    bool is_trial; /* Only types are wanted: there are no edits, and no refusals. */
    size_t steps, depth;
} rap_sql_checker;

/* ---- types.c ---- */

/* Refuses the query. `where` and `hint` may be NULL. */
void rap_sql_refuse(rap_sql_checker *self, const rap_sql_node *where, const char *hint,
                    const char *format, ...) RAP_PRINTF(4);

rap_sql_type rap_sql_type_of(const rap_field *field);
bool rap_sql_type_equal(rap_sql_type a, rap_sql_type b);

/* Whether values of the type are text that does not compare by its bytes. */
bool rap_sql_has_own_collation(rap_sql_type type);

static inline bool rap_sql_is_time(rap_sql_type type) {
    return type.class == RAP_SQL_INSTANT || type.class == RAP_SQL_CLOCK;
}

/* Returns the value of a string literal, or NULL for anything else. */
const char *rap_sql_string(rap_sql_checker *self, const rap_sql_value *value);

/* Passes the value through one of the functions in conversions.c. */
void rap_sql_apply(rap_sql_checker *self, rap_sql_value *value, const char *function);

/* Returns the precision of what is computed from the values, in doubles or exactly. */
rap_sql_precision rap_sql_computed_precision(const rap_sql_value *values, size_t count);

/* Each prepares a value for one use. Grouping needs only equality, sorting an order too, and min
 * and max one that is sure. */
void rap_sql_use_as_number(rap_sql_checker *self, rap_sql_value *value);
void rap_sql_use_to_group(rap_sql_checker *self, rap_sql_value *value);
void rap_sql_use_to_sort(rap_sql_checker *self, rap_sql_value *value);
void rap_sql_use_for_extreme(rap_sql_checker *self, rap_sql_value *value);

typedef enum {
    RAP_SQL_EQUATE,
    RAP_SQL_ORDER,
    RAP_SQL_ORDER_FROM, /* By >= or <, for which a month or a year stands for its first day. */
} rap_sql_comparison;

/* Prepares the first of `values` to be compared with each of the others. */
void rap_sql_compare(rap_sql_checker *self, rap_sql_value *values, size_t count,
                     rap_sql_comparison comparison);

/* Whether two columns compare rightly as they are, for a join that has no text to edit. */
bool rap_sql_can_join(rap_sql_type a, rap_sql_type b);

/* Returns the type of what may be any of `values`, as the branches of a CASE, and converts them. */
rap_sql_type rap_sql_merge(rap_sql_checker *self, rap_sql_value *values, size_t count);

/* ---- expression.c ---- */

/* Counts one step, one level deeper. Unless it returns false, the caller lowers `depth` again. */
bool rap_sql_descend(rap_sql_checker *self);

rap_sql_value rap_sql_check_value(rap_sql_checker *self, rap_sql_node *node);

/* Checks what is taken as true or false, or as a count. `node` may be NULL. */
void rap_sql_check_number(rap_sql_checker *self, rap_sql_node *node);

/* ---- calls.c ---- */

rap_sql_type rap_sql_check_call(rap_sql_checker *checker, rap_sql_node *node);

/* Returns the type that ->> gives for a part of a nested value. `field` is NULL if it is unknown.
 */
rap_sql_type rap_sql_type_in_json(const rap_field *field);

/* Returns the part of a nested value that `path` names, or NULL if that is unknown. */
const rap_field *rap_sql_follow_path(rap_sql_checker *self, const rap_field *json,
                                     const rap_sql_value *path);

/* ---- select.c ---- */

/* Returns the values of its columns, which have no nodes. */
rap_sql_values rap_sql_check_select(rap_sql_checker *self, rap_sql_select *select);

rap_sql_value rap_sql_check_column(rap_sql_checker *self, rap_sql_node *node);
void rap_sql_check_window(rap_sql_checker *self, const rap_sql_window *window);

/* Returns the unit of those of the values that are durations, and refuses two. */
rap_duration_unit rap_sql_common_unit(rap_sql_checker *self, const rap_sql_value *values,
                                      size_t count);
