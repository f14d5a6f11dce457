/* The order of text that spells numbers or dates, as the values of `name=value` folders do. Such a
 * column stays text wherever it is stored or printed. Only its `collation` says how it compares. */
#pragma once

#include "lib/rows/value.h"

/* What a text spells. Sorting puts the classes in this order. A period is a year's month or week,
 * such as 2024-9 or 2024-W09. */
typedef enum {
    RAP_SPELLS_NUMBER,
    RAP_SPELLS_DATE,
    RAP_SPELLS_PERIOD,
    RAP_SPELLS_WORD
} rap_spelling_class;

typedef struct {
    rap_spelling_class class;
    int sign; /* Of a number: -1, 0 or 1. */
    /* A number is 0.digits * 10^exponent. The digits start and end with one that is not 0, and may
     * have the point among them. */
    rap_bytes digits;
    int64_t exponent;
    rap_int128 nanos; /* Of a date, which may have a time of day: since 1970. */
    int period;       /* Of a period: 202409. */
    bool is_unpadded;
} rap_spelling;

/* The result points into `text`. */
rap_spelling rap_spelling_read(rap_bytes text);

/* Orders numbers by value, then dates and then periods by time, then words by their bytes. So 06
 * equals 6. */
int rap_spelling_compare(rap_bytes a, rap_bytes b);

/* The same, but texts that tie go by their bytes. */
int rap_spelling_compare_exactly(rap_bytes a, rap_bytes b);

/* Whether equal values of the field may be spelled differently: see rap_value_compare. */
static inline bool rap_collation_is_by_value(rap_collation collation) {
    return collation == RAP_COLLATION_NUMBERS || collation == RAP_COLLATION_DATES;
}

/* Whether --order-by sorts the field by rap_spelling_compare_exactly, rather than by bytes. */
static inline bool rap_collation_sorts_by_value(rap_collation collation) {
    return rap_collation_is_by_value(collation) || collation == RAP_COLLATION_MIXED_WIDTHS;
}

/* Sets the `collation` and `scale` of a text field from all its distinct values, and sorts those
 * by rap_spelling_compare_exactly. Dates have a `scale` only if one of them has a time of day. */
void rap_collation_choose(rap_bytes *values, size_t count, rap_field *field);

/* What a literal is for. A start is that of `>=` or `<`, or either end of a range. */
typedef enum { RAP_LITERAL_MATCH, RAP_LITERAL_START, RAP_LITERAL_END } rap_literal_use;

/* Reads a literal as rap_value_parse does, for a field of any type and collation. Fails if the
 * column's values cannot be ordered against it. */
RAP_MUST_USE rap_status rap_collation_parse(rap_arena *arena, const rap_field *field,
                                            rap_literal literal, rap_literal_use use,
                                            rap_value *out, int *excess);

/* The error for what would put a mixed column in order. */
RAP_MUST_USE rap_status rap_collation_fail_mixed(const rap_field *field);
