/* SQLite has no time types. Its date functions read ISO 8601 text, so times are that, with
 * collations under which all the spellings of a time are equal. */
#include "router/sql/session.h"

#include <glib.h>

static const rap_field instant_type = {
    .kind = RAP_KIND_TIMESTAMP, .bits = 128, .unit = RAP_UNIT_NANOS};
static const rap_field clock_type = {.kind = RAP_KIND_TIME, .unit = RAP_UNIT_NANOS};

enum { DATE_LENGTH = 10, SECONDS_LENGTH = 19, LONGEST_SPELLING = 64 };

static size_t fraction_digits(const rap_field *field) {
    return 3 * ((size_t)field->unit + 1);
}

void rap_sql_put_time(rap_buffer *out, const rap_field *field, rap_value value) {
    size_t start = out->size;
    rap_value_format(out, field, value);
    bool has_zone = out->data[out->size - 1] == 'Z';
    out->size -= has_zone;
    const uint8_t *point = memchr(out->data + start, '.', out->size - start);
    size_t missing =
        fraction_digits(field) - (point ? (size_t)(out->data + out->size - point) - 1 : 0);
    if (!point) rap_buffer_put_u8(out, '.');
    memset(rap_buffer_extend(out, missing), '0', missing);
    if (has_zone) rap_buffer_put_u8(out, 'Z');
}

/* Whether `text` is a date, or a timestamp with a fraction, and has every digit in its place. */
static bool is_regular(rap_bytes text) {
    static const char shape[] = "0000-00-00T00:00:00.000000000";
    size_t size = text.size - (text.size > SECONDS_LENGTH && text.data[text.size - 1] == 'Z');
    if (size != DATE_LENGTH && (size <= SECONDS_LENGTH + 1 || size >= sizeof shape)) return false;
    for (size_t i = 0; i < size; i++)
        if (shape[i] == '0' ? !g_ascii_isdigit(text.data[i]) : text.data[i] != (uint8_t)shape[i])
            return false;
    return true;
}

bool rap_sql_is_timestamp(const rap_field *field, rap_bytes text) {
    return text.size == SECONDS_LENGTH + 1 + fraction_digits(field) + field->is_utc &&
           (text.data[text.size - 1] == 'Z') == field->is_utc && is_regular(text);
}

static rap_status parse(const rap_field *type, rap_bytes text, rap_value *out) {
    RAP_ARENA(scratch);
    return rap_value_parse(&scratch, type, (rap_literal){text, false}, out, NULL);
}

bool rap_sql_parse_instant(rap_bytes text, rap_int128 *nanos) {
    if (text.size > LONGEST_SPELLING) return false;
    rap_value value = {.int128 = 0};
    rap_status status = parse(&instant_type, text, &value);
    *nanos = value.int128;
    rap_status_free(status);
    return !status;
}

/* Text that is no time ends the query, since any order for it would be a guess. */
static int compare_parsed(rap_sql_session *session, const rap_field *type, rap_bytes a,
                          rap_bytes b) {
    rap_value a_value, b_value;
    if (session->failure ||
        rap_sql_stop(session, rap_status_prefix(parse(type, a, &a_value), "in the SQL")) ||
        rap_sql_stop(session, rap_status_prefix(parse(type, b, &b_value), "in the SQL")))
        return 0;
    return rap_value_compare(type, a_value, b_value);
}

static bool are_spelled_alike(rap_bytes a, rap_bytes b) {
    return a.size == b.size && is_regular(a) && is_regular(b) &&
           (a.data[a.size - 1] == 'Z') == (b.data[b.size - 1] == 'Z');
}

static int compare_instants(void *session, int a_size, const void *a_data, int b_size,
                            const void *b_data) {
    rap_bytes a = rap_bytes_of(a_data, (size_t)a_size), b = rap_bytes_of(b_data, (size_t)b_size);
    if (are_spelled_alike(a, b)) return rap_bytes_compare(a, b);
    return compare_parsed(session, &instant_type, a, b);
}

static int compare_clocks(void *session, int a_size, const void *a, int b_size, const void *b) {
    return compare_parsed(session, &clock_type, rap_bytes_of(a, (size_t)a_size),
                          rap_bytes_of(b, (size_t)b_size));
}

static bool holds_a_time(const rap_field *field) {
    for (size_t i = 0; i < field->child_count; i++)
        if (holds_a_time(&field->children[i])) return true;
    return field->kind == RAP_KIND_TIMESTAMP || field->kind == RAP_KIND_DATE;
}

/* Whether a column, a nested value's JSON, date() or datetime() spells a time this way. */
static bool is_from_a_time(const rap_sql_session *session, rap_bytes text) {
    bool is_date = text.size == DATE_LENGTH && is_regular(text);
    int separator = text.size >= SECONDS_LENGTH ? text.data[DATE_LENGTH] : 0;
    if (session->makes_times && (is_date || (text.size == SECONDS_LENGTH && separator == ' ')))
        return true;
    for (size_t i = 0; i < session->schema->child_count; i++) {
        const rap_field *field = &session->schema->children[i];
        if (!session->is_used[i]) continue;
        if (field->kind == RAP_KIND_TIMESTAMP && rap_sql_is_timestamp(field, text)) return true;
        if (field->kind == RAP_KIND_DATE && is_date) return true;
        if (rap_field_is_nested(field) && (is_date || separator == 'T') && holds_a_time(field))
            return true;
    }
    return false;
}

/* A marked literal may meet plain text too, and then compares as text. */
static int compare_with_literal(void *session, int a_size, const void *a_data, int b_size,
                                const void *b_data) {
    rap_bytes a = rap_bytes_of(a_data, (size_t)a_size), b = rap_bytes_of(b_data, (size_t)b_size);
    if (are_spelled_alike(a, b)) return rap_bytes_compare(a, b);
    rap_int128 a_nanos, b_nanos;
    if ((is_from_a_time(session, a) || is_from_a_time(session, b) ||
         (a.size && strchr("+-", a.data[0])) || (b.size && strchr("+-", b.data[0]))) &&
        rap_sql_parse_instant(a, &a_nanos) && rap_sql_parse_instant(b, &b_nanos))
        return RAP_COMPARE(a_nanos, b_nanos);
    return rap_bytes_compare(a, b);
}

int rap_sql_add_collations(rap_sql_session *session) {
    return sqlite3_create_collation(session->db, RAP_SQL_INSTANT, SQLITE_UTF8, session,
                                    compare_instants) ||
           sqlite3_create_collation(session->db, RAP_SQL_CLOCK, SQLITE_UTF8, session,
                                    compare_clocks) ||
           sqlite3_create_collation(session->db, "rap_literal", SQLITE_UTF8, session,
                                    compare_with_literal);
}
