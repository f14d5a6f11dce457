/* SQLite forgets a column's collation in an expression, so `max(ts) > '2025-06-01 10:00'` would
 * compare the two spellings as plain text. A collation that is written out wins over all others, so
 * one is put after each time that the SQL itself spells or makes.
 *
 * The same pass refuses the usual ways in which SQLite would take a time for the number of its
 * year, or compare values of two types and find them unequal. */
#include "router/sql/session.h"

#include <glib.h>

typedef enum {
    PLAIN_BRACKET,
    TIME_CALL,
    EXTREME_CALL,
    CAST_CALL,
    SUM_CALL,
    STRFTIME_CALL,
    SUBSTR_CALL
} bracket;

typedef struct {
    const rap_field *schema;
    rap_arena *arena;
    rap_buffer marked;
    RAP_VECTOR(bracket) brackets;
    rap_bytes last, before_last; /* Tokens, other than space and comments. */
    bool follows_text_column;    /* What comes next is compared with a column of text. */
    bool is_in_between;
    bool follows_time; /* The last token ends an expression that is surely a time. */
    bool makes_times;
    rap_kind operand; /* Of the latest column, or text for a call that gives text. */
    bool is_compared; /* Only a comparison's own tokens have followed that. */
} marker;

static const char *past(const char *at, const char *ending) {
    const char *found = strstr(at, ending);
    return found ? found + strlen(ending) : at + strlen(at);
}

static const char *skip_blanks(const char *at) {
    for (;;) {
        if (g_ascii_isspace(*at))
            at++;
        else if (g_str_has_prefix(at, "--"))
            at = past(at, "\n");
        else if (g_str_has_prefix(at, "/*"))
            at = past(at + 2, "*/");
        else
            return at;
    }
}

static bool is_word_part(char byte) {
    return g_ascii_isalnum(byte) || byte == '_' || byte == '$' || (uint8_t)byte >= 0x80;
}

static const char *token_end(const char *at) {
    if (*at == '[') return past(at, "]");
    if (is_word_part(*at)) {
        while (is_word_part(*at)) at++;
        return at;
    }
    if (!strchr("'\"`", *at)) return at + 1;
    const char quote[] = {*at, '\0'};
    while (*at == *quote) at = past(at + 1, quote);
    return at;
}

static bool is(rap_bytes token, const char *word) {
    return token.size == strlen(word) &&
           g_ascii_strncasecmp((const char *)token.data, word, token.size) == 0;
}

static rap_bytes unquoted(rap_bytes token) {
    return token.size > 1 && strchr("'\"`[", token.data[0])
               ? rap_bytes_slice(token, 1, token.size - 2)
               : token;
}

static rap_kind kind_named(const marker *self, rap_bytes token) {
    const rap_field *field =
        rap_field_child(self->schema, rap_arena_text(self->arena, unquoted(token)));
    return field && token.data[0] != '\'' ? field->kind : RAP_KIND_NULL;
}

/* A comparison with a text column stays one of text, which the index can then narrow. */
static void note_subject(marker *self, rap_bytes token) {
    bool ends_between = self->is_in_between && is(token, "AND");
    self->is_in_between = is(token, "BETWEEN") || (self->is_in_between && !ends_between);
    if (ends_between || strchr("'=!<>(,", token.data[0]) || is(token, "BETWEEN") ||
        is(token, "IN") || is(token, "NOT"))
        return;
    self->follows_text_column = kind_named(self, token) == RAP_KIND_TEXT;
}

static bool is_time_function(rap_bytes name) {
    return is(name, "date") || is(name, "datetime");
}

static void mark(marker *self) {
    rap_buffer_put_text(&self->marked, RAP_SQL_LITERAL_MARK);
}

static rap_status refuse_time_arithmetic(void) {
    return rap_status_with_hint(
        rap_fail(RAP_INVALID_ARGUMENT,
                 "in the SQL: SQLite would add or subtract only the year of a time"),
        "write datetime(x, '-1 day'), or unixepoch(a) - unixepoch(b) for the seconds between two");
}

static rap_status check_compared_value(const marker *self, rap_bytes token) {
    if (self->operand == RAP_KIND_TEXT && g_ascii_isdigit(token.data[0]))
        return rap_status_with_hint(
            rap_fail(RAP_INVALID_ARGUMENT,
                     "in the SQL: strftime and substr give text, which SQLite would put above any "
                     "number, such as %.*s",
                     RAP_BYTES_ARGS(token)),
            "write CAST(strftime(...) AS INTEGER), or compare with text such as '06'");
    if (token.data[0] != '\'' || (self->operand != RAP_KIND_BOOL && self->operand != RAP_KIND_UUID))
        return RAP_OK;
    const rap_field type = {.kind = self->operand};
    rap_bytes text = unquoted(token);
    rap_value value;
    RAP_BUFFER(usual);
    rap_status status =
        rap_value_parse(self->arena, &type, (rap_literal){text, false}, &value, NULL);
    if (!status) rap_value_format(&usual, &type, value);
    rap_status_free(status);
    bool is_bool = self->operand == RAP_KIND_BOOL;
    if (!usual.size ||
        (is_bool ? g_ascii_isdigit(text.data[0]) : is(text, rap_buffer_text(&usual))))
        return RAP_OK;
    return rap_status_with_hint(
        rap_fail(RAP_INVALID_ARGUMENT, "in the SQL: SQLite would find no value equal to %.*s",
                 RAP_BYTES_ARGS(token)),
        is_bool ? "write %s, with no quotes" : "write '%s'", rap_buffer_text(&usual));
}

/* Looks at the first value after an operand and a comparison. */
static rap_status check_comparison(marker *self, rap_bytes token) {
    if (strchr("=<>", token.data[0]) || is(token, "IN") || is(token, "IS") ||
        is(token, "BETWEEN")) {
        self->is_compared = true;
        return RAP_OK;
    }
    if (is(token, "!") || is(token, "NOT") || (is(token, "(") && is(self->last, "IN")))
        return RAP_OK;
    if (self->is_compared) RAP_TRY(check_compared_value(self, token));
    rap_kind kind = kind_named(self, token);
    self->operand = kind == RAP_KIND_TEXT ? RAP_KIND_NULL : kind; /* A column converts numbers. */
    self->is_compared = false;
    return RAP_OK;
}

/* With DuckDB's order of arguments, SQLite gives null. */
static rap_status check_first_argument(const marker *self) {
    if (!self->follows_time || !is(self->before_last, "(") || !self->brackets.count ||
        self->brackets.items[self->brackets.count - 1] != STRFTIME_CALL)
        return RAP_OK;
    return rap_status_with_hint(
        rap_fail(RAP_INVALID_ARGUMENT, "in the SQL: strftime takes its format first"),
        "write strftime('%%Y', %.*s)", RAP_BYTES_ARGS(self->last));
}

static rap_status close_bracket(marker *self) {
    bracket kind =
        self->brackets.count ? self->brackets.items[--self->brackets.count] : PLAIN_BRACKET;
    if (kind == SUM_CALL && self->follows_time && is(self->before_last, "("))
        return refuse_time_arithmetic();
    if (kind == TIME_CALL) mark(self);
    if (kind == STRFTIME_CALL || kind == SUBSTR_CALL) self->operand = RAP_KIND_TEXT;
    self->makes_times |= kind == TIME_CALL;
    self->follows_time = kind == TIME_CALL || (kind == EXTREME_CALL && self->follows_time);
    rap_bytes type = self->last;
    if (kind != CAST_CALL || !is(self->before_last, "AS") ||
        !(is_time_function(type) || is(type, "time") || is(type, "timestamp") ||
          is(type, "timestamptz")))
        return RAP_OK;
    return rap_status_with_hint(
        rap_fail(RAP_INVALID_ARGUMENT,
                 "in the SQL: SQLite has no type %.*s, and would cast to a number",
                 RAP_BYTES_ARGS(type)),
        "write date(x), time(x) or datetime(x)");
}

static bracket bracket_after(const marker *self) {
    if (is_time_function(self->last) && !self->follows_text_column) return TIME_CALL;
    if (is(self->last, "min") || is(self->last, "max")) return EXTREME_CALL;
    if (is(self->last, "sum") || is(self->last, "avg") || is(self->last, "total")) return SUM_CALL;
    if (is(self->last, "CAST")) return CAST_CALL;
    /* Arithmetic makes a number of text. */
    if (self->before_last.size && strchr("+-*/%", self->before_last.data[0])) return PLAIN_BRACKET;
    if (is(self->last, "strftime")) return STRFTIME_CALL;
    return is(self->last, "substr") || is(self->last, "substring") ? SUBSTR_CALL : PLAIN_BRACKET;
}

static rap_status take_token(marker *self, rap_bytes token, const char *rest) {
    if (self->follows_time && (is(token, "+") || is(token, "-"))) return refuse_time_arithmetic();
    if (is(token, ",")) RAP_TRY(check_first_argument(self));
    RAP_TRY(check_comparison(self, token));
    if (is(token, "(")) {
        bracket kind = bracket_after(self);
        *RAP_PUSH(self->arena, &self->brackets) = kind;
    } else if (token.data[0] == '\'' && !self->follows_text_column && !is(self->last, "AS") &&
               rap_sql_parse_instant(unquoted(token), &(rap_int128){0})) {
        mark(self);
    }
    if (is(token, ")")) {
        RAP_TRY(close_bracket(self));
    } else {
        rap_kind kind = kind_named(self, token);
        self->follows_time =
            kind == RAP_KIND_TIMESTAMP || kind == RAP_KIND_DATE || kind == RAP_KIND_TIME;
    }
    if (!is_time_function(token) || *rest != '(') note_subject(self, token);
    self->before_last = self->last;
    self->last = token;
    return RAP_OK;
}

rap_status rap_sql_mark_times(rap_sql_session *session, const char **sql) {
    marker self = {.schema = session->schema, .arena = session->arena};
    rap_status status = RAP_OK;
    for (const char *at = skip_blanks(*sql), *rest; *at && !status; at = rest) {
        const char *end = token_end(at);
        rest = skip_blanks(end);
        rap_buffer_put(&self.marked, at, (size_t)(end - at));
        status = take_token(&self, rap_bytes_of(at, (size_t)(end - at)), rest);
        rap_buffer_put(&self.marked, end, (size_t)(rest - end));
    }
    session->makes_times = self.makes_times;
    *sql = rap_arena_text(self.arena, rap_buffer_bytes(&self.marked));
    rap_buffer_free(&self.marked);
    return status;
}
