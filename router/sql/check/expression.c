#include "router/sql/check/checker.h"
#include "router/sql/conversions.h"

#include <glib.h>

bool rap_sql_descend(rap_sql_checker *self) {
    if (!self->failure &&
        (++self->steps > RAP_SQL_MAX_CHECK_STEPS || self->depth == RAP_SQL_MAX_DEPTH))
        self->failure = rap_fail(RAP_INVALID_ARGUMENT, "the SQL is too complex to check its types");
    self->depth += !self->failure;
    return !self->failure;
}

void rap_sql_check_number(rap_sql_checker *self, rap_sql_node *node) {
    if (!node) return;
    rap_sql_value value = rap_sql_check_value(self, node);
    rap_sql_use_as_number(self, &value);
}

static rap_sql_class literal_class(const rap_sql_token *token) {
    switch (token->kind) {
    case RAP_SQL_TOKEN_STRING: return RAP_SQL_TEXT;
    case RAP_SQL_TOKEN_NUMBER: return RAP_SQL_NUMBER;
    case RAP_SQL_TOKEN_BLOB: return RAP_SQL_BLOB;
    default: break;
    }
    if (rap_sql_token_is(token, "NULL")) return RAP_SQL_NULL;
    return rap_sql_token_is(token, "CURRENT_TIME") ? RAP_SQL_CLOCK : RAP_SQL_INSTANT;
}

/* ---- Comparisons ---- */

/* Checks an operand that may be several values, as in (a, b) < (c, d). */
static rap_sql_values check_row(rap_sql_checker *self, rap_sql_node *node) {
    rap_sql_node *inner = rap_sql_unbracket(node);
    rap_sql_values row = {0};
    if (inner->kind == RAP_SQL_SUBQUERY) {
        row = rap_sql_check_select(self, inner->select);
        if (row.count == 1) row.items[0] = (rap_sql_value){row.items[0].type, .node = node};
        for (size_t i = 0; i < row.count; i++) row.items[i].is_column = false;
        return row;
    }
    rap_sql_nodes parts = inner->operands;
    if (inner->kind != RAP_SQL_ROW) parts = (rap_sql_nodes){.items = &node, .count = 1};
    for (size_t i = 0; i < parts.count; i++) {
        rap_sql_value value = rap_sql_check_value(self, parts.items[i]);
        *RAP_PUSH(self->arena, &row) = value;
    }
    return row;
}

static void compare_rows(rap_sql_checker *self, const rap_sql_values *rows, size_t count,
                         rap_sql_comparison comparison) {
    rap_sql_value *column = RAP_NEW(self->arena, rap_sql_value, count);
    for (size_t part = 0; part < rows->count; part++) {
        for (size_t i = 0; i < count; i++)
            column[i] = part < rows[i].count ? rows[i].items[part] : (rap_sql_value){0};
        rap_sql_compare(self, column, count, comparison);
    }
}

static void check_comparison(rap_sql_checker *self, rap_sql_node *node) {
    size_t count = node->operands.count;
    rap_sql_values *rows = RAP_NEW(self->arena, rap_sql_values, count + 1);
    for (size_t i = 0; i < count; i++) rows[i] = check_row(self, node->operands.items[i]);
    if (node->select) {
        rap_sql_values *listed = &rows[count++];
        *listed = rap_sql_check_select(self, node->select);
        if (listed->count == 1 && node->select->first) listed->items->select = node->select;
    }
    compare_rows(self, rows, count,
                 node->kind != RAP_SQL_ORDERING          ? RAP_SQL_EQUATE
                 : rap_sql_token_is(node->token, ">= <") ? RAP_SQL_ORDER_FROM
                                                         : RAP_SQL_ORDER);
}

static rap_sql_type check_case(rap_sql_checker *self, rap_sql_node *node) {
    size_t count = node->operands.count, tested = 0, results = 0;
    rap_sql_values *rows = RAP_NEW(self->arena, rap_sql_values, count + 1);
    rap_sql_value *branches = RAP_NEW(self->arena, rap_sql_value, count);
    if (node->subject) rows[tested++] = check_row(self, node->subject);
    for (size_t i = 0; i < count; i++) {
        rap_sql_node *part = node->operands.items[i];
        if (i % 2 || i + 1 == count)
            branches[results++] = rap_sql_check_value(self, part);
        else if (node->subject)
            rows[tested++] = check_row(self, part);
        else
            rap_sql_check_number(self, part);
    }
    compare_rows(self, rows, tested, RAP_SQL_EQUATE);
    return rap_sql_merge(self, branches, results);
}

/* ---- The other operators ---- */

static bool holds_any(const char *text, const char *const *parts) {
    while (*parts && !strcasestr(text, *parts)) parts++;
    return *parts;
}

/* SQLite goes by the parts of a type's name, and takes any name that it does not know for a number.
 */
static rap_sql_type check_cast(rap_sql_checker *self, rap_sql_node *node) {
    static const char *const lacking[] = {"DATE", "TIME", "INTERVAL", "STRING",
                                          "UUID", "JSON", NULL};
    static const char *const texts[] = {"CHAR", "CLOB", "TEXT", NULL};
    rap_sql_value value = rap_sql_check_value(self, node->operands.items[0]);
    rap_sql_class from = value.type.class;
    bool is_integer = strcasestr(node->name, "INT");
    if (!is_integer && holds_any(node->name, texts))
        return rap_sql_is_time(value.type) || from == RAP_SQL_CONFLICT
                   ? value.type
                   : (rap_sql_type){RAP_SQL_TEXT, .collation = value.type.collation};
    if (holds_any(node->name, lacking))
        rap_sql_refuse(self, node, "write date(x), time(x), datetime(x) or CAST(x AS TEXT)",
                       "SQLite has no type %s, and would cast to a number", node->name);
    if (!is_integer && strcasestr(node->name, "BLOB")) return (rap_sql_type){.class = RAP_SQL_BLOB};
    if (from != RAP_SQL_BLOB) rap_sql_use_as_number(self, &value);
    return (rap_sql_type){RAP_SQL_NUMBER, .duration = value.type.duration};
}

static rap_sql_type check_collate(rap_sql_checker *self, rap_sql_node *node) {
    rap_sql_type type = rap_sql_check_value(self, node->operands.items[0]).type;
    if (type.class == RAP_SQL_MIXED) type = (rap_sql_type){.class = RAP_SQL_TEXT};
    type.collation = node->name;
    return type;
}

/* Returns the function that stands for a node's operator between decimals, or NULL. */
static const char *decimal_function(const rap_sql_node *node) {
    if (node->kind != RAP_SQL_ARITHMETIC || node->operands.count != 2) return NULL;
    return rap_sql_token_is(node->token, "+ -") ? RAP_SQL_DECIMAL_ADD
           : rap_sql_token_is(node->token, "*") ? RAP_SQL_DECIMAL_MULTIPLY
                                                : NULL;
}

/* The operators in a row, leftwards from `node`, that have become `function`. */
static size_t chain_length(const rap_sql_node *node, const char *function) {
    size_t length = 0;
    for (; g_strcmp0(decimal_function(node), function) == 0 && node->token->replacement; length++)
        node = node->operands.items[0];
    return length;
}

/* SQLite's parser takes only a few nested calls, so `a + b - c` becomes one: the call that the left
 * operand has become is opened again, until it has about as many arguments as SQLite allows. */
static void compute_exactly(rap_sql_checker *self, rap_sql_node *node, rap_sql_value *operands) {
    if (self->is_trial || self->failure) return;
    const rap_sql_node *left = operands[0].node;
    const char *function = decimal_function(node);
    node->token->replacement = ",";
    if (rap_sql_token_is(node->token, "-")) rap_sql_apply(self, &operands[1], "-");
    enum { MOST_TERMS = 100 };
    if (chain_length(left, function) % MOST_TERMS == 0) {
        rap_sql_apply(self, &(rap_sql_value){.node = node}, function);
        return;
    }
    const char *closing = strrchr(left->last->after, ')');
    left->last->after = rap_arena_format(self->arena, "%.*s", (int)(closing - left->last->after),
                                         left->last->after);
    node->last->after =
        rap_arena_format(self->arena, "%s) ", node->last->after ? node->last->after : "");
}

static bool is_fraction(rap_sql_node *node) {
    node = rap_sql_unbracket(node);
    return node->kind == RAP_SQL_LITERAL &&
           memchr(node->token->text.data, '.', node->token->text.size);
}

/* SQLite's % would first cut its operands to integers. */
static void keep_fractions(rap_sql_checker *self, rap_sql_node *node, rap_sql_precision precision) {
    if (self->is_trial ||
        (precision == RAP_SQL_ANY_NUMBER && !is_fraction(node->operands.items[0]) &&
         !is_fraction(node->operands.items[1])))
        return;
    node->token->replacement = ",";
    rap_sql_apply(self, &(rap_sql_value){.node = node},
                  precision > RAP_SQL_DECIMAL ? "mod" : RAP_SQL_DECIMAL_REMAINDER);
}

/* Multiplying or dividing a duration is how its unit is changed, so that gives a plain number. */
static rap_sql_type check_arithmetic(rap_sql_checker *self, rap_sql_node *node) {
    size_t count = node->operands.count;
    rap_sql_value *values = RAP_NEW(self->arena, rap_sql_value, count);
    for (size_t i = 0; i < count; i++) {
        values[i] = rap_sql_check_value(self, node->operands.items[i]);
        rap_sql_use_as_number(self, &values[i]);
    }
    rap_duration_unit unit = rap_sql_common_unit(self, values, count);
    bool scales = count == 2 && strpbrk(node->name, "*/");
    rap_sql_precision precision =
        count == 1 ? values->type.precision : rap_sql_computed_precision(values, count);
    if (rap_sql_token_is(node->token, "%")) {
        keep_fractions(self, node, precision);
    } else if (count == 2 && precision == RAP_SQL_DECIMAL) {
        if (decimal_function(node))
            compute_exactly(self, node, values);
        else
            precision = RAP_SQL_FLOAT64;
    }
    return (rap_sql_type){RAP_SQL_NUMBER, .duration = scales ? RAP_DURATION_NONE : unit,
                          .precision = precision};
}

static rap_sql_type check_operator(rap_sql_checker *self, rap_sql_node *node) {
    rap_sql_nodes operands = node->operands;
    switch (node->kind) {
    case RAP_SQL_LITERAL: return (rap_sql_type){.class = literal_class(node->token)};
    case RAP_SQL_CALL: return rap_sql_check_call(self, node);
    case RAP_SQL_CAST: return check_cast(self, node);
    case RAP_SQL_COLLATE: return check_collate(self, node);
    case RAP_SQL_CASE: return check_case(self, node);
    case RAP_SQL_IDENTITY: return rap_sql_check_value(self, operands.items[0]).type;
    case RAP_SQL_SUBQUERY: {
        rap_sql_values columns = rap_sql_check_select(self, node->select);
        return columns.count ? columns.items->type : (rap_sql_type){0};
    }
    case RAP_SQL_ARITHMETIC: return check_arithmetic(self, node);
    case RAP_SQL_LOGIC:
        for (size_t i = 0; i < operands.count; i++) rap_sql_check_number(self, operands.items[i]);
        break;
    case RAP_SQL_EQUALITY:
    case RAP_SQL_ORDERING:
    case RAP_SQL_IN: check_comparison(self, node); break;
    default:
        for (size_t i = 0; i < operands.count; i++) rap_sql_check_value(self, operands.items[i]);
        if (node->select) rap_sql_check_select(self, node->select);
    }
    return (rap_sql_type){.class = RAP_SQL_BOOLEAN};
}

rap_sql_value rap_sql_check_value(rap_sql_checker *self, rap_sql_node *node) {
    rap_sql_value value = {0};
    if (rap_sql_descend(self)) {
        rap_sql_node *inner = rap_sql_unbracket(node);
        if (inner->kind == RAP_SQL_COLUMN)
            value = rap_sql_check_column(self, inner);
        else
            value.type = check_operator(self, inner);
        self->depth--;
    }
    value.node = node;
    return value;
}
