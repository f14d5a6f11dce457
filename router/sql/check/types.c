#include "router/sql/check/checker.h"
#include "router/sql/conversions.h"

#include <glib.h>
#include <math.h>

typedef unsigned class_set;

#define ONLY(name) (1u << RAP_SQL_##name)
#define NUMBERS (ONLY(BOOLEAN) | ONLY(NUMBER))
#define TIMES (ONLY(INSTANT) | ONLY(CLOCK))
#define TEXTS (ONLY(TEXT) | ONLY(MIXED) | ONLY(DYNAMIC)) /* Those that may spell any type. */

static const char time_hint[] = "write datetime(x, '-1 day'), unixepoch(a) - unixepoch(b) for the "
                                "seconds between two times, or "
                                "strftime('%H', x) for a part of one; put a date in quotes";

void rap_sql_refuse(rap_sql_checker *self, const rap_sql_node *where, const char *hint,
                    const char *format, ...) {
    if (self->failure || self->is_trial) return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *problem = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    rap_status status = rap_fail(RAP_INVALID_ARGUMENT, "%s", problem);
    if (hint) status = rap_status_with_hint(status, "%s", hint);
    self->failure =
        where ? rap_status_prefix(status, "in the SQL, at `%.*s`",
                                  RAP_BYTES_ARGS(rap_sql_tokens_text(where->first, where->last)))
              : rap_status_prefix(status, "in the SQL");
}

static void refuse_as(rap_sql_checker *self, const rap_sql_value *value, rap_status status) {
    if (status)
        rap_sql_refuse(self, value->node, rap_status_hint(status), "%s",
                       rap_status_message(status));
    rap_status_free(status);
}

static const char *name_of(rap_sql_class class) {
    static const char *const names[] = {
        [RAP_SQL_NULL] = "a null",
        [RAP_SQL_BOOLEAN] = "a boolean",
        [RAP_SQL_NUMBER] = "a number",
        [RAP_SQL_NUMERAL] = "a number",
        [RAP_SQL_TEXT] = "text",
        [RAP_SQL_MIXED] = "text",
        [RAP_SQL_UUID] = "a UUID",
        [RAP_SQL_INSTANT] = "a date or timestamp",
        [RAP_SQL_CLOCK] = "a time of day",
        [RAP_SQL_BLOB] = "binary",
        [RAP_SQL_DYNAMIC] = "a value of any type",
        [RAP_SQL_CONFLICT] = "a mixture of times and other values",
    };
    return names[class];
}

static void refuse_conversion(rap_sql_checker *self, const rap_sql_value *value, rap_sql_class to) {
    bool has_time = (1u << value->type.class | 1u << to) & TIMES;
    rap_sql_refuse(self, value->node, has_time ? time_hint : NULL, "%s cannot be used as %s",
                   name_of(value->type.class), name_of(to));
}

static rap_sql_class class_of(const rap_field *field) {
    switch (field->kind) {
    case RAP_KIND_NULL: return RAP_SQL_NULL;
    case RAP_KIND_BOOL: return RAP_SQL_BOOLEAN;
    case RAP_KIND_INT:
    case RAP_KIND_FLOAT:
    case RAP_KIND_DECIMAL: return RAP_SQL_NUMBER;
    case RAP_KIND_BINARY: return RAP_SQL_BLOB;
    case RAP_KIND_UUID: return RAP_SQL_UUID;
    case RAP_KIND_DATE:
    case RAP_KIND_TIMESTAMP: return RAP_SQL_INSTANT;
    case RAP_KIND_TIME: return RAP_SQL_CLOCK;
    default: break;
    }
    switch (field->collation) {
    case RAP_COLLATION_BYTES: return RAP_SQL_TEXT;
    case RAP_COLLATION_NUMBERS: return RAP_SQL_NUMERAL;
    case RAP_COLLATION_DATES: return RAP_SQL_INSTANT;
    default: return RAP_SQL_MIXED;
    }
}

static rap_sql_precision precision_of(const rap_field *field) {
    if (field->kind == RAP_KIND_DECIMAL) return RAP_SQL_DECIMAL;
    if (field->kind != RAP_KIND_FLOAT) return RAP_SQL_ANY_NUMBER;
    return field->bits == 16   ? RAP_SQL_FLOAT16
           : field->bits == 32 ? RAP_SQL_FLOAT32
                               : RAP_SQL_FLOAT64;
}

rap_sql_type rap_sql_type_of(const rap_field *field) {
    return (rap_sql_type){class_of(field), field, .json = rap_field_is_nested(field) ? field : NULL,
                          .duration = field->duration, .precision = precision_of(field)};
}

bool rap_sql_type_equal(rap_sql_type a, rap_sql_type b) {
    return a.class == b.class && a.field == b.field && a.json == b.json &&
           a.duration == b.duration && a.precision == b.precision &&
           g_strcmp0(a.collation, b.collation) == 0;
}

/* Whether two values of the types that are equal are also the same text. */
static bool are_spelled_alike(rap_sql_type a, rap_sql_type b) {
    if (!a.field || !b.field || a.field == b.field) return a.field && b.field;
    return a.field->kind == b.field->kind && a.field->kind != RAP_KIND_TEXT &&
           a.field->unit == b.field->unit && a.field->is_utc == b.field->is_utc;
}

static bool has_many_spellings(rap_sql_class class) {
    return 1u << class & (TIMES | ONLY(NUMERAL));
}

static bool is_misordered(rap_sql_type type) {
    return type.class == RAP_SQL_MIXED && type.field->collation == RAP_COLLATION_MIXED_WIDTHS;
}

/* ---- Edits ---- */

static rap_sql_node *literal_of(const rap_sql_value *value, rap_sql_token_kind kind) {
    rap_sql_node *node = value->node ? rap_sql_unbracket(value->node) : NULL;
    return node && node->kind == RAP_SQL_LITERAL && node->token->kind == kind ? node : NULL;
}

const char *rap_sql_string(rap_sql_checker *self, const rap_sql_value *value) {
    const rap_sql_node *literal = literal_of(value, RAP_SQL_TOKEN_STRING);
    return literal ? rap_sql_token_value(self->arena, literal->token) : NULL;
}

/* Returns a literal decimal number with its sign, or NULL for anything else. */
static const char *numeral_of(rap_sql_checker *self, const rap_sql_value *value) {
    const rap_sql_node *literal = literal_of(value, RAP_SQL_TOKEN_NUMBER);
    if (!literal || rap_spelling_read(literal->token->text).class != RAP_SPELLS_NUMBER) return NULL;
    return rap_arena_format(self->arena, "%s%s", rap_sql_token_is(literal->first, "-") ? "-" : "",
                            rap_sql_token_value(self->arena, literal->token));
}

static bool is_literal(const rap_sql_value *value) {
    return value->node && rap_sql_unbracket(value->node)->kind == RAP_SQL_LITERAL;
}

static void replace_literal(rap_sql_checker *self, const rap_sql_value *value, const char *sql) {
    if (self->is_trial) return;
    rap_sql_node *literal = rap_sql_unbracket(value->node);
    literal->first->replacement = " ";
    literal->token->replacement = rap_arena_format(self->arena, " %s ", sql);
}

static void replace_by_string(rap_sql_checker *self, const rap_sql_value *value, const char *text) {
    replace_literal(self, value, rap_sql_quote(self->arena, '\'', text));
}

static void wrap(rap_sql_checker *self, rap_sql_value *value, const char *before,
                 const char *after) {
    const rap_sql_select *select = value->select;
    value->is_column = false;
    if (self->is_trial) return;
    if (!value->node && !select) {
        rap_sql_refuse(self, NULL, "name the columns instead of `*`, and compare one at a time",
                       "%s meets another type where it cannot be converted",
                       name_of(value->type.class));
        return;
    }
    if (select) {
        after = rap_arena_format(self->arena, ") SELECT %s v %s AS v FROM rap_rows", before, after);
        before = "WITH rap_rows(v) AS (";
    }
    rap_sql_token *first = select ? select->first : value->node->first;
    rap_sql_token *last = select ? select->last : value->node->last;
    first->before =
        rap_arena_format(self->arena, " %s%s", before, first->before ? first->before : "");
    last->after = rap_arena_format(self->arena, "%s%s ", last->after ? last->after : "", after);
}

void rap_sql_apply(rap_sql_checker *self, rap_sql_value *value, const char *function) {
    wrap(self, value, rap_arena_format(self->arena, "%s(", function), ")");
}

/* Returns NULL for a type whose values are never text. */
static const char *collation_of(rap_sql_type type) {
    switch (type.class) {
    case RAP_SQL_NULL:
    case RAP_SQL_BOOLEAN:
    case RAP_SQL_NUMBER:
    case RAP_SQL_BLOB: return NULL;
    case RAP_SQL_NUMERAL: return RAP_SQL_BY_NUMBER;
    case RAP_SQL_UUID: return "NOCASE";
    case RAP_SQL_INSTANT: return RAP_SQL_BY_INSTANT;
    case RAP_SQL_CLOCK: return RAP_SQL_BY_CLOCK;
    default: return type.collation ? type.collation : "BINARY";
    }
}

bool rap_sql_has_own_collation(rap_sql_type type) {
    return collation_of(type) && strcmp(collation_of(type), "BINARY") != 0;
}

static void collate(rap_sql_checker *self, rap_sql_value *value, const char *collation) {
    wrap(self, value, "(",
         rap_arena_format(self->arena, ") COLLATE %s", rap_sql_quote(self->arena, '"', collation)));
}

/* ---- Conversions ---- */

static rap_status parse_as(rap_sql_checker *self, const rap_field *type, const char *text,
                           const char **usual) {
    rap_value value;
    RAP_TRY(rap_value_parse(self->arena, type, rap_literal_of_text(text), &value, NULL));
    RAP_BUFFER(printed);
    rap_value_format(&printed, type, value);
    *usual = rap_arena_text(self->arena, rap_buffer_bytes(&printed));
    return RAP_OK;
}

/* Returns the usual spelling of a string as a value of the class, or fails. */
static rap_status spell_as(rap_sql_checker *self, rap_sql_class class, const char *text,
                           const char **usual) {
    static const rap_field uuid = {.kind = RAP_KIND_UUID};
    const rap_field *type = class == RAP_SQL_INSTANT   ? &rap_sql_instant_type
                            : class == RAP_SQL_CLOCK   ? &rap_sql_clock_type
                            : class == RAP_SQL_UUID    ? &uuid
                            : class == RAP_SQL_BOOLEAN ? &rap_type_bool
                                                       : &rap_type_double;
    return parse_as(self, type, text, usual);
}

static bool spells(rap_sql_checker *self, rap_sql_class class, const char *text) {
    const char *usual;
    rap_status status = spell_as(self, class, text, &usual);
    rap_status_free(status);
    return !status;
}

static void convert_string(rap_sql_checker *self, rap_sql_value *value, const char *text,
                           rap_sql_class to) {
    const char *usual = "";
    if (to == RAP_SQL_BOOLEAN && !spells(self, to, text) && spells(self, RAP_SQL_NUMBER, text))
        to = RAP_SQL_NUMBER;
    refuse_as(self, value, spell_as(self, to, text, &usual));
    if (to == RAP_SQL_UUID) replace_by_string(self, value, usual);
    if (to == RAP_SQL_BOOLEAN) replace_literal(self, value, strcmp(usual, "true") ? "0" : "1");
    if (to == RAP_SQL_NUMBER) rap_sql_apply(self, value, RAP_SQL_TO_NUMBER);
}

static bool can_convert(rap_sql_class from, rap_sql_class to) {
    class_set sources = TEXTS;
    if (1u << to & (NUMBERS | ONLY(NUMERAL))) sources |= NUMBERS | ONLY(NUMERAL);
    return 1u << from & sources;
}

/* Makes SQLite hold the value as one of class `to`. Text that spells none ends the query. */
static void convert(rap_sql_checker *self, rap_sql_value *value, rap_sql_class to) {
    rap_sql_class from = value->type.class;
    bool is_numeric = 1u << to & NUMBERS;
    if (from == to || from == RAP_SQL_NULL || (is_numeric && 1u << from & NUMBERS)) return;
    const char *text = rap_sql_string(self, value);
    if (!can_convert(from, to))
        refuse_conversion(self, value, to);
    else if (to == RAP_SQL_BLOB)
        wrap(self, value, "CAST(", " AS BLOB)");
    else if (text)
        convert_string(self, value, text, to);
    else
        rap_sql_apply(self, value,
                      is_numeric              ? RAP_SQL_TO_NUMBER
                      : to == RAP_SQL_INSTANT ? RAP_SQL_TO_INSTANT
                      : to == RAP_SQL_CLOCK   ? RAP_SQL_TO_CLOCK
                                              : RAP_SQL_TO_UUID);
    value->type = (rap_sql_type){to, .precision = value->type.precision};
    value->is_column = false;
}

/* ---- Uses of one value ---- */

void rap_sql_use_as_number(rap_sql_checker *self, rap_sql_value *value) {
    convert(self, value, RAP_SQL_NUMBER);
}

void rap_sql_use_to_group(rap_sql_checker *self, rap_sql_value *value) {
    const char *collation = collation_of(value->type);
    if (collation && !value->is_column) collate(self, value, collation);
}

static void check_has_order(rap_sql_checker *self, const rap_sql_value *value) {
    if (value->type.class == RAP_SQL_CONFLICT)
        rap_sql_refuse(self, value->node, "use NULL, or a time, where there is no time",
                       "%s cannot be compared or sorted", name_of(RAP_SQL_CONFLICT));
}

void rap_sql_use_to_sort(rap_sql_checker *self, rap_sql_value *value) {
    check_has_order(self, value);
    if (is_misordered(value->type))
        collate(self, value, RAP_SQL_BY_SPELLING);
    else
        rap_sql_use_to_group(self, value);
}

void rap_sql_use_for_extreme(rap_sql_checker *self, rap_sql_value *value) {
    if (is_misordered(value->type))
        refuse_as(self, value, rap_collation_fail_mixed(value->type.field));
    rap_sql_use_to_sort(self, value);
}

/* ---- Precision ---- */

rap_sql_precision rap_sql_computed_precision(const rap_sql_value *values, size_t count) {
    rap_sql_precision most = RAP_SQL_ANY_NUMBER;
    for (size_t i = 0; i < count; i++) most = RAP_MAX(most, values[i].type.precision);
    return most > RAP_SQL_DECIMAL ? RAP_SQL_FLOAT64 : most;
}

static void narrow_literal(rap_sql_checker *self, const rap_sql_value *value,
                           rap_sql_precision to) {
    const rap_field type = {.kind = RAP_KIND_FLOAT, .bits = to == RAP_SQL_FLOAT16 ? 16 : 32};
    const char *text = numeral_of(self, value);
    if (!text) text = rap_sql_string(self, value);
    if (!text) return;
    rap_value narrow;
    rap_status status =
        rap_value_parse(self->arena, &type, rap_literal_of_text(text), &narrow, NULL);
    /* SQLite's own reading of 17 digits is not exact. */
    if (!status && isfinite(narrow.real) && narrow.real != g_ascii_strtod(text, NULL)) {
        char digits[G_ASCII_DTOSTR_BUF_SIZE];
        replace_literal(
            self, value,
            rap_arena_format(self->arena, RAP_SQL_TO_NUMBER "('%s')",
                             g_ascii_formatd(digits, sizeof digits, "%.16e", narrow.real)));
    }
    rap_status_free(status);
}

/* Returns the precision that holds each of the numbers. Among floats of one narrow width, a literal
 * means the nearest of them, as it does in a filter. */
static rap_sql_precision meet_in_precision(rap_sql_checker *self, const rap_sql_value *values,
                                           size_t count) {
    rap_sql_precision least = RAP_SQL_FLOAT64, most = RAP_SQL_ANY_NUMBER;
    for (const rap_sql_value *value = values; value < values + count; value++) {
        if (is_literal(value) || value->type.class == RAP_SQL_NULL) continue;
        least = RAP_MIN(least, value->type.precision);
        most = RAP_MAX(most, value->type.precision);
    }
    if (least != most || most <= RAP_SQL_DECIMAL || most == RAP_SQL_FLOAT64)
        return rap_sql_computed_precision(values, count);
    for (size_t i = 0; i < count; i++) narrow_literal(self, &values[i], most);
    return most;
}

/* ---- Comparisons ---- */

static bool differ_in_unit(rap_duration_unit a, rap_duration_unit b) {
    return a && b && a != b;
}

rap_duration_unit rap_sql_common_unit(rap_sql_checker *self, const rap_sql_value *values,
                                      size_t count) {
    rap_duration_unit unit = RAP_DURATION_NONE;
    for (const rap_sql_value *value = values; value < values + count; value++) {
        if (differ_in_unit(unit, value->type.duration))
            rap_sql_refuse(self, value->node,
                           "multiply the one of the coarser unit, as in seconds * 1000",
                           "durations of two units meet");
        if (!unit) unit = value->type.duration;
    }
    return unit;
}

/* What some values have among them. */
typedef struct {
    class_set classes; /* Less that of null. */
    size_t count;      /* Of the values that are not null. */
    size_t variable_count;
    bool has_variable_number; /* One that is not a literal. */
    bool has_instant_string;
    const char *collation;
    rap_duration_unit duration;
    const rap_field *mixed, *dates; /* A folder column of each of those kinds, or NULL. */
} census;

static census take_census(rap_sql_checker *self, const rap_sql_value *values, size_t count) {
    census found = {.duration = rap_sql_common_unit(self, values, count)};
    for (const rap_sql_value *value = values; value < values + count; value++) {
        rap_sql_type type = value->type;
        if (type.class == RAP_SQL_NULL) continue;
        found.classes |= 1u << type.class;
        found.count++;
        found.variable_count += !is_literal(value);
        found.has_variable_number |= 1u << type.class & NUMBERS && !numeral_of(self, value);
        const char *text = rap_sql_string(self, value);
        found.has_instant_string |=
            text && rap_sql_parse_instant(rap_bytes_of_text(text), &(rap_int128){0});
        if (!found.collation) found.collation = type.collation;
        if (type.class == RAP_SQL_MIXED && (!found.mixed || is_misordered(type)))
            found.mixed = type.field;
        if (type.field && type.field->collation == RAP_COLLATION_DATES) found.dates = type.field;
    }
    return found;
}

/* Returns the class that the others convert to, of those that no other converts from, or null. */
static rap_sql_class strict_class(class_set classes) {
    static const rap_sql_class strict[] = {RAP_SQL_INSTANT, RAP_SQL_CLOCK, RAP_SQL_UUID,
                                           RAP_SQL_BLOB};
    for (size_t i = 0; i < RAP_COUNT(strict); i++)
        if (classes & 1u << strict[i]) return strict[i];
    return RAP_SQL_NULL;
}

static rap_sql_class compared_class(const census *found) {
    class_set classes = found->classes;
    if (strict_class(classes)) return strict_class(classes);
    if (classes & ONLY(MIXED)) return RAP_SQL_MIXED;
    if (classes & ONLY(NUMERAL) && !found->has_variable_number && !(classes & ONLY(DYNAMIC)))
        return RAP_SQL_NUMERAL;
    if (classes & (ONLY(NUMBER) | ONLY(NUMERAL))) return RAP_SQL_NUMBER;
    if (classes & ONLY(BOOLEAN)) return RAP_SQL_BOOLEAN;
    if (classes == ONLY(DYNAMIC)) return RAP_SQL_DYNAMIC;
    return classes & ONLY(DYNAMIC) && found->has_instant_string ? RAP_SQL_INSTANT : RAP_SQL_TEXT;
}

/* Reads a literal as a filter on the folders would, and returns what that compares with. */
static const char *read_as_filter(rap_sql_checker *self, const rap_sql_value *value,
                                  const rap_field *folders, const char *text,
                                  rap_sql_comparison comparison) {
    static const rap_literal_use uses[] = {[RAP_SQL_EQUATE] = RAP_LITERAL_MATCH,
                                           [RAP_SQL_ORDER] = RAP_LITERAL_END,
                                           [RAP_SQL_ORDER_FROM] = RAP_LITERAL_START};
    rap_value read = {.bytes = rap_bytes_of_text(text)};
    refuse_as(self, value,
              rap_collation_parse(self->arena, folders, rap_literal_of_text(text), uses[comparison],
                                  &read, &(int){0}));
    return rap_arena_text(self->arena, read.bytes);
}

static void prepare_for_mixed(rap_sql_checker *self, rap_sql_value *value, const census *found,
                              rap_sql_comparison comparison) {
    const char *numeral = numeral_of(self, value);
    const char *text = numeral ? numeral : rap_sql_string(self, value);
    bool is_number = 1u << value->type.class & (NUMBERS | ONLY(NUMERAL));
    if (text) {
        read_as_filter(self, value, found->mixed, text, comparison);
    } else if (comparison != RAP_SQL_EQUATE &&
               (is_number || (is_misordered(value->type) && found->variable_count > 1))) {
        refuse_as(self, value, rap_collation_fail_mixed(found->mixed));
    }
    if (numeral)
        replace_by_string(self, value, numeral);
    else if (is_number || value->type.class == RAP_SQL_DYNAMIC)
        wrap(self, value, "CAST(", " AS TEXT)");
}

static void prepare_for_numeral(rap_sql_checker *self, rap_sql_value *value,
                                rap_sql_comparison comparison) {
    const char *numeral = numeral_of(self, value), *text = rap_sql_string(self, value);
    if (numeral) {
        replace_by_string(self, value, numeral);
    } else if (text) {
        rap_spelling_class class = rap_spelling_read(rap_bytes_of_text(text)).class;
        if (class == RAP_SPELLS_DATE ||
            (class != RAP_SPELLS_NUMBER && comparison != RAP_SQL_EQUATE))
            rap_sql_refuse(self, value->node, NULL, "it is compared with numbers, but is not one");
    } else if (value->type.class == RAP_SQL_TEXT && comparison != RAP_SQL_EQUATE) {
        rap_sql_apply(self, value, RAP_SQL_TO_NUMBER);
        wrap(self, value, "CAST(", " AS TEXT)");
    }
}

/* A word is simply unequal to a number or a date, where words are to be expected. */
static void prepare(rap_sql_checker *self, rap_sql_value *value, const census *found,
                    rap_sql_class to, rap_sql_comparison comparison) {
    rap_sql_class from = value->type.class;
    const char *text = rap_sql_string(self, value);
    bool may_be_word = comparison == RAP_SQL_EQUATE &&
                       (from == RAP_SQL_DYNAMIC || (from == RAP_SQL_TEXT && value->is_column));
    if (to == RAP_SQL_MIXED) {
        prepare_for_mixed(self, value, found, comparison);
    } else if (to == RAP_SQL_NUMERAL) {
        prepare_for_numeral(self, value, comparison);
    } else if (to == RAP_SQL_TEXT ||
               (to == RAP_SQL_INSTANT && may_be_word && !(found->classes & TIMES))) {
        if (from == RAP_SQL_DYNAMIC) wrap(self, value, "CAST(", " AS TEXT)");
    } else if (to == RAP_SQL_NUMBER && may_be_word) {
        rap_sql_apply(self, value, RAP_SQL_TRY_NUMBER);
        value->type = (rap_sql_type){.class = RAP_SQL_DYNAMIC};
    } else if (to == RAP_SQL_INSTANT && text && found->dates && !spells(self, to, text)) {
        replace_by_string(self, value, read_as_filter(self, value, found->dates, text, comparison));
    } else if (to != RAP_SQL_INSTANT || !text || found->classes & TIMES ||
               comparison != RAP_SQL_EQUATE) {
        convert(self, value, to);
    }
}

static bool has_collation(const rap_sql_value *value, const char *collation) {
    return value->is_column && g_strcmp0(collation_of(value->type), collation) == 0;
}

static void name_collation(rap_sql_checker *self, rap_sql_value *values, size_t count,
                           const char *collation) {
    bool is_implied = has_collation(values, collation);
    for (size_t i = 1; i < count; i++)
        is_implied &= has_collation(&values[i], collation) || is_literal(&values[i]);
    if (!is_implied) collate(self, count == 2 && !values->node ? &values[1] : values, collation);
}

/* The Bloom filters of SQLite's automatic indexes ignore collations. A plus keeps it from making
 * such an index. */
static void avoid_index(rap_sql_checker *self, rap_sql_value *values, size_t count) {
    if (count != 2 || is_literal(&values[0]) || is_literal(&values[1]) || !values[0].node ||
        !values[1].node || are_spelled_alike(values[0].type, values[1].type))
        return;
    for (size_t i = 0; i < count; i++) wrap(self, &values[i], "+(", ")");
}

void rap_sql_compare(rap_sql_checker *self, rap_sql_value *values, size_t count,
                     rap_sql_comparison comparison) {
    census found = take_census(self, values, count);
    if (found.count < 2) return;
    for (size_t i = 0; i < count; i++) check_has_order(self, &values[i]);
    rap_sql_type common = {compared_class(&found), .collation = found.collation};
    for (size_t i = 0; i < count; i++) prepare(self, &values[i], &found, common.class, comparison);
    if (common.class == RAP_SQL_NUMBER) meet_in_precision(self, values, count);
    if (comparison == RAP_SQL_EQUATE && has_many_spellings(common.class))
        avoid_index(self, values, count);
    if (collation_of(common)) name_collation(self, values, count, collation_of(common));
}

bool rap_sql_can_join(rap_sql_type a, rap_sql_type b) {
    class_set classes = 1u << a.class | 1u << b.class;
    if (differ_in_unit(a.duration, b.duration)) return false;
    if (classes & ONLY(NULL) || !(classes & ~NUMBERS) || !(classes & ~(ONLY(TEXT) | ONLY(MIXED))))
        return true;
    return a.class == b.class && (!has_many_spellings(a.class) || are_spelled_alike(a, b));
}

/* ---- Values that take each other's place ---- */

static bool all_can_become(rap_sql_checker *self, const rap_sql_value *values, size_t count,
                           rap_sql_class to, bool only_strings) {
    for (const rap_sql_value *value = values; value < values + count; value++) {
        rap_sql_class from = value->type.class;
        const char *text = rap_sql_string(self, value);
        if (from == to || from == RAP_SQL_NULL) continue;
        if (text ? !spells(self, to, text)
                 : !can_convert(from, to) || (only_strings && 1u << from & TEXTS))
            return false;
    }
    return true;
}

static rap_sql_class merged_class(rap_sql_checker *self, const rap_sql_value *values, size_t count,
                                  class_set classes) {
    if (!(classes & (classes - 1))) return classes ? __builtin_ctz(classes) : RAP_SQL_NULL;
    if (classes & ONLY(CONFLICT)) return RAP_SQL_CONFLICT;
    if (classes & TIMES) {
        rap_sql_class time = strict_class(classes);
        return all_can_become(self, values, count, time, true) ? time : RAP_SQL_CONFLICT;
    }
    if (classes & ONLY(UUID) && all_can_become(self, values, count, RAP_SQL_UUID, true))
        return RAP_SQL_UUID;
    if (!(classes & ~(ONLY(NUMERAL) | ONLY(TEXT) | ONLY(MIXED))))
        return classes & ONLY(MIXED) ? RAP_SQL_MIXED : RAP_SQL_NUMERAL;
    if (classes & NUMBERS && all_can_become(self, values, count, RAP_SQL_NUMBER, true))
        return RAP_SQL_NUMBER;
    return RAP_SQL_DYNAMIC;
}

rap_sql_type rap_sql_merge(rap_sql_checker *self, rap_sql_value *values, size_t count) {
    census found = take_census(self, values, count);
    rap_sql_class class = merged_class(self, values, count, found.classes);
    rap_sql_type merged = {0};
    for (rap_sql_value *value = values; value < values + count; value++) {
        rap_sql_type own = value->type;
        if (own.class == RAP_SQL_NULL) continue;
        if (merged.class == RAP_SQL_NULL) merged = own;
        if (!are_spelled_alike(merged, own)) merged.field = NULL;
        if (merged.json != own.json) merged.json = NULL;
        if (1u << class & (ONLY(NUMBER) | ONLY(UUID) | TIMES)) convert(self, value, class);
    }
    merged.class = class;
    merged.collation = found.collation;
    merged.duration = found.duration;
    merged.precision = class == RAP_SQL_NUMBER ? meet_in_precision(self, values, count)
                                               : rap_sql_computed_precision(values, count);
    if (class == RAP_SQL_MIXED) merged.field = found.mixed;
    for (rap_sql_value *value = values; value < values + count; value++) {
        value->is_column &= g_strcmp0(collation_of(value->type), collation_of(merged)) == 0;
        value->type = merged;
    }
    return merged;
}
