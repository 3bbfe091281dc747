/* ---- IEEE 754 doubles in integer arithmetic ----
 *
 * This is smaller than a compiler's soft-float library, and gives the same bits on every target,
 * whatever the size of its `double`. */

typedef uint64_t NAME_float64;

#define NAME_SIGN (UINT64_C(1) << 63)
#define NAME_EXPONENT_UNIT (UINT64_C(1) << 52) /* the lowest bit of the exponent field */
#define NAME_ONE (1023 * NAME_EXPONENT_UNIT)
#define NAME_INFINITY (2047 * NAME_EXPONENT_UNIT)
#define NAME_NAN (NAME_INFINITY + NAME_EXPONENT_UNIT / 2)
#define NAME_abs(x) ((x) & ~NAME_SIGN)
#define NAME_negative(x) ((x) ^ NAME_SIGN)

/* Split |x| into mantissa * 2^(exponent - 1085). The top bit of a nonzero mantissa is bit 62. */
static uint64_t NAME_unpack(NAME_float64 x, int *exponent) {
    uint64_t mantissa = (x & (NAME_EXPONENT_UNIT - 1)) << 10;
    *exponent = (int)(x >> 52) & 2047;
    if (*exponent) return mantissa | NAME_SIGN >> 1;
    for (mantissa <<= 1; mantissa && !(mantissa >> 62); mantissa <<= 1) --*exponent;
    return mantissa;
}

/* Round to the nearest magnitude, ties to even. Bit 0 of `mantissa` is the sticky bit. */
static NAME_float64 NAME_round(uint64_t mantissa, int exponent) {
    if (!mantissa) return 0;
    for (; !(mantissa >> 62); exponent--) mantissa <<= 1;
    for (; mantissa >> 63 || exponent < 1; exponent++) mantissa = mantissa >> 1 | (mantissa & 1);
    if (exponent > 2046) return NAME_INFINITY;
    return (uint64_t)(exponent - 1) * NAME_EXPONENT_UNIT +
           ((mantissa + 511 + (mantissa >> 10 & 1)) >> 10);
}

static NAME_float64 NAME_add(NAME_float64 a, NAME_float64 b) {
    const NAME_float64 larger = NAME_abs(a) < NAME_abs(b) ? b : a, smaller = a ^ b ^ larger;
    int exponent, shift;
    uint64_t mantissa, addend, aligned;
    if (NAME_abs(larger) >= NAME_INFINITY) return a == NAME_negative(b) ? NAME_NAN : larger;
    if (!NAME_abs(smaller)) return NAME_abs(larger) ? larger : a & b;
    mantissa = NAME_unpack(larger, &exponent);
    addend = NAME_unpack(smaller, &shift);
    shift = exponent - shift < 63 ? exponent - shift : 63;
    aligned = addend >> shift;
    aligned |= aligned << shift != addend;
    mantissa = (a ^ b) & NAME_SIGN ? mantissa - aligned : mantissa + aligned;
    return mantissa ? NAME_round(mantissa, exponent) | (larger & NAME_SIGN) : 0;
}
{% if "subtract" in plan.calls %}

static NAME_float64 NAME_subtract(NAME_float64 a, NAME_float64 b) {
    return NAME_add(a, NAME_negative(b));
}
{% endif %}
{% if "multiply" in plan.calls %}

static NAME_float64 NAME_multiply(NAME_float64 a, NAME_float64 b) {
    int a_exponent, b_exponent;
    const uint64_t x = NAME_unpack(a, &a_exponent), y = NAME_unpack(b, &b_exponent);
    const uint64_t low = (uint64_t)(uint32_t)x * (uint32_t)y;
    const uint64_t middle = (x >> 32) * (uint32_t)y + (y >> 32) * (uint32_t)x + (low >> 32);
    const uint64_t high =
        ((x >> 32) * (y >> 32) + (middle >> 32)) | ((uint32_t)(middle | low) != 0);
    const NAME_float64 sign = (a ^ b) & NAME_SIGN;
    if (NAME_abs(a) > NAME_INFINITY || NAME_abs(b) > NAME_INFINITY) return NAME_NAN;
    if (a_exponent == 2047 || b_exponent == 2047) return high ? sign | NAME_INFINITY : NAME_NAN;
    return sign | NAME_round(high, a_exponent + b_exponent - 1021);
}
{% endif %}
{% if "divide" in plan.calls %}

static NAME_float64 NAME_divide(NAME_float64 a, NAME_float64 b) {
    int a_exponent, b_exponent;
    uint64_t remainder_bits = NAME_unpack(a, &a_exponent), mantissa = 0;
    const uint64_t divisor = NAME_unpack(b, &b_exponent);
    const NAME_float64 sign = (a ^ b) & NAME_SIGN;
    if (NAME_abs(a) > NAME_INFINITY || NAME_abs(b) > NAME_INFINITY) return NAME_NAN;
    if (a_exponent == 2047 || !divisor) {
        return b_exponent == 2047 || !remainder_bits ? NAME_NAN : sign | NAME_INFINITY;
    }
    if (b_exponent == 2047 || !remainder_bits) return sign;
    for (; !(mantissa >> 55); a_exponent--, remainder_bits <<= 1) {
        mantissa = mantissa << 1 | (remainder_bits >= divisor);
        if (remainder_bits >= divisor) remainder_bits -= divisor;
    }
    return sign | NAME_round(mantissa | (remainder_bits != 0), a_exponent - b_exponent + 1086);
}
{% endif %}
{% if "divide_mantissa" in plan.calls %}

/* Divide a nonzero mantissa by `divisor` with short division, one byte per step. */
static NAME_float64 NAME_divide_mantissa(uint64_t dividend, int exponent, uint16_t divisor) {
    uint64_t mantissa = 0;
    uint32_t carry = 0;
    for (exponent += 64; !(mantissa >> 55); exponent -= 8, dividend <<= 8) {
        carry = carry << 8 | (uint32_t)(dividend >> 56);
        mantissa = mantissa << 8 | carry / divisor;
        carry %= divisor;
    }
    return NAME_round(mantissa | (carry || dividend), exponent);
}
{% endif %}
{% if "divide_by_int" in plan.calls %}

static NAME_float64 NAME_divide_by_int(NAME_float64 x, uint16_t divisor) {
    int exponent;
    const uint64_t mantissa = NAME_unpack(x, &exponent);
    if (!mantissa || exponent == 2047) return x;
    return (x & NAME_SIGN) | NAME_divide_mantissa(mantissa, exponent, divisor);
}
{% endif %}

{% if "float32" not in plan.calls %}
#if DBL_MANT_DIG != 53
{% endif %}
/* Adding 2^-97 rounds away every bit below 2^-149, the smallest subnormal float. */
#define NAME_SUBNORMAL (926 * NAME_EXPONENT_UNIT)

static NAME_float64 NAME_float32(NAME_float64 x) {
    NAME_float64 magnitude = NAME_abs(x);
    if (magnitude >= NAME_INFINITY) return x;
    if (magnitude < 897 * NAME_EXPONENT_UNIT) {
        magnitude = NAME_add(NAME_add(magnitude, NAME_SUBNORMAL), NAME_negative(NAME_SUBNORMAL));
    }
    magnitude = (magnitude + 0xfffffff + (magnitude >> 29 & 1)) >> 29 << 29;
    return (x & NAME_SIGN) | (magnitude < 1151 * NAME_EXPONENT_UNIT ? magnitude : NAME_INFINITY);
}
{% if "float32" not in plan.calls %}
#endif
{% endif %}
{% if "greater" in plan.calls %}

static int NAME_greater(NAME_float64 a, NAME_float64 b) {
    if (NAME_abs(a) > NAME_INFINITY || NAME_abs(b) > NAME_INFINITY) return 0;
    if ((a ^ b) & NAME_SIGN) return b & NAME_SIGN && NAME_abs(a | b);
    return a & NAME_SIGN ? a < b : a > b;
}
{% endif %}
{% if "equal" in plan.calls %}

static int NAME_equal(NAME_float64 a, NAME_float64 b) {
    return a == b ? NAME_abs(a) <= NAME_INFINITY : !NAME_abs(a | b);
}
{% endif %}
{% if "greater_equal" in plan.calls %}

static int NAME_greater_equal(NAME_float64 a, NAME_float64 b) {
    return NAME_greater(a, b) || NAME_equal(a, b);
}
{% endif %}
{% if "from_int" in plan.calls %}

static NAME_float64 NAME_from_int(int count) { return NAME_round((uint64_t)count << 31, 1054); }
{% endif %}
{% if "to_int" in plan.calls %}

/* Return the integer part of a small nonnegative number. */
static int NAME_to_int(NAME_float64 x) {
    int exponent;
    const uint32_t mantissa = (uint32_t)(NAME_unpack(x, &exponent) >> 32);
    return exponent < 1023 ? 0 : (int)(mantissa >> (1053 - exponent));
}
{% endif %}
{% if "exp" in plan.calls or "log" in plan.calls %}

/* ln 2 in two parts. The product of the first and an exponent is exact. */
#define NAME_LN2_HIGH UINT64_C(0x3fe62e42fee00000)
#define NAME_LN2_LOW UINT64_C(0x3dea39ef35793c76)
{% endif %}
{% if "exp" in plan.calls %}

/* 2^n * (1 + r + r^2/2! + ...), where x = n * ln 2 + r. The error is about 1 ulp. */
static NAME_float64 NAME_exp(NAME_float64 x) {
    const NAME_float64 sign = x & NAME_SIGN, inverse_ln2 = UINT64_C(0x3ff71547652b82fe);
    NAME_float64 n, series = NAME_ONE;
    uint64_t mantissa;
    int count, exponent;
    if (NAME_abs(x) > NAME_INFINITY) return x;
    if (NAME_abs(x) >= 1033 * NAME_EXPONENT_UNIT) return sign ? 0 : NAME_INFINITY;
    count = NAME_to_int(
        NAME_add(NAME_multiply(NAME_abs(x), inverse_ln2), NAME_ONE - NAME_EXPONENT_UNIT));
    n = sign | NAME_from_int(count);
    x = NAME_subtract(NAME_subtract(x, NAME_multiply(n, NAME_LN2_HIGH)),
                      NAME_multiply(n, NAME_LN2_LOW));
    for (uint16_t k = 13; k; k--) {
        series = NAME_add(NAME_ONE, NAME_multiply(NAME_divide_by_int(x, k), series));
    }
    mantissa = NAME_unpack(series, &exponent);
    return NAME_round(mantissa, sign ? exponent - count : exponent + count);
}
{% endif %}
{% if "log" in plan.calls %}

/* n * ln 2 + 2 * atanh(s), where x = 2^n * (1 + f) and s = f / (2 + f).
 * The error is about 1 ulp. */
static NAME_float64 NAME_log(NAME_float64 x) {
    const NAME_float64 two = NAME_ONE + NAME_EXPONENT_UNIT;
    NAME_float64 n, f, s, series = 0;
    int exponent;
    const uint64_t mantissa = NAME_unpack(x, &exponent);
    const int exceeds_sqrt2 = mantissa >> 48 > 0x5a82;
    if (!mantissa) return NAME_negative(NAME_INFINITY);
    if (x >= NAME_INFINITY) return x == NAME_INFINITY ? x : NAME_NAN;
    n = NAME_subtract(NAME_from_int(exponent + exceeds_sqrt2 + 1023), NAME_from_int(2 * 1023));
    f = NAME_subtract(NAME_round(mantissa, 1023 - exceeds_sqrt2), NAME_ONE);
    s = NAME_divide(f, NAME_add(two, f));
    for (uint16_t k = 21; k > 1; k -= 2) {
        series = NAME_multiply(NAME_multiply(s, s), NAME_add(NAME_divide_by_int(two, k), series));
    }
    series =
        NAME_subtract(NAME_multiply(n, NAME_LN2_LOW), NAME_multiply(s, NAME_subtract(f, series)));
    return NAME_add(NAME_multiply(n, NAME_LN2_HIGH), NAME_add(f, series));
}
{% endif %}
{% if "argmax" in plan.calls %}

static int NAME_argmax(const NAME_float64 *values, int count) {
    int best = 0;
    for (int k = 1; k < count; k++) best = NAME_greater(values[k], values[best]) ? k : best;
    return best;
}
{% endif %}
{% if "max" in plan.calls %}

static NAME_float64 NAME_max(const NAME_float64 *values, int count) {
    return values[NAME_argmax(values, count)];
}
{% endif %}
{% if "sum_values" in plan.calls %}

static NAME_float64 NAME_sum_values(const NAME_float64 *values, int count) {
    NAME_float64 total = values[0];
    for (int k = 1; k < count; k++) total = NAME_add(total, values[k]);
    return total;
}
{% endif %}
{% if "find_clear_argmax" in plan.calls %}

/* Return the argmax, or -1 if an earlier score is within 2^-16 of it: softmax might tie the two. */
static int NAME_find_clear_argmax(const NAME_float64 *scores, int count) {
    const int best = NAME_argmax(scores, count);
    for (int k = 0; k < best; k++) {
        if (!NAME_greater(NAME_subtract(scores[best], scores[k]), 1007 * NAME_EXPONENT_UNIT)) {
            return -1;
        }
    }
    return best;
}
{% endif %}
{% if "read_entry" in plan.calls %}

static NAME_float64 NAME_read_entry(NAME_bit_offset table, int index) {
    table += (NAME_bit_offset)index * 64;
    return NAME_read_wide_bits(&table, 64);
}
{% endif %}
{% if "searchsorted" in plan.calls %}

/* Count the entries of the ascending table `bounds` that are at most `value`. */
static int NAME_searchsorted(NAME_bit_offset bounds, int count, NAME_float64 value) {
    int low = 0;
    while (low < count) {
        const int middle = low + (count - low) / 2;
        if (NAME_greater_equal(value, NAME_read_entry(bounds, middle))) low = middle + 1;
        else count = middle;
    }
    return low;
}
{% endif %}

#if DBL_MANT_DIG == 53
typedef union {
    NAME_float64 bits;
    double value;
} NAME_double_union;

static double NAME_to_double(NAME_float64 x) {
    NAME_double_union pun;
    pun.bits = x;
    return pun.value;
}
#else
/* Here a double is a float. */
typedef union {
    uint32_t bits;
    double value;
} NAME_double_union;

static double NAME_to_double(NAME_float64 x) {
    const NAME_float64 magnitude = NAME_abs(NAME_float32(x));
    NAME_double_union pun;
    if (magnitude >= NAME_INFINITY) pun.bits = magnitude > NAME_INFINITY ? 0x7fc00000 : 0x7f800000;
    else if (magnitude < 897 * NAME_EXPONENT_UNIT) {
        pun.bits = (uint32_t)NAME_add(magnitude, NAME_SUBNORMAL);
    } else {
        pun.bits = (uint32_t)((magnitude - 896 * NAME_EXPONENT_UNIT) >> 29);
    }
    pun.bits |= (uint32_t)(x >> 63) << 31;
    return pun.value;
}
#endif
