#include "lib/rows/collation.h"

#include "lib/base/vector.h"
#include "lib/rows/byte_escape.h"
#include "lib/rows/number.h"

#include <glib.h>

typedef struct {
    const uint8_t *at, *end;
} scanner;

static bool skip(scanner *self, const char *any_of) {
    if (self->at == self->end || !*self->at || !strchr(any_of, *self->at)) return false;
    self->at++;
    return true;
}

static size_t skip_digits(scanner *self) {
    const uint8_t *start = self->at;
    while (self->at < self->end && g_ascii_isdigit(*self->at)) self->at++;
    return (size_t)(self->at - start);
}

static bool read_integer(scanner *self, size_t least, size_t most, int *out) {
    const uint8_t *digit = self->at;
    size_t count = skip_digits(self);
    if (count < least || count > most) return false;
    for (*out = 0; digit < self->at; digit++) *out = *out * 10 + (*digit - '0');
    return true;
}

static int read_sign(scanner *self) {
    if (skip(self, "-")) return -1;
    skip(self, "+");
    return 1;
}

static bool read_number(scanner text, rap_spelling *out) {
    int sign = read_sign(&text), power = 0;
    const uint8_t *first = text.at;
    size_t whole = skip_digits(&text), fraction = skip(&text, ".") ? skip_digits(&text) : 0;
    const uint8_t *last = text.at;
    if (skip(&text, "eE")) {
        int power_sign = read_sign(&text);
        if (!read_integer(&text, 1, 3, &power)) return false;
        power *= power_sign;
    }
    if (!(whole + fraction) || text.at != text.end) return false;
    int64_t exponent = (int64_t)whole + power;
    for (; first < last && (*first == '0' || *first == '.'); first++) exponent -= *first == '0';
    while (first < last && (last[-1] == '0' || last[-1] == '.')) last--;
    *out = (rap_spelling){.class = RAP_SPELLS_NUMBER};
    if (first < last)
        *out = (rap_spelling){RAP_SPELLS_NUMBER, sign, rap_bytes_of(first, (size_t)(last - first)),
                              .exponent = exponent};
    return true;
}

static const rap_field instant_type = {
    .kind = RAP_KIND_TIMESTAMP, .bits = 128, .unit = RAP_UNIT_NANOS};

static rap_int128 nanos_of_day(int64_t days) {
    return (rap_int128)days * RAP_SECONDS_PER_DAY * rap_unit_per_second(RAP_UNIT_NANOS);
}

static bool read_timestamp(rap_bytes text, rap_spelling *out) {
    RAP_ARENA(arena);
    rap_value value = {0};
    rap_status status =
        rap_value_parse(&arena, &instant_type, (rap_literal){text, false}, &value, NULL);
    bool is_valid = !status;
    rap_status_free(status);
    *out = (rap_spelling){RAP_SPELLS_DATE, .nanos = value.int128};
    return is_valid;
}

static bool read_date(scanner text, rap_spelling *out) {
    const rap_bytes whole = rap_bytes_of(text.at, (size_t)(text.end - text.at));
    int year, month, day;
    if (!read_integer(&text, 4, 4, &year) || !skip(&text, "-/.") ||
        !read_integer(&text, 1, 2, &month) || !skip(&text, "-/.") ||
        !read_integer(&text, 1, 2, &day) || month < 1 || month > 12)
        return false;
    if (text.at != text.end)
        return memchr(whole.data, ':', whole.size) && read_timestamp(whole, out);
    int64_t days = rap_date_to_days((rap_date){year, month, day});
    *out = (rap_spelling){RAP_SPELLS_DATE, .nanos = nanos_of_day(days)};
    return rap_date_of_days(days).day == day;
}

static bool read_period(scanner text, rap_spelling *out) {
    int year, number;
    if (!read_integer(&text, 4, 4, &year) || year < 1900 || year >= 2200) return false;
    skip(&text, "-/_");
    skip(&text, "WwMm");
    bool is_unpadded = text.end - text.at == 1;
    if (!read_integer(&text, 1, 2, &number) || number > 53 || text.at != text.end) return false;
    *out = (rap_spelling){RAP_SPELLS_PERIOD, .period = year * 100 + number, is_unpadded};
    return true;
}

rap_spelling rap_spelling_read(rap_bytes text) {
    rap_spelling spelling;
    if (text.size) {
        scanner start = {text.data, text.data + text.size};
        if (read_number(start, &spelling) || read_date(start, &spelling) ||
            read_period(start, &spelling))
            return spelling;
    }
    return (rap_spelling){.class = RAP_SPELLS_WORD};
}

static int compare_magnitudes(const rap_spelling *a, const rap_spelling *b) {
    if (a->exponent != b->exponent) return RAP_COMPARE(a->exponent, b->exponent);
    size_t i = 0, j = 0;
    for (; i < a->digits.size && j < b->digits.size; i++, j++) {
        i += a->digits.data[i] == '.';
        j += b->digits.data[j] == '.';
        if (a->digits.data[i] != b->digits.data[j])
            return RAP_COMPARE(a->digits.data[i], b->digits.data[j]);
    }
    return (i < a->digits.size) - (j < b->digits.size);
}

int rap_spelling_compare(rap_bytes a, rap_bytes b) {
    if (rap_bytes_equal(a, b)) return 0;
    rap_spelling left = rap_spelling_read(a), right = rap_spelling_read(b);
    if (left.class != right.class) return RAP_COMPARE(left.class, right.class);
    if (left.class == RAP_SPELLS_WORD) return rap_bytes_compare(a, b);
    if (left.class == RAP_SPELLS_DATE) return RAP_COMPARE(left.nanos, right.nanos);
    if (left.class == RAP_SPELLS_PERIOD) return RAP_COMPARE(left.period, right.period);
    if (left.sign != right.sign) return RAP_COMPARE(left.sign, right.sign);
    return left.sign * compare_magnitudes(&left, &right);
}

int rap_spelling_compare_exactly(rap_bytes a, rap_bytes b) {
    int order = rap_spelling_compare(a, b);
    return order ? order : rap_bytes_compare(a, b);
}

static int compare_values(const void *a, const void *b) {
    return rap_spelling_compare_exactly(*(const rap_bytes *)a, *(const rap_bytes *)b);
}

/* Writers give an exponent a sign or a point before it, so 1e5 is more likely hexadecimal. */
static bool looks_hexadecimal(rap_bytes number) {
    bool has_letter = false;
    for (size_t i = 0; i < number.size; i++) {
        if (!g_ascii_isalnum(number.data[i])) return false;
        has_letter |= g_ascii_isalpha(number.data[i]);
    }
    return has_letter;
}

static int32_t fraction_digits(const rap_spelling *number) {
    enum { SECOND_DIGITS = 9 };
    if (number->class == RAP_SPELLS_DATE)
        return number->nanos % nanos_of_day(1) ? SECOND_DIGITS : 0;
    if (!number->sign) return 0;
    size_t count = number->digits.size - !!memchr(number->digits.data, '.', number->digits.size);
    return (int32_t)RAP_MIN(RAP_MAX((int64_t)count - number->exponent, 0), RAP_DECIMAL_MAX_DIGITS);
}

void rap_collation_choose(rap_bytes *values, size_t count, rap_field *field) {
    rap_sort(values, count, sizeof *values, compare_values);
    size_t counts[RAP_SPELLS_WORD + 1] = {0};
    bool has_twins = false, bytes_misorder = false, has_unpadded = false, has_codes = false;
    int32_t scale = 0;
    const rap_bytes *before = NULL;
    for (const rap_bytes *value = values; value < values + count; value++) {
        rap_spelling spelling = rap_spelling_read(*value);
        if (spelling.class == RAP_SPELLS_NUMBER && looks_hexadecimal(*value))
            spelling = (rap_spelling){.class = RAP_SPELLS_WORD};
        has_codes |=
            spelling.class == RAP_SPELLS_WORD && value->size && g_ascii_isdigit(value->data[0]);
        if (spelling.class == RAP_SPELLS_WORD) continue;
        if (counts[spelling.class]++ && before) {
            has_twins |= rap_spelling_compare(*before, *value) == 0;
            bytes_misorder |= rap_bytes_compare(*before, *value) > 0;
        }
        has_unpadded |= spelling.is_unpadded;
        scale = RAP_MAX(scale, fraction_digits(&spelling));
        before = value;
    }
    /* Beside 1000-1, 2000-9 is a code and not a month. */
    if (has_codes && !counts[RAP_SPELLS_NUMBER] && !counts[RAP_SPELLS_DATE])
        has_twins = bytes_misorder = has_unpadded = false;
    bool is_plain = count && !has_twins;
    field->collation = is_plain && counts[RAP_SPELLS_NUMBER] == count ? RAP_COLLATION_NUMBERS
                       : is_plain && counts[RAP_SPELLS_DATE] == count ? RAP_COLLATION_DATES
                       : bytes_misorder                               ? RAP_COLLATION_MIXED_WIDTHS
                       : counts[RAP_SPELLS_NUMBER] || has_twins || has_unpadded
                           ? RAP_COLLATION_MIXED
                           : RAP_COLLATION_BYTES;
    field->scale = rap_collation_is_by_value(field->collation) ? scale : 0;
}

static rap_status with_type_hint(rap_status status, const rap_field *field) {
    return rap_status_with_hint(
        status,
        "say what they are with `rap index --partition-type '%s=TYPE'`, where TYPE is text, int64, "
        "date or another, and leave out any stray folder with --exclude",
        field->name);
}

rap_status rap_collation_fail_mixed(const rap_field *field) {
    return with_type_hint(
        rap_fail(RAP_INVALID_ARGUMENT,
                 "the folders of `%s` mix numbers or dates with words, spell "
                 "one of them in two ways, or have unpadded months, so they have no sure order",
                 field->name),
        field);
}

/* Also reads 20250601, and a year or a month where its first day is all that it can mean. */
static bool parse_date(rap_arena *arena, bool has_times, rap_bytes literal, rap_literal_use use,
                       rap_value *out, int *excess) {
    const rap_field type = has_times ? instant_type : (rap_field){.kind = RAP_KIND_DATE};
    const char *text = rap_arena_text(arena, literal);
    if (strlen(text) != literal.size) return false;
    size_t digits = strspn(text, G_CSET_DIGITS);
    if (digits == 8 && !text[8])
        text = rap_arena_format(arena, "%.4s-%.2s-%.2s", text, text + 4, text + 6);
    else if (use == RAP_LITERAL_START && digits == 4 && literal.size < strlen("2025-6-1"))
        text = rap_arena_format(arena, text[4] ? "%s-01" : "%s-01-01", text);
    rap_value value;
    rap_status status = rap_value_parse(arena, &type, rap_literal_of_text(text), &value, excess);
    rap_status_free(status);
    if (status) return false;
    rap_int128 per_day = has_times ? nanos_of_day(1) : 1, ticks = rap_value_integer(&type, value);
    rap_int128 least = per_day * rap_date_to_days((rap_date){0, 1, 1});
    rap_int128 most = per_day * rap_date_to_days((rap_date){10000, 1, 1}) - 1;
    if (ticks < least || ticks > most) *excess = ticks < least ? -1 : 1;
    RAP_BUFFER(spelled);
    rap_value_format(&spelled, &type,
                     rap_value_of_integer(&type, RAP_MIN(RAP_MAX(ticks, least), most)));
    out->bytes = rap_arena_copy(arena, rap_buffer_bytes(&spelled));
    return true;
}

rap_status rap_collation_parse(rap_arena *arena, const rap_field *field, rap_literal literal,
                               rap_literal_use use, rap_value *out, int *excess) {
    if (field->kind == RAP_KIND_TEXT && !literal.is_binary)
        literal.bytes = rap_byte_escape_decode(arena, literal.bytes);
    RAP_TRY(rap_value_parse(arena, field, literal, out, excess));
    if (field->collation == RAP_COLLATION_BYTES) return RAP_OK;
    bool are_dates = field->collation == RAP_COLLATION_DATES;
    if (are_dates && parse_date(arena, field->scale > 0, literal.bytes, use, out, excess))
        return RAP_OK;
    rap_spelling_class class = rap_spelling_read(literal.bytes).class;
    /* A date among numbers is surely meant for one such as 20250601, so it must not just miss. */
    if (use == RAP_LITERAL_MATCH &&
        (field->collation != RAP_COLLATION_NUMBERS || class != RAP_SPELLS_DATE))
        return RAP_OK;
    if (!rap_collation_is_by_value(field->collation)) {
        bool is_unsure = class == RAP_SPELLS_NUMBER ? !looks_hexadecimal(literal.bytes)
                                                    : class != RAP_SPELLS_WORD;
        return is_unsure ? rap_collation_fail_mixed(field) : RAP_OK;
    }
    if (!are_dates && class == RAP_SPELLS_NUMBER) return RAP_OK;
    return with_type_hint(rap_fail(RAP_INVALID_ARGUMENT,
                                   "the folders of `%s` are all %s, and `%.*s` is not one",
                                   field->name, are_dates ? "dates, such as 2025-06-01" : "numbers",
                                   RAP_BYTES_ARGS(literal.bytes)),
                          field);
}
