/* SQLite forgets a column's collation in an expression, so `max(ts) > '2025-06-01 10:00'` would
 * compare the two spellings as plain text. A collation that is written out wins over all others, so
 * one is put after each time that the SQL itself spells or makes.
 *
 * The same pass refuses the usual ways in which SQLite would take a time for the number of its
 * year. */
#include "router/sql/session.h"

#include <glib.h>

typedef enum { PLAIN_BRACKET, TIME_CALL, EXTREME_CALL, CAST_CALL } bracket;

typedef struct {
    const rap_field *schema;
    rap_arena *arena;
    rap_buffer marked;
    RAP_VECTOR(bracket) brackets;
    rap_bytes last, before_last; /* Tokens, other than space and comments. */
    bool follows_text_column;    /* What comes next is compared with a column of text. */
    bool is_in_between;
    bool follows_time; /* The last token ends an expression that is surely a time. */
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

static rap_status close_bracket(marker *self) {
    bracket kind =
        self->brackets.count ? self->brackets.items[--self->brackets.count] : PLAIN_BRACKET;
    if (kind == TIME_CALL) mark(self);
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
    return is(self->last, "CAST") ? CAST_CALL : PLAIN_BRACKET;
}

static rap_status take_token(marker *self, rap_bytes token, const char *rest) {
    if (self->follows_time && (is(token, "+") || is(token, "-")))
        return rap_status_with_hint(
            rap_fail(RAP_INVALID_ARGUMENT,
                     "in the SQL: SQLite would add or subtract only the year of a time"),
            "write datetime(x, '-1 day'), or unixepoch(a) - unixepoch(b) for the seconds between "
            "two");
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

rap_status rap_sql_mark_times(rap_arena *arena, const rap_field *schema, const char **sql) {
    marker self = {.schema = schema, .arena = arena};
    rap_status status = RAP_OK;
    for (const char *at = skip_blanks(*sql), *rest; *at && !status; at = rest) {
        const char *end = token_end(at);
        rest = skip_blanks(end);
        rap_buffer_put(&self.marked, at, (size_t)(end - at));
        status = take_token(&self, rap_bytes_of(at, (size_t)(end - at)), rest);
        rap_buffer_put(&self.marked, end, (size_t)(rest - end));
    }
    *sql = rap_arena_text(arena, rap_buffer_bytes(&self.marked));
    rap_buffer_free(&self.marked);
    return status;
}
