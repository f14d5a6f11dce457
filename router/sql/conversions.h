/* The collations and functions that give SQLite's text the types that it lacks. The type check
 * writes them into a query. */
#pragma once

#include "lib/rows/value.h"

/* Under each collation all spellings of a value are equal, and text that spells none comes last. */
#define RAP_SQL_BY_INSTANT "rap_instant"
#define RAP_SQL_BY_CLOCK "rap_clock"
#define RAP_SQL_BY_NUMBER "rap_number"
#define RAP_SQL_BY_SPELLING "rap_spelling" /* But here 06 comes before 6. */

/* Each function ends the query if its argument spells no such value. */
#define RAP_SQL_TO_NUMBER "rap_to_number"
#define RAP_SQL_TO_INSTANT "rap_to_instant"
#define RAP_SQL_TO_CLOCK "rap_to_clock"
#define RAP_SQL_TO_UUID "rap_to_uuid"

/* These give it back as it is. */
#define RAP_SQL_TRY_NUMBER "rap_try_number"
#define RAP_SQL_TRY_INSTANT "rap_try_instant"

/* Those of decimals.c, for exact decimals. The first goes before sum, total and avg. */
#define RAP_SQL_DECIMAL_PREFIX "decimal_"
#define RAP_SQL_DECIMAL_ADD "decimal_add"
#define RAP_SQL_DECIMAL_MULTIPLY "decimal_multiply"
#define RAP_SQL_DECIMAL_REMAINDER "decimal_remainder"

/* The types that hold every date or timestamp, and every time of day. */
extern const rap_field rap_sql_instant_type, rap_sql_clock_type;

/* Reads a date or timestamp in any spelling. */
bool rap_sql_parse_instant(rap_bytes text, rap_int128 *nanos);
