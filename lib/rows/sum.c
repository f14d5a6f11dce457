/* packed = flags:u8 [small:zigzag128] [shift:varint] [magnitude of big:sized, big-endian] */
#include "lib/rows/sum.h"

#include "lib/rows/value.h"

#include <math.h>

enum { HAS_TERMS = 1, HAS_INFINITY = 2, HAS_NEGATIVE_INFINITY = 4, HAS_NAN = 8, STATE_FLAGS = 15 };
enum { HAS_SHIFT = 16, HAS_BIG = 32, BIG_IS_NEGATIVE = 64 };
enum { FLOAT_UNIT_EXPONENT = 1074, FRACTION_BITS = 52, MAX_SHIFT = 4096 };

void rap_sum_clear(rap_sum *sum) {
    if (sum->big) BN_free(sum->big);
    *sum = (rap_sum){0};
}

static void add_big(rap_sum *sum, const BIGNUM *term) {
    if (!sum->big) sum->big = rap_big_of_int128(0);
    rap_big_check(BN_add(sum->big, sum->big, term));
}

static BIGNUM *big_of_shifted(rap_int128 number, uint32_t shift) {
    BIGNUM *big = rap_big_of_int128(number);
    rap_big_check(BN_lshift(big, big, (int)shift));
    return big;
}

static bool shift_left(rap_int128 *number, uint32_t shift) {
    if (!shift || !*number) return true;
    if (shift > 126) return false;
    rap_int128 shifted = (rap_int128)((rap_uint128)*number << shift);
    if (shifted >> shift != *number) return false;
    *number = shifted;
    return true;
}

static void add_shifted(rap_sum *sum, rap_int128 term, uint32_t shift) {
    if (!term) return;
    uint32_t common = sum->small ? RAP_MIN(shift, sum->shift) : shift;
    rap_int128 own = sum->small, other = term, total;
    if (shift_left(&own, sum->shift - common) && shift_left(&other, shift - common) &&
        !__builtin_add_overflow(own, other, &total)) {
        sum->small = total;
        sum->shift = common;
        return;
    }
    RAP_BIG(spilled) = big_of_shifted(term, shift);
    add_big(sum, spilled);
}

static void add_float(rap_sum *sum, double number) {
    if (!isfinite(number)) {
        sum->flags |= isnan(number) ? HAS_NAN : number > 0 ? HAS_INFINITY : HAS_NEGATIVE_INFINITY;
        return;
    }
    uint64_t bits = rap_load_u64(&number);
    uint32_t exponent = bits >> FRACTION_BITS & 0x7ff;
    int64_t digits = (int64_t)(bits & (UINT64_MAX >> (64 - FRACTION_BITS))) |
                     (int64_t)(exponent > 0) << FRACTION_BITS;
    if (!digits) return;
    int zeros = __builtin_ctzll((uint64_t)digits);
    digits >>= zeros;
    add_shifted(sum, number < 0 ? -digits : digits, exponent - (exponent > 0) + (uint32_t)zeros);
}

void rap_sum_add(rap_sum *sum, const rap_field *type, rap_value value) {
    sum->flags |= HAS_TERMS;
    if (type->kind == RAP_KIND_FLOAT) {
        add_float(sum, value.real);
    } else if (rap_field_slot(type) == RAP_SLOT_BYTES) {
        RAP_BIG(term) = rap_big_of_value(type, value);
        add_big(sum, term);
    } else {
        add_shifted(sum, rap_value_integer(type, value), 0);
    }
}

void rap_sum_pack(rap_buffer *out, const rap_sum *sum) {
    unsigned flags = sum->flags | (sum->shift ? HAS_SHIFT : 0);
    if (sum->big) flags |= HAS_BIG | (BN_is_negative(sum->big) ? BIG_IS_NEGATIVE : 0);
    rap_buffer_put_u8(out, (uint8_t)flags);
    if (flags & HAS_TERMS) rap_int128_pack(out, sum->small);
    if (flags & HAS_SHIFT) rap_buffer_put_varint(out, sum->shift);
    if (!sum->big) return;
    size_t size = (size_t)BN_num_bytes(sum->big);
    rap_buffer_put_varint(out, size);
    BN_bn2bin(sum->big, rap_buffer_extend(out, size));
}

static BIGNUM *total_of(const rap_sum *sum) {
    BIGNUM *total = big_of_shifted(sum->small, sum->shift);
    if (sum->big) rap_big_check(BN_add(total, total, sum->big));
    return total;
}

static bool unpack(rap_reader *reader, rap_sum *out) {
    uint8_t flags = rap_reader_u8(reader);
    *out = (rap_sum){.flags = flags & STATE_FLAGS};
    if (flags & HAS_TERMS) out->small = rap_int128_unpack(reader);
    uint64_t shift = flags & HAS_SHIFT ? rap_reader_varint(reader) : 0;
    rap_bytes big = flags & HAS_BIG ? rap_reader_sized(reader) : (rap_bytes){0};
    if (reader->failed || shift > MAX_SHIFT || big.size > 2 * RAP_DECIMAL_MAX_DIGITS) return false;
    out->shift = (uint32_t)shift;
    if (!big.size) return true;
    out->big = BN_bin2bn(big.data, (int)big.size, NULL);
    rap_big_check(out->big != NULL);
    BN_set_negative(out->big, flags & BIG_IS_NEGATIVE);
    return true;
}

bool rap_sum_merge(rap_sum *sum, const rap_field *type, const rap_field *from, rap_reader *reader) {
    RAP_CLEANUP(rap_sum_clear) rap_sum other = {0};
    if (!unpack(reader, &other)) return false;
    if (!other.flags) return true;
    sum->flags |= other.flags;
    bool becomes_float = type->kind == RAP_KIND_FLOAT && from->kind != RAP_KIND_FLOAT;
    if (from->kind == RAP_KIND_FLOAT && type->kind != RAP_KIND_FLOAT) return false;
    if (!other.big && !becomes_float && type->scale == from->scale) {
        add_shifted(sum, other.small, other.shift);
        return true;
    }
    RAP_BIG(term) = total_of(&other);
    if (becomes_float) rap_big_check(BN_lshift(term, term, FLOAT_UNIT_EXPONENT));
    if (!rap_big_scale(term, type->scale - from->scale)) return false;
    add_big(sum, term);
    return true;
}

/* strtod rounds a hexadecimal number of any length correctly. */
static double nearest_double(const rap_sum *sum) {
    bool is_above = sum->flags & HAS_INFINITY, is_below = sum->flags & HAS_NEGATIVE_INFINITY;
    if (sum->flags & HAS_NAN || (is_above && is_below)) return NAN;
    if (is_above || is_below) return is_above ? INFINITY : -INFINITY;
    if (!sum->big) return ldexp((double)sum->small, (int)sum->shift - FLOAT_UNIT_EXPONENT);
    RAP_BIG(total) = total_of(sum);
    char *digits = BN_bn2hex(total);
    rap_big_check(digits != NULL);
    RAP_BUFFER(text);
    rap_buffer_format(&text, "%s0x%sp-%d", *digits == '-' ? "-" : "", digits + (*digits == '-'),
                      FLOAT_UNIT_EXPONENT);
    OPENSSL_free(digits);
    return strtod(rap_buffer_text(&text), NULL);
}

bool rap_sum_result(const rap_sum *sum, rap_arena *arena, const rap_field *result, rap_value *out) {
    if (!(sum->flags & HAS_TERMS)) {
        *out = RAP_NULL_VALUE;
    } else if (result->kind == RAP_KIND_FLOAT) {
        *out = (rap_value){.real = nearest_double(sum)};
    } else if (!sum->big && !sum->shift && rap_field_slot(result) == RAP_SLOT_INT128) {
        *out = (rap_value){.int128 = sum->small};
    } else {
        RAP_BIG(total) = total_of(sum);
        return rap_big_to_value(arena, total, result, out);
    }
    return true;
}
