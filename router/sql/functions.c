/* SQLite's own forms of these functions take time in the product of their arguments' lengths, and
 * cannot be interrupted: one call on long values would outlast the time limit by hours. Its lower
 * and upper know only ASCII. */
#include "router/sql/session.h"

#include <glib.h>

enum { LONG_TEXT = 1024 };

static bool any_is_null(int count, sqlite3_value **values) {
    for (int i = 0; i < count; i++)
        if (sqlite3_value_type(values[i]) == SQLITE_NULL) return true;
    return false;
}

static rap_bytes text_of(sqlite3_value *value) {
    const uint8_t *text = sqlite3_value_text(value);
    return text ? rap_bytes_of(text, (size_t)sqlite3_value_bytes(value)) : rap_bytes_of("", 0);
}

static bool starts_character(uint8_t byte) {
    return (byte & 0xc0) != 0x80;
}

/* Whether work on `text` may start. The clock is read only for long ones. */
static bool may_work(sqlite3_context *call, rap_bytes text) {
    if (text.size < LONG_TEXT || !rap_sql_should_stop(sqlite3_user_data(call))) return true;
    sqlite3_result_error_code(call, SQLITE_INTERRUPT);
    return false;
}

static void instr(sqlite3_context *call, int count, sqlite3_value **values) {
    if (any_is_null(count, values)) return;
    bool are_blobs = sqlite3_value_type(values[0]) == SQLITE_BLOB &&
                     sqlite3_value_type(values[1]) == SQLITE_BLOB;
    rap_bytes text = text_of(values[0]), part = text_of(values[1]);
    if (!may_work(call, text)) return;
    const uint8_t *found = memmem(text.data, text.size, part.data, part.size);
    int position = found != NULL;
    for (const uint8_t *at = text.data; found && at < found; at++)
        position += are_blobs || starts_character(*at);
    sqlite3_result_int(call, position);
}

static void replace(sqlite3_context *call, int count, sqlite3_value **values) {
    if (any_is_null(count, values)) return;
    rap_bytes rest = text_of(values[0]), old = text_of(values[1]), new = text_of(values[2]);
    if (!may_work(call, rest)) return;
    RAP_BUFFER(result);
    for (const uint8_t *found; old.size && result.size <= RAP_SQL_MAX_VALUE_BYTES &&
                               (found = memmem(rest.data, rest.size, old.data, old.size));) {
        size_t before = (size_t)(found - rest.data);
        rap_buffer_put(&result, rest.data, before);
        rap_buffer_put_bytes(&result, new);
        rest = rap_bytes_of(found + old.size, rest.size - before - old.size);
    }
    rap_buffer_put_bytes(&result, rest);
    sqlite3_result_text(call, rap_buffer_text(&result), (int)result.size, SQLITE_TRANSIENT);
}

static bool is_short(sqlite3_context *call, rap_bytes pattern) {
    if (pattern.size <= RAP_SQL_MAX_PATTERN_BYTES) return true;
    sqlite3_result_error(call,
                         "a pattern has over " G_STRINGIFY(RAP_SQL_MAX_PATTERN_BYTES) " bytes", -1);
    return false;
}

static void trim_ends(sqlite3_context *call, sqlite3_value **values, bool left, bool right) {
    if (any_is_null(2, values)) return;
    rap_bytes text = text_of(values[0]), set = text_of(values[1]);
    if (!is_short(call, set) || !may_work(call, text)) return;
    const uint8_t *start = text.data, *end = start + text.size;
    while (left && start < end) {
        const uint8_t *next = start + 1;
        while (next < end && !starts_character(*next)) next++;
        if (!memmem(set.data, set.size, start, (size_t)(next - start))) break;
        start = next;
    }
    while (right && start < end) {
        const uint8_t *last = end - 1;
        while (last > start && !starts_character(*last)) last--;
        if (!memmem(set.data, set.size, last, (size_t)(end - last))) break;
        end = last;
    }
    sqlite3_result_text(call, (const char *)start, (int)(end - start), SQLITE_TRANSIENT);
}

static void trim(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    trim_ends(call, values, true, true);
}

static void trim_left(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    trim_ends(call, values, true, false);
}

static void trim_right(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    trim_ends(call, values, false, true);
}

static void like(sqlite3_context *call, int count, sqlite3_value **values) {
    if (any_is_null(count, values)) return;
    rap_bytes pattern = text_of(values[0]), text = text_of(values[1]);
    if (!is_short(call, pattern) || !may_work(call, text)) return;
    gunichar escape =
        count == 3 ? g_utf8_get_char_validated((const char *)text_of(values[2]).data, -1) : 0;
    sqlite3_result_int(
        call, sqlite3_strlike((const char *)pattern.data, (const char *)text.data, escape) == 0);
}

static void glob(sqlite3_context *call, int count, sqlite3_value **values) {
    if (any_is_null(count, values)) return;
    rap_bytes pattern = text_of(values[0]), text = text_of(values[1]);
    if (!is_short(call, pattern) || !may_work(call, text)) return;
    sqlite3_result_int(call,
                       sqlite3_strglob((const char *)pattern.data, (const char *)text.data) == 0);
}

static void change_case(sqlite3_context *call, sqlite3_value *value, gunichar (*change)(gunichar)) {
    if (any_is_null(1, &value)) return;
    rap_bytes text = text_of(value);
    if (!may_work(call, text)) return;
    RAP_BUFFER(result);
    for (const char *at = (const char *)text.data, *end = at + text.size; at < end;) {
        gunichar character = g_utf8_get_char_validated(at, end - at);
        char encoded[6];
        if (g_unichar_validate(character)) {
            rap_buffer_put(&result, encoded, (size_t)g_unichar_to_utf8(change(character), encoded));
            at = g_utf8_next_char(at);
        } else {
            rap_buffer_put_u8(&result, (uint8_t)*at++);
        }
    }
    sqlite3_result_text(call, rap_buffer_text(&result), (int)result.size, SQLITE_TRANSIENT);
}

static void lower(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    change_case(call, values[0], g_unichar_tolower);
}

static void upper(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    change_case(call, values[0], g_unichar_toupper);
}

int rap_sql_add_functions(rap_sql_session *session) {
    static const struct {
        const char *name;
        int count;
        void (*call)(sqlite3_context *, int, sqlite3_value **);
    } functions[] = {
        {"instr", 2, instr},     {"replace", 3, replace},  {"trim", 2, trim},
        {"ltrim", 2, trim_left}, {"rtrim", 2, trim_right}, {"like", 2, like},
        {"like", 3, like},       {"glob", 2, glob},        {"lower", 1, lower},
        {"upper", 1, upper},
    };
    int code = SQLITE_OK;
    for (size_t i = 0; i < RAP_COUNT(functions) && code == SQLITE_OK; i++)
        code = sqlite3_create_function(session->db, functions[i].name, functions[i].count,
                                       SQLITE_UTF8 | SQLITE_DETERMINISTIC, session,
                                       functions[i].call, NULL, NULL);
    return code;
}
