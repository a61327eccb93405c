// IEEE 754's binary64 in 64-bit integers, for devices that lack it. Every result is rounded to
// nearest, with ties to even, and so has the bits that hardware gives.

#define SIGN 0x8000000000000000UL
#define INFINITE 0x7FF0000000000000UL
#define UNDEFINED 0x7FF8000000000000UL
#define ONE 0x3FF0000000000000UL

// Returns m with its top bit at 62, or 0. The magnitude of a finite x is m * 2^exponent.
ulong soft_unpack(ulong x, int digits, int bias, int *exponent) {
    const int field = (int)(x >> (digits - 1)) & (2 * bias + 1);
    const ulong m = (x & ((1UL << (digits - 1)) - 1)) | ((ulong)(field != 0) << (digits - 1));
    const int shift = (int)clz(m) - 1;
    *exponent = max(field, 1) - bias - (digits - 1) - shift;
    return m << shift;
}

// Rounds m * 2^exponent. The lowest bit of m may stand for any further ones.
ulong soft_pack(ulong m, int exponent, int digits, int bias) {
    const int zeros = (int)clz(m), field = exponent - zeros + 63 + bias;
    const int dropped = 64 - digits + max(1 - field, 0);
    if (m == 0 || dropped > 64) return 0;
    if (field > 2 * bias) return (ulong)(2 * bias + 1) << (digits - 1);
    m <<= zeros;
    const ulong kept = m >> 1 >> (dropped - 1), rest = m << (64 - dropped);
    const ulong up = rest > SIGN || (rest == SIGN && (kept & 1));
    return ((ulong)max(field - 1, 0) << (digits - 1)) + kept + up;
}

// Shifts 128 bits, whose upper half is y, and keeps in the lowest whether any fell off.
ulong2 soft_shift(ulong2 v, int count) {
    if (count >= 128) return (ulong2)((ulong)(v.x != 0 || v.y != 0), 0);
    if (count >= 64) v = (ulong2)(v.y | (v.x != 0), 0);
    count &= 63;
    const ulong lost = v.x << 1 << (63 - count);
    return (ulong2)(v.x >> count | v.y << 1 << (63 - count) | (lost != 0), v.y >> count);
}

ulong soft_fabs(ulong a) { return a & ~SIGN; }
ulong soft_neg(ulong a) { return a ^ SIGN; }

ulong soft_fma(ulong a, ulong b, ulong c) {
    const ulong x = soft_fabs(a), y = soft_fabs(b), z = soft_fabs(c);
    ulong sign = (a ^ b) & SIGN;
    const bool is_opposed = sign != (c & SIGN);
    if (max(max(x, y), z) > INFINITE) return UNDEFINED;
    if (max(x, y) == INFINITE)
        return min(x, y) == 0 || (z == INFINITE && is_opposed) ? UNDEFINED : sign | INFINITE;
    if (z == INFINITE) return c;
    if (min(x, y) == 0) return z ? c : sign & c;
    int ex, ey, ez;
    const ulong mx = soft_unpack(x, 53, 1023, &ex), my = soft_unpack(y, 53, 1023, &ey);
    ulong2 p = (ulong2)(mx * my, mul_hi(mx, my));
    ulong2 q = (ulong2)(0, soft_unpack(z, 53, 1023, &ez) >> 1);
    const int ep = ex + ey, eq = z ? ez - 63 : ep, exponent = max(ep, eq);
    p = soft_shift(p, exponent - ep);
    q = soft_shift(q, exponent - eq);
    if (is_opposed) q = (ulong2)(-q.x, ~q.y + (q.x == 0));
    p = (ulong2)(p.x + q.x, p.y + q.y + (p.x + q.x < p.x));
    if (p.y & SIGN) {
        p = (ulong2)(-p.x, ~p.y + (p.x == 0));
        sign ^= SIGN;
    }
    const int excess = 64 - (int)clz(p.y);
    return p.x | p.y ? sign | soft_pack(soft_shift(p, excess).x, exponent + excess, 53, 1023) : 0;
}

ulong soft_add(ulong a, ulong b) { return soft_fma(a, ONE, b); }
ulong soft_sub(ulong a, ulong b) { return soft_fma(a, ONE, b ^ SIGN); }
ulong soft_mul(ulong a, ulong b) { return soft_fma(a, b, SIGN); }

ulong soft_div(ulong a, ulong b) {
    const ulong x = soft_fabs(a), y = soft_fabs(b), sign = (a ^ b) & SIGN;
    if (max(x, y) > INFINITE || min(x, y) == INFINITE || max(x, y) == 0) return UNDEFINED;
    if (x == INFINITE || y == 0) return sign | INFINITE;
    if (y == INFINITE) return sign;
    int ex, ey;
    ulong rest = soft_unpack(x, 53, 1023, &ex), quotient = 0;
    const ulong divisor = soft_unpack(y, 53, 1023, &ey);
    for (int bit = 0; bit < 57; bit++) {
        quotient = 2 * quotient + (rest >= divisor);
        rest = 2 * (rest >= divisor ? rest - divisor : rest);
    }
    return sign | soft_pack(quotient | (rest != 0), ex - ey - 56, 53, 1023);
}

ulong soft_fmod(ulong a, ulong b) {
    const ulong x = soft_fabs(a), y = soft_fabs(b);
    if (x >= INFINITE || y > INFINITE || y == 0) return UNDEFINED;
    if (x < y) return a;
    int ex, ey;
    const ulong divisor = soft_unpack(y, 53, 1023, &ey);
    ulong rest = soft_unpack(x, 53, 1023, &ex) % divisor;
    for (; ex > ey; ex--) rest = 2 * rest >= divisor ? 2 * rest - divisor : 2 * rest;
    return (a & SIGN) | soft_pack(rest, ey, 53, 1023);
}

ulong soft_sqrt(ulong a) {
    if (soft_fabs(a) == 0 || a == INFINITE) return a;
    if (a > INFINITE) return UNDEFINED;
    int exponent;
    ulong m = soft_unpack(a, 53, 1023, &exponent), root = 0, rest = 0;
    m <<= exponent & 1;
    for (int bit = 0; bit < 57; bit++, m <<= 2) {
        const ulong trial = 4 * root + 1;
        rest = 4 * rest + (m >> 62);
        root = 2 * root + (rest >= trial);
        rest -= rest >= trial ? trial : 0;
    }
    return soft_pack(root | (rest != 0), (exponent >> 1) - 25, 53, 1023);
}

ulong soft_rint(ulong a) {
    const ulong whole = 0x4330000000000000UL;  // 2^52, from which on no fraction is left
    return soft_fabs(a) >= whole ? a : (a & SIGN) | soft_sub(soft_add(soft_fabs(a), whole), whole);
}

long soft_key(ulong a) { return a & SIGN ? -(long)soft_fabs(a) : (long)a; }
bool soft_ordered(ulong a, ulong b) { return max(soft_fabs(a), soft_fabs(b)) <= INFINITE; }
bool soft_lt(ulong a, ulong b) { return soft_ordered(a, b) && soft_key(a) < soft_key(b); }
bool soft_le(ulong a, ulong b) { return soft_ordered(a, b) && soft_key(a) <= soft_key(b); }
bool soft_eq(ulong a, ulong b) { return soft_ordered(a, b) && soft_key(a) == soft_key(b); }
bool soft_gt(ulong a, ulong b) { return soft_lt(b, a); }
bool soft_ge(ulong a, ulong b) { return soft_le(b, a); }
bool soft_ne(ulong a, ulong b) { return !soft_eq(a, b); }

ulong soft_of_unsigned(ulong n) { return soft_pack(n, 0, 53, 1023); }
ulong soft_of_signed(long n) { return ((ulong)n & SIGN) | soft_of_unsigned(abs(n)); }

ulong soft_to_integer(ulong a) {
    int exponent;
    const ulong m = soft_unpack(a, 53, 1023, &exponent);
    const ulong whole = exponent < -63 ? 0 : exponent < 0 ? m >> -exponent : m << exponent;
    return a & SIGN ? -whole : whole;
}

ulong soft_of_float(float f) {
    const ulong sign = (ulong)(as_uint(f) >> 31) << 63;
    if (!isfinite(f)) return isnan(f) ? UNDEFINED : sign | INFINITE;
    int exponent;
    const ulong m = soft_unpack(as_uint(f), 24, 127, &exponent);
    return sign | soft_pack(m, exponent, 53, 1023);
}

float soft_to_float(ulong a) {
    if (soft_fabs(a) > INFINITE) return as_float(0x7FC00000u);
    int exponent;
    const ulong m = soft_unpack(a, 53, 1023, &exponent);
    return as_float((uint)((a & SIGN) >> 32 | soft_pack(m, exponent, 24, 127)));
}
