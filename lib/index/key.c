/* The encodings, each big-endian and with a known end:
 *
 *     integer, boolean, date   0x80 + n, then the n bytes of the value; if it is negative,
 *                              0x7f - n, then the last n bytes of its two's complement
 *     time, timestamp          integer(seconds), then up to three u16 of milli-, micro- and
 *                              nanoseconds, each doubled, plus 1 if another follows
 *     float                    the 8 bytes of a double, with the sign bit set or all bits inverted
 *     decimal                  2 for zero; else 3, integer(exponent), 1 + each pair of significant
 *                              digits, 0; or for a negative one 1, then the same inverted
 *     text, binary             the bytes with 00 as 01 01 and 01 as 01 02, then 00
 *     text under lower()       the same, after Unicode's full case folding
 *     UUID                     its 16 bytes
 */
#include "lib/index/key.h"

#include "lib/rows/collation.h"

#include "lib/rows/value.h"

#include <math.h>
#include <openssl/bn.h>
#include <xxhash.h>

enum { UUID_SIZE = 16, SHORT_DECIMAL_DIGITS = 38 };
enum { DECIMAL_NEGATIVE = 1, DECIMAL_ZERO, DECIMAL_POSITIVE };

static const uint64_t SIGN_BIT = (uint64_t)1 << 63;
static const uint64_t CANONICAL_NAN = 0x7ff8000000000000;

static void put_integer(rap_buffer *out, rap_int128 value) {
    unsigned size = 0;
    for (rap_uint128 rest = value < 0 ? ~value : value; rest; rest >>= 8) size++;
    uint8_t *at = rap_buffer_extend(out, 1 + size);
    *at++ = value < 0 ? 0x7f - size : 0x80 + size;
    while (size--) *at++ = (uint8_t)((rap_uint128)value >> (8 * size));
}

/* `mask` is 0xff for bytes that were inverted. */
static rap_int128 read_integer(rap_reader *reader, uint8_t mask) {
    uint8_t head = rap_reader_u8(reader) ^ mask;
    unsigned size = head < 0x80 ? 0x7f - head : head - 0x80;
    if (size > sizeof(rap_int128)) rap_reader_fail(reader);
    rap_uint128 value = head < 0x80 ? ~(rap_uint128)0 : 0;
    rap_bytes bytes = rap_reader_take(reader, size);
    for (size_t i = 0; i < bytes.size; i++) value = value << 8 | (uint8_t)(bytes.data[i] ^ mask);
    return (rap_int128)value;
}

static void put_instant(rap_buffer *out, rap_int128 ticks, rap_time_unit unit) {
    int64_t per_second = rap_unit_per_second(unit);
    rap_int128 seconds = ticks == (int64_t)ticks ? (int64_t)ticks / per_second : ticks / per_second;
    int64_t fraction = (int64_t)(ticks - seconds * per_second);
    if (fraction < 0) {
        fraction += per_second;
        seconds--;
    }
    put_integer(out, seconds);
    int64_t step = per_second;
    do {
        step /= 1000;
        unsigned group = (unsigned)(fraction / step) * 2 + (fraction % step != 0);
        rap_buffer_put_u8(out, group >> 8);
        rap_buffer_put_u8(out, group & 0xff);
        fraction %= step;
    } while (fraction);
}

static rap_int128 read_instant(rap_reader *reader, rap_time_unit unit) {
    int64_t step = rap_unit_per_second(unit);
    rap_uint128 ticks = (rap_uint128)read_integer(reader, 0) * (rap_uint128)step;
    for (bool more = true; more && !reader->failed;) {
        unsigned group = rap_reader_u8(reader) << 8;
        group |= rap_reader_u8(reader);
        step /= 1000;
        if (step == 0 || group / 2 >= 1000) rap_reader_fail(reader);
        ticks += (rap_uint128)(step * (group / 2));
        more = group & 1;
    }
    return (rap_int128)ticks;
}

static void put_real(rap_buffer *out, double real) {
    uint64_t bits = 0;
    if (real != 0) memcpy(&bits, &real, sizeof bits);
    if (isnan(real)) bits = CANONICAL_NAN;
    rap_buffer_put_u64(out, __builtin_bswap64(bits & SIGN_BIT ? ~bits : bits | SIGN_BIT));
}

static double read_real(rap_reader *reader) {
    uint64_t bits = __builtin_bswap64(rap_reader_u64(reader));
    bits = bits & SIGN_BIT ? bits ^ SIGN_BIT : ~bits;
    double real;
    memcpy(&real, &bits, sizeof real);
    return real;
}

/* `digits` has no leading zero, and is empty for zero. */
static void put_digits(rap_buffer *out, bool negative, const char *digits, int32_t scale) {
    size_t count = strlen(digits);
    rap_buffer_put_u8(out, !count ? DECIMAL_ZERO : negative ? DECIMAL_NEGATIVE : DECIMAL_POSITIVE);
    if (!count) return;
    size_t start = out->size;
    put_integer(out, (int64_t)count - scale);
    while (digits[count - 1] == '0') count--;
    for (size_t i = 0; i < count; i += 2)
        rap_buffer_put_u8(out,
                          1 + (digits[i] - '0') * 10 + (i + 1 < count ? digits[i + 1] - '0' : 0));
    rap_buffer_put_u8(out, 0);
    for (size_t i = start; negative && i < out->size; i++) out->data[i] ^= 0xff;
}

static void put_short_decimal(rap_buffer *out, rap_int128 unscaled, int32_t scale) {
    char digits[SHORT_DECIMAL_DIGITS + 2] = {0};
    char *first = digits + sizeof digits - 1;
    rap_uint128 rest = unscaled < 0 ? -(rap_uint128)unscaled : (rap_uint128)unscaled;
    for (; rest; rest /= 10) *--first = (char)('0' + rest % 10);
    put_digits(out, unscaled < 0, first, scale);
}

/* OpenSSL's numbers fail only when memory runs out. */
static void must_compute(bool done) {
    if (!done) abort();
}

static void negate(uint8_t *bytes, size_t size) {
    bool carry = true;
    while (size--) {
        bytes[size] = (uint8_t)(~bytes[size] + carry);
        carry = carry && bytes[size] == 0;
    }
}

static void put_long_decimal(rap_buffer *out, rap_bytes unscaled, int32_t scale) {
    bool negative = unscaled.size && unscaled.data[0] >= 0x80;
    RAP_BUFFER(magnitude);
    rap_buffer_put_bytes(&magnitude, unscaled);
    if (negative) negate(magnitude.data, magnitude.size);
    BIGNUM *number = BN_bin2bn(magnitude.data, (int)magnitude.size, NULL);
    char *digits = number ? BN_bn2dec(number) : NULL;
    must_compute(digits);
    put_digits(out, negative, BN_is_zero(number) ? "" : digits, scale);
    OPENSSL_free(digits);
    BN_free(number);
}

/* Appends the digits of the value at the field's scale, and returns whether it is negative. */
static bool read_digits(rap_reader *reader, const rap_field *field, rap_buffer *digits) {
    uint8_t sign = rap_reader_u8(reader);
    rap_buffer_put_u8(digits, '0');
    if (sign == DECIMAL_ZERO) return false;
    if (sign != DECIMAL_NEGATIVE && sign != DECIMAL_POSITIVE) rap_reader_fail(reader);
    uint8_t mask = sign == DECIMAL_NEGATIVE ? 0xff : 0;
    rap_int128 exponent = read_integer(reader, mask);
    for (unsigned pair; (pair = rap_reader_u8(reader) ^ mask) != 0 && !reader->failed;) {
        if (pair > 100) rap_reader_fail(reader);
        rap_buffer_put_u8(digits, '0' + (pair - 1) / 10);
        rap_buffer_put_u8(digits, '0' + (pair - 1) % 10);
    }
    if (digits->size > 1 && digits->data[digits->size - 1] == '0') digits->size--;

    /* Writers do not always keep to the precision that they declare, so the slot is the limit. */
    int64_t most = RAP_MAX((int64_t)field->precision, SHORT_DECIMAL_DIGITS) + 3;
    if (exponent != (int32_t)exponent) rap_reader_fail(reader);
    int64_t count = (int32_t)exponent + (int64_t)field->scale;
    if (count < (int64_t)digits->size - 1 || count > most) rap_reader_fail(reader);
    while (!reader->failed && (int64_t)digits->size - 1 < count) rap_buffer_put_u8(digits, '0');
    return sign == DECIMAL_NEGATIVE;
}

static rap_value read_decimal(rap_reader *reader, const rap_field *field, rap_arena *arena) {
    RAP_BUFFER(digits);
    bool negative = read_digits(reader, field, &digits);
    rap_value value = {.int128 = 0};
    if (reader->failed) return value;
    if (rap_field_slot(field) == RAP_SLOT_INT128) {
        for (size_t i = 0; i < digits.size; i++) {
            int digit = digits.data[i] - '0';
            if (__builtin_mul_overflow(value.int128, 10, &value.int128) ||
                __builtin_add_overflow(value.int128, negative ? -digit : digit, &value.int128))
                rap_reader_fail(reader);
        }
        return value;
    }
    BIGNUM *number = NULL;
    must_compute(BN_dec2bn(&number, rap_buffer_text(&digits)));
    int size = BN_num_bits(number) / 8 + 1;
    uint8_t *bytes = rap_arena_allocate(arena, size);
    must_compute(BN_bn2binpad(number, bytes, size) == size);
    BN_free(number);
    if (negative) negate(bytes, size);
    value.bytes = rap_bytes_of(bytes, size);
    return value;
}

static void put_escaped(rap_buffer *out, rap_bytes bytes) {
    const uint64_t ones = UINT64_C(0x0101010101010101);
    uint8_t *at = rap_buffer_reserve(out, 2 * bytes.size + 1);
    size_t i = 0;
    /* Words with no byte below 2 are copied whole. */
    for (uint64_t word; i + sizeof word <= bytes.size; i += sizeof word, at += sizeof word) {
        word = rap_load_u64(bytes.data + i);
        if ((word - 2 * ones) & ~word & 0x80 * ones) break;
        memcpy(at, &word, sizeof word);
    }
    for (; i < bytes.size; i++) {
        uint8_t byte = bytes.data[i];
        if (byte <= 1) {
            *at++ = 1;
            byte++;
        }
        *at++ = byte;
    }
    *at++ = 0;
    out->size = (size_t)(at - out->data);
}

static rap_bytes read_escaped(rap_reader *reader, rap_arena *arena) {
    const uint8_t *end = memchr(reader->at, 0, rap_reader_left(reader));
    rap_bytes escaped = rap_reader_take(reader, end ? (size_t)(end - reader->at) : SIZE_MAX);
    rap_reader_u8(reader);
    if (!escaped.size || !memchr(escaped.data, 1, escaped.size)) return escaped;

    uint8_t *plain = rap_arena_allocate(arena, escaped.size);
    size_t size = 0;
    for (rap_reader rest = rap_reader_of(escaped); rap_reader_left(&rest); size++) {
        plain[size] = rap_reader_u8(&rest);
        if (plain[size] != 1) continue;
        plain[size] = rap_reader_u8(&rest) - 1;
        if (plain[size] > 1) rap_reader_fail(reader);
    }
    return rap_bytes_of(plain, size);
}

void rap_key_put(rap_buffer *out, const rap_field *field, rap_value value) {
    switch (field->kind) {
    case RAP_KIND_BOOL:
    case RAP_KIND_INT:
    case RAP_KIND_DATE: put_integer(out, rap_value_integer(field, value)); break;
    case RAP_KIND_TIME:
    case RAP_KIND_TIMESTAMP: put_instant(out, rap_value_integer(field, value), field->unit); break;
    case RAP_KIND_FLOAT: put_real(out, value.real); break;
    case RAP_KIND_DECIMAL:
        if (rap_field_slot(field) == RAP_SLOT_INT128)
            put_short_decimal(out, value.int128, field->scale);
        else
            put_long_decimal(out, value.bytes, field->scale);
        break;
    case RAP_KIND_UUID: rap_buffer_put_bytes(out, value.bytes); break;
    case RAP_KIND_TEXT:
    case RAP_KIND_BINARY: put_escaped(out, value.bytes); break;
    default: break;
    }
}

void rap_key_put_nullable(rap_buffer *out, const rap_field *field, rap_value value) {
    rap_buffer_put_u8(out, value.is_null ? 2 : 1);
    if (!value.is_null) rap_key_put(out, field, value);
}

void rap_key_put_order(rap_buffer *out, const rap_field *field, rap_value value) {
    if (rap_collation_sorts_by_value(field->collation)) {
        rap_spelling spelling = rap_spelling_read(value.bytes);
        rap_buffer_put_u8(out, (uint8_t)spelling.class);
        if (spelling.class == RAP_SPELLS_DATE) put_integer(out, spelling.nanos);
        if (spelling.class == RAP_SPELLS_PERIOD) put_integer(out, spelling.period);
        if (spelling.class == RAP_SPELLS_NUMBER) {
            RAP_BUFFER(digits);
            for (size_t i = 0; i < spelling.digits.size; i++)
                if (spelling.digits.data[i] != '.')
                    rap_buffer_put_u8(&digits, spelling.digits.data[i]);
            put_digits(out, spelling.sign < 0, rap_buffer_text(&digits),
                       (int32_t)((int64_t)digits.size - spelling.exponent));
        }
    }
    rap_key_put(out, field, value);
}

void rap_key_skip_prefix(rap_buffer *prefix) {
    size_t size = prefix->size;
    while (size && prefix->data[size - 1] == 0xff) size--;
    if (size) {
        prefix->data[size - 1]++;
        prefix->size = size;
    } else {
        memset(rap_buffer_extend(prefix, RAP_KEY_MAX_SIZE), 0xff, RAP_KEY_MAX_SIZE);
    }
}

static rap_value value_of_integer(rap_reader *reader, const rap_field *field, rap_int128 integer) {
    rap_value value = {.int128 = integer};
    if (rap_field_slot(field) == RAP_SLOT_INT128) return value;
    value.int128 = 0;
    value.int64 = (int64_t)integer;
    if (rap_value_integer(field, value) != integer) rap_reader_fail(reader);
    return value;
}

rap_status rap_key_read(rap_reader *reader, const rap_field *field, rap_arena *arena,
                        rap_value *out) {
    *out = (rap_value){.int128 = 0};
    switch (field->kind) {
    case RAP_KIND_BOOL:
    case RAP_KIND_INT:
    case RAP_KIND_DATE: *out = value_of_integer(reader, field, read_integer(reader, 0)); break;
    case RAP_KIND_TIME:
    case RAP_KIND_TIMESTAMP:
        *out = value_of_integer(reader, field, read_instant(reader, field->unit));
        break;
    case RAP_KIND_FLOAT: out->real = read_real(reader); break;
    case RAP_KIND_DECIMAL: *out = read_decimal(reader, field, arena); break;
    case RAP_KIND_UUID: out->bytes = rap_reader_take(reader, UUID_SIZE); break;
    case RAP_KIND_TEXT:
    case RAP_KIND_BINARY: out->bytes = read_escaped(reader, arena); break;
    default: rap_reader_fail(reader);
    }
    if (!reader->failed) return RAP_OK;
    return rap_fail(RAP_DATA_LOSS, "a stored key is not a value of column %s", field->name);
}

static void skip_past(rap_reader *reader, uint8_t end) {
    while (rap_reader_u8(reader) != end && !reader->failed) {
    }
}

static void skip_decimal(rap_reader *reader) {
    uint8_t sign = rap_reader_u8(reader), mask = sign == DECIMAL_NEGATIVE ? 0xff : 0;
    if (sign == DECIMAL_ZERO) return;
    read_integer(reader, mask);
    skip_past(reader, mask);
}

rap_bytes rap_key_take(rap_reader *reader, const rap_field *field) {
    const uint8_t *start = reader->at;
    switch (field->kind) {
    case RAP_KIND_BOOL:
    case RAP_KIND_INT:
    case RAP_KIND_DATE: read_integer(reader, 0); break;
    case RAP_KIND_TIME:
    case RAP_KIND_TIMESTAMP: read_instant(reader, RAP_UNIT_NANOS); break;
    case RAP_KIND_FLOAT: read_real(reader); break;
    case RAP_KIND_DECIMAL: skip_decimal(reader); break;
    case RAP_KIND_UUID: rap_reader_take(reader, UUID_SIZE); break;
    case RAP_KIND_TEXT:
    case RAP_KIND_BINARY: skip_past(reader, 0); break;
    default: rap_reader_fail(reader);
    }
    return rap_bytes_of(start, reader->failed ? 0 : (size_t)(reader->at - start));
}

uint32_t rap_key_bucket(rap_bytes key) {
    return XXH3_64bits(key.data, key.size) % RAP_BUCKET_COUNT;
}
