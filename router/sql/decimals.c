/* SQLite holds a decimal as the nearest double, and its arithmetic would add up the errors. These
 * take each double for the decimal that it stands for, and round only their result. Where digits
 * run out, they go on in floating point. */
#include "router/sql/conversions.h"
#include "router/sql/session.h"

#include <math.h>

/* 10^22 is the last power of ten that a double holds. */
enum { MAX_SCALE = 22 };

/* digits / 10^scale */
typedef struct {
    rap_int128 digits;
    int scale;
} decimal;

static bool read_decimal(sqlite3_value *value, decimal *out) {
    *out = (decimal){sqlite3_value_int64(value), 0};
    if (sqlite3_value_type(value) == SQLITE_INTEGER) return true;
    double real = sqlite3_value_double(value);
    double power = 1;
    for (; out->scale <= MAX_SCALE; out->scale++) {
        double digits = rint(real * power);
        if (!(fabs(digits) < 1e15)) return false;
        out->digits = (int64_t)digits;
        if (digits / power == real) return true;
        power *= 10;
    }
    return false;
}

static double nearest_double(decimal number) {
    for (; number.scale && number.digits % 10 == 0; number.scale--) number.digits /= 10;
    double power = 1;
    for (int i = 0; i < number.scale; i++) power *= 10;
    return (double)number.digits / power;
}

static bool rescale(decimal *number, int scale) {
    for (; number->scale < scale; number->scale++)
        if (__builtin_mul_overflow(number->digits, 10, &number->digits)) return false;
    return true;
}

/* Both leave `*result` as it was if they fail. */
static bool add(decimal *result, decimal other) {
    decimal sum = *result;
    if (!rescale(&sum, other.scale) || !rescale(&other, sum.scale) ||
        __builtin_add_overflow(sum.digits, other.digits, &sum.digits))
        return false;
    *result = sum;
    return true;
}

static bool multiply(decimal *result, decimal other) {
    other.scale += result->scale;
    if (other.scale > MAX_SCALE ||
        __builtin_mul_overflow(result->digits, other.digits, &other.digits))
        return false;
    *result = other;
    return true;
}

/* Starts as zeros. */
typedef struct {
    decimal exact;
    double rest; /* What `exact` could not take. */
    int64_t count;
    bool has_reals;
} tally;

static void tally_value(tally *self, sqlite3_value *value, int sign) {
    decimal number;
    bool is_short = read_decimal(value, &number);
    number.digits *= sign;
    if (!is_short || !add(&self->exact, number)) self->rest += sign * sqlite3_value_double(value);
    self->count += sign;
    self->has_reals |= sqlite3_value_type(value) != SQLITE_INTEGER;
}

/* As in SQLite, only integers give an integer. */
static void give(sqlite3_context *call, bool has_reals, decimal exact, double real) {
    if (has_reals || exact.digits != (int64_t)exact.digits)
        sqlite3_result_double(call, real);
    else
        sqlite3_result_int64(call, (int64_t)exact.digits);
}

static double total_of(const tally *self) {
    return nearest_double(self->exact) + self->rest;
}

/* ---- Operators ---- */

static void add_all(sqlite3_context *call, int count, sqlite3_value **values) {
    tally sum = {0};
    for (int i = 0; i < count; i++) {
        if (sqlite3_value_type(values[i]) == SQLITE_NULL) return;
        tally_value(&sum, values[i], 1);
    }
    give(call, sum.has_reals, sum.exact, total_of(&sum));
}

static void multiply_all(sqlite3_context *call, int count, sqlite3_value **values) {
    decimal exact = {1, 0}, number;
    double rest = 1;
    bool has_reals = false;
    for (int i = 0; i < count; i++) {
        if (sqlite3_value_type(values[i]) == SQLITE_NULL) return;
        bool is_exact = read_decimal(values[i], &number) && multiply(&exact, number);
        if (!is_exact) rest *= sqlite3_value_double(values[i]);
        has_reals |= !is_exact || sqlite3_value_type(values[i]) != SQLITE_INTEGER;
    }
    give(call, has_reals, exact, nearest_double(exact) * rest);
}

/* Null if the divisor is 0, as in SQLite. */
static void take_remainder(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    double divisor = sqlite3_value_double(values[1]);
    if (sqlite3_value_type(values[0]) == SQLITE_NULL || divisor == 0) return;
    decimal a, b;
    bool is_exact = read_decimal(values[0], &a) && read_decimal(values[1], &b) &&
                    rescale(&a, b.scale) && rescale(&b, a.scale);
    sqlite3_result_double(call, is_exact ? nearest_double((decimal){a.digits % b.digits, a.scale})
                                         : fmod(sqlite3_value_double(values[0]), divisor));
}

/* ---- Aggregates ---- */

/* SQLite's memory is not aligned for a tally. With no values, no rounding error is left over. */
static tally tally_of(sqlite3_context *call) {
    const void *stored = sqlite3_aggregate_context(call, 0);
    tally sum = {0};
    if (stored) memcpy(&sum, stored, sizeof sum);
    return sum.count ? sum : (tally){0};
}

static void step_by(sqlite3_context *call, sqlite3_value *value, int sign) {
    if (sqlite3_value_type(value) == SQLITE_NULL) return;
    void *stored = sqlite3_aggregate_context(call, sizeof(tally));
    if (!stored) {
        sqlite3_result_error_nomem(call);
        return;
    }
    tally sum = tally_of(call);
    tally_value(&sum, value, sign);
    memcpy(stored, &sum, sizeof sum);
}

static void enter(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    step_by(call, *values, 1);
}

static void leave(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    step_by(call, *values, -1);
}

static void give_sum(sqlite3_context *call) {
    tally sum = tally_of(call);
    if (sum.count) give(call, sum.has_reals, sum.exact, total_of(&sum));
}

static void give_total(sqlite3_context *call) {
    tally sum = tally_of(call);
    sqlite3_result_double(call, total_of(&sum));
}

static void give_average(sqlite3_context *call) {
    tally sum = tally_of(call);
    if (sum.count) sqlite3_result_double(call, total_of(&sum) / (double)sum.count);
}

int rap_sql_add_decimals(rap_sql_session *session) {
    static const struct {
        const char *name;
        void (*give)(sqlite3_context *);
    } aggregates[] = {{RAP_SQL_DECIMAL_PREFIX "sum", give_sum},
                      {RAP_SQL_DECIMAL_PREFIX "total", give_total},
                      {RAP_SQL_DECIMAL_PREFIX "avg", give_average}};
    static const struct {
        const char *name;
        int count;
        void (*call)(sqlite3_context *, int, sqlite3_value **);
    } operators[] = {{RAP_SQL_DECIMAL_ADD, -1, add_all},
                     {RAP_SQL_DECIMAL_MULTIPLY, -1, multiply_all},
                     {RAP_SQL_DECIMAL_REMAINDER, 2, take_remainder}};
    const int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC;
    sqlite3 *db = session->db;
    int code = SQLITE_OK;
    for (size_t i = 0; i < RAP_COUNT(operators) && code == SQLITE_OK; i++)
        code = sqlite3_create_function(db, operators[i].name, operators[i].count, flags, NULL,
                                       operators[i].call, NULL, NULL);
    for (size_t i = 0; i < RAP_COUNT(aggregates) && code == SQLITE_OK; i++)
        code = sqlite3_create_window_function(db, aggregates[i].name, 1, flags, NULL, enter,
                                              aggregates[i].give, aggregates[i].give, leave, NULL);
    return code;
}
