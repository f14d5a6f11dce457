/* What SQLite's functions take and give. One that is not listed takes anything and gives a value of
 * a type that is known only as it runs. */
#include "router/sql/check/checker.h"
#include "router/sql/conversions.h"

#include <glib.h>

typedef struct {
    rap_sql_checker *checker;
    const rap_sql_node *node;
    rap_sql_value *arguments;
    size_t count;
} call;

static rap_sql_type plain(rap_sql_class class) {
    return (rap_sql_type){.class = class};
}

static bool is_named(const call *self, const char *name) {
    return g_ascii_strcasecmp(self->node->name, name) == 0;
}

static void take_numbers(const call *self, size_t first, size_t end) {
    for (size_t i = first; i < RAP_MIN(end, self->count); i++)
        rap_sql_use_as_number(self->checker, &self->arguments[i]);
}

static rap_sql_type number_of_numbers(const call *self) {
    take_numbers(self, 0, self->count);
    return plain(RAP_SQL_NUMBER);
}

static rap_sql_type number_in_same_unit(const call *self) {
    rap_sql_type type = number_of_numbers(self);
    type.duration = rap_sql_common_unit(self->checker, self->arguments, self->count);
    type.precision = is_named(self, "abs")
                         ? self->arguments->type.precision
                         : rap_sql_computed_precision(self->arguments, self->count);
    return type;
}

static rap_sql_type sum_of_numbers(const call *self) {
    rap_sql_type type = number_in_same_unit(self);
    if (type.precision == RAP_SQL_DECIMAL && !self->checker->is_trial)
        self->node->first->replacement = rap_arena_format(
            self->checker->arena, " " RAP_SQL_DECIMAL_PREFIX "%s", self->node->name);
    if (is_named(self, "avg")) type.precision = RAP_SQL_FLOAT64;
    return type;
}

static rap_sql_type number_of_anything(const call *self) {
    (void)self;
    return plain(RAP_SQL_NUMBER);
}

static rap_sql_type blob_of_numbers(const call *self) {
    take_numbers(self, 0, self->count);
    return plain(RAP_SQL_BLOB);
}

/* ---- Text ---- */

/* Text that is made of a time may still be one, and then compares as one with a literal time. */
static rap_sql_type text_of_anything(const call *self) {
    rap_sql_type type = plain(RAP_SQL_TEXT);
    for (size_t i = 0; i < self->count; i++) {
        rap_sql_type argument = self->arguments[i].type;
        if (argument.class == RAP_SQL_INSTANT || argument.class == RAP_SQL_DYNAMIC)
            type.class = RAP_SQL_DYNAMIC;
        if (!type.collation) type.collation = argument.collation;
    }
    return type;
}

static rap_sql_type text_of_numbers(const call *self) {
    take_numbers(self, 0, self->count);
    return plain(RAP_SQL_TEXT);
}

static rap_sql_type substring(const call *self) {
    take_numbers(self, 1, self->count);
    return self->arguments->type.class == RAP_SQL_BLOB ? plain(RAP_SQL_BLOB)
                                                       : text_of_anything(self);
}

static rap_sql_type formatted(const call *self) {
    const char *format = rap_sql_string(self->checker, self->arguments);
    for (size_t next = 1; format && (format = strchr(format, '%')) && format[1]; format++) {
        for (format++; *format && strchr("-+ #!,.*l" G_CSET_DIGITS, *format); format++)
            next += *format == '*';
        if (!*format) break;
        if (strchr("diufeEgGxXo", *format)) take_numbers(self, next, next + 1);
        next += *format != '%';
    }
    return text_of_anything(self);
}

/* ---- One of the arguments ---- */

static rap_sql_type first_argument(const call *self) {
    take_numbers(self, 1, self->count);
    return self->arguments->type;
}

static rap_sql_type any_argument(const call *self) {
    return rap_sql_merge(self->checker, self->arguments, self->count);
}

static rap_sql_type choice(const call *self) {
    size_t branches = 0;
    for (size_t i = 0; i < self->count; i++) {
        if (i % 2 || i + 1 == self->count)
            self->arguments[branches++] = self->arguments[i];
        else
            take_numbers(self, i, i + 1);
    }
    return rap_sql_merge(self->checker, self->arguments, branches);
}

static rap_sql_type neighbour(const call *self) {
    take_numbers(self, 1, 2);
    if (self->count < 3) return self->arguments->type;
    self->arguments[1] = self->arguments[2];
    return rap_sql_merge(self->checker, self->arguments, 2);
}

/* The comparison may convert the argument that is returned. */
static rap_sql_type unless_equal(const call *self) {
    rap_sql_compare(self->checker, self->arguments, self->count, RAP_SQL_EQUATE);
    return self->arguments->type;
}

static rap_sql_type extreme(const call *self) {
    rap_sql_type type = any_argument(self);
    if (self->count > 1 && type.class == RAP_SQL_DYNAMIC)
        rap_sql_refuse(self->checker, self->node, "CAST them to one type",
                       "the arguments may be of different types");
    rap_sql_use_for_extreme(self->checker, self->arguments);
    return type;
}

/* ---- Times ---- */

/* The time is a number, since that suits every modifier. */
static void add_probe(const call *self, size_t place, bool is_format) {
    rap_sql_checker *checker = self->checker;
    const char *text = rap_sql_string(checker, &self->arguments[place]);
    if (!text || !*text || checker->is_trial) return;
    const char *literal = rap_sql_quote(checker->arena, '\'', text);
    const char *sql =
        is_format ? rap_arena_format(checker->arena, "SELECT strftime(%s, 2451545)", literal)
                  : rap_arena_format(checker->arena, "SELECT date(2451545, %s)", literal);
    *RAP_PUSH(checker->arena, &checker->probes) = (rap_sql_probe){literal, sql};
}

/* Whether the modifier after the number at `place` may say how to read it as a time. */
static bool says_what_it_counts(const call *self, size_t place) {
    if (place + 1 == self->count) return false;
    const char *text = rap_sql_string(self->checker, &self->arguments[place + 1]);
    if (!text) return true;
    const rap_sql_token modifier = {RAP_SQL_TOKEN_WORD, .text = rap_bytes_of_text(text)};
    return rap_sql_token_is(&modifier, "UNIXEPOCH JULIANDAY AUTO");
}

/* SQLite reads fewer spellings of a time than a filter does, and gives null for the others. */
static void take_time(const call *self, size_t place) {
    if (place >= self->count) return;
    rap_sql_value *value = &self->arguments[place];
    rap_sql_type type = value->type;
    bool needs_date = is_named(self, "date") || is_named(self, "datetime");
    bool is_stored_number =
        type.class == RAP_SQL_NUMERAL || (type.field && type.field->kind == RAP_KIND_INT);
    if (is_stored_number && !says_what_it_counts(self, place))
        rap_sql_refuse(self->checker, self->node,
                       "add the modifier 'unixepoch' or 'julianday', or index a folder such as "
                       "dt=20250601 with --partition-type dt=date",
                       "SQLite would take the number for a Julian day");
    if ((type.class == RAP_SQL_CLOCK && needs_date) || type.class == RAP_SQL_CONFLICT)
        rap_sql_refuse(self->checker, self->node, NULL, "its argument is not a date or timestamp");
    bool is_usual =
        type.class == RAP_SQL_INSTANT && type.field && type.field->kind != RAP_KIND_TEXT;
    if (!is_usual && type.class != RAP_SQL_NUMBER)
        rap_sql_apply(self->checker, value, RAP_SQL_TRY_INSTANT);
    for (size_t i = place + 1; i < self->count; i++) {
        add_probe(self, i, false);
        rap_sql_type modifier = self->arguments[i].type;
        if (rap_sql_is_time(modifier) || modifier.class == RAP_SQL_NUMBER)
            rap_sql_refuse(self->checker, self->arguments[i].node, "write one such as '-1 day'",
                           "it is not a modifier of a time");
    }
}

static rap_sql_type instant_of_time(const call *self) {
    static const rap_field date = {.kind = RAP_KIND_DATE};
    take_time(self, 0);
    return is_named(self, "date") ? rap_sql_type_of(&date) : plain(RAP_SQL_INSTANT);
}

static rap_sql_type clock_of_time(const call *self) {
    take_time(self, 0);
    return plain(RAP_SQL_CLOCK);
}

static rap_sql_type number_of_time(const call *self) {
    take_time(self, 0);
    return plain(RAP_SQL_NUMBER);
}

static rap_sql_type text_of_time(const call *self) {
    if (rap_sql_is_time(self->arguments->type))
        rap_sql_refuse(self->checker, self->node, "write strftime('%Y', ts)",
                       "strftime takes its format first");
    add_probe(self, 0, true);
    take_time(self, 1);
    return plain(RAP_SQL_TEXT);
}

/* ---- JSON ---- */

rap_sql_type rap_sql_type_in_json(const rap_field *field) {
    if (!field || field->kind == RAP_KIND_VARIANT) return plain(RAP_SQL_DYNAMIC);
    switch (field->kind) {
    case RAP_KIND_FLOAT: return plain(RAP_SQL_DYNAMIC); /* Infinity is a string. */
    case RAP_KIND_DECIMAL: return (rap_sql_type){RAP_SQL_NUMERAL, .precision = RAP_SQL_DECIMAL};
    case RAP_KIND_BINARY: return plain(RAP_SQL_TEXT);
    default: break;
    }
    rap_sql_type type = rap_sql_type_of(field);
    type.field = NULL; /* JSON spells a time with no trailing zeros. */
    return type;
}

static const rap_field *member(const rap_field *json, const char *name, size_t size) {
    for (size_t i = 0; json && json->kind == RAP_KIND_STRUCT && i < json->child_count; i++)
        if (rap_bytes_equal(rap_bytes_of_text(json->children[i].name), rap_bytes_of(name, size)))
            return &json->children[i];
    return NULL;
}

static const rap_field *element(const rap_field *json) {
    return json && (json->kind == RAP_KIND_LIST || json->kind == RAP_KIND_MAP) ? json->children
                                                                               : NULL;
}

const rap_field *rap_sql_follow_path(rap_sql_checker *self, const rap_field *json,
                                     const rap_sql_value *path) {
    const char *at = rap_sql_string(self, path);
    if (!at) return path->type.class == RAP_SQL_NUMBER ? element(json) : NULL;
    if (*at != '$') return member(json, at, strlen(at));
    for (at++; json && *at;) {
        bool is_index = *at++ == '[', is_quoted = !is_index && *at == '"';
        at += is_quoted;
        size_t size = strcspn(at, is_index ? "]" : is_quoted ? "\"" : ".[");
        json = is_index ? element(json) : member(json, at, size);
        at += size + ((is_index || is_quoted) && at[size]);
    }
    return json;
}

static const rap_field *chosen_part(const call *self) {
    if (self->count != 2) return NULL;
    return rap_sql_follow_path(self->checker, self->arguments->type.json, &self->arguments[1]);
}

static rap_sql_type json_value(const call *self) {
    return rap_sql_type_in_json(chosen_part(self));
}

static rap_sql_type json_part(const call *self) {
    return (rap_sql_type){RAP_SQL_TEXT, .json = chosen_part(self)};
}

static const struct {
    const char *names;
    rap_sql_type (*check)(const call *);
} functions[] = {
    {"COUNT LENGTH INSTR UNICODE RANDOM ROW_NUMBER RANK DENSE_RANK PERCENT_RANK CUME_DIST LIKE "
     "GLOB "
     "JSON_ARRAY_LENGTH JSON_VALID OCTET_LENGTH",
     number_of_anything},
    {"SUM AVG TOTAL", sum_of_numbers},
    {"ABS ROUND CEIL CEILING FLOOR TRUNC MOD", number_in_same_unit},
    {"SIGN NTILE POW POWER SQRT EXP LN LOG LOG2 "
     "LOG10 PI DEGREES RADIANS SIN COS TAN ASIN ACOS ATAN ATAN2 SINH COSH TANH ASINH ACOSH ATANH",
     number_of_numbers},
    {"ZEROBLOB RANDOMBLOB", blob_of_numbers},
    {"|| LOWER UPPER TRIM LTRIM RTRIM REPLACE HEX QUOTE TYPEOF GROUP_CONCAT JSON_TYPE",
     text_of_anything},
    {"CHAR", text_of_numbers},
    {"SUBSTR SUBSTRING", substring},
    {"PRINTF FORMAT", formatted},
    {"FIRST_VALUE LAST_VALUE NTH_VALUE LIKELY UNLIKELY LIKELIHOOD", first_argument},
    {"COALESCE IFNULL", any_argument},
    {"IIF IF", choice},
    {"LAG LEAD", neighbour},
    {"NULLIF", unless_equal},
    {"MIN MAX", extreme},
    {"DATE DATETIME", instant_of_time},
    {"TIME", clock_of_time},
    {"UNIXEPOCH JULIANDAY", number_of_time},
    {"STRFTIME", text_of_time},
    {"->> JSON_EXTRACT", json_value},
    {"->", json_part},
};

rap_sql_type rap_sql_check_call(rap_sql_checker *checker, rap_sql_node *node) {
    size_t count = node->operands.count;
    /* With no arguments, the first is a null. */
    call self = {checker, node, RAP_NEW(checker->arena, rap_sql_value, count + 1), count};
    for (size_t i = 0; i < count; i++)
        self.arguments[i] = rap_sql_check_value(checker, node->operands.items[i]);
    rap_sql_check_number(checker, node->filter);
    rap_sql_check_window(checker, &(rap_sql_window){.order = node->order});
    if (node->window) rap_sql_check_window(checker, node->window);

    const rap_sql_token name = {RAP_SQL_TOKEN_WORD, .text = rap_bytes_of_text(node->name)};
    size_t found = 0;
    while (found < RAP_COUNT(functions) && !rap_sql_token_is(&name, functions[found].names))
        found++;
    rap_sql_type type =
        found < RAP_COUNT(functions) ? functions[found].check(&self) : plain(RAP_SQL_DYNAMIC);
    if (node->is_distinct) rap_sql_use_to_group(checker, self.arguments);
    return type;
}
