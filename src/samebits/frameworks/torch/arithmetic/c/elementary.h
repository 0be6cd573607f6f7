/* Elementary functions as fixed sequences of correctly rounded operations, without branches. */
#pragma once

#include "common.h"

#define PI 0x1.921fb54442d18p+1
#define LOG2_E 0x1.71547652b82fep+0
#define LN2_HIGH 0x1.62e42feep-1 /* its product with an exponent is exact */
#define LN2_LOW 0x1.a39ef35793c76p-33
#define TWO_BY_ROOT_PI 1.1283791670955126

/* c[0] + c[1] x + c[2] x^2 + ..., by Horner's rule. */
#define HORNER(name, type)                                        \
    INLINE type name(type x, const type *c, int count) {          \
        type sum = c[count - 1];                                  \
        UNROLLED for (int i = count - 2; i >= 0; i--) sum = fused(sum, x, c[i]); \
        return sum;                                               \
    }
HORNER(horner32, float)
HORNER(horner64, double)
#define POLYNOMIAL(x, c) \
    _Generic((x), float: horner32, default: horner64)(x, c, sizeof(c) / sizeof(*(c)))

typedef union { float value; uint32_t bits; } Word32;
typedef union { double value; uint64_t bits; } Word64;

/* Taylor series. */
static const float EXP32[] = {1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040};
static const double EXP64[] = {
    1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880, 1. / 3628800,
    1. / 39916800, 1. / 479001600, 1. / 6227020800};
static const double ATANH[] = {
    1. / 3, 1. / 5, 1. / 7, 1. / 9, 1. / 11, 1. / 13, 1. / 15, 1. / 17, 1. / 19, 1. / 21, 1. / 23,
    1. / 25, 1. / 27, 1. / 29, 1. / 31, 1. / 33, 1. / 35, 1. / 37, 1. / 39, 1. / 41};
static const double SINE[] = {
    -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800, 1. / 6227020800,
    -1. / 1307674368000, 1. / 355687428096000};
static const double COSINE[] = {
    1, -1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800, 1. / 479001600, -1. / 87178291200,
    1. / 20922789888000};
static const double ERF[] = {
    1, -1. / 3, 1. / 10, -1. / 42, 1. / 216, -1. / 1320, 1. / 9360, -1. / 75600, 1. / 685440,
    -1. / 6894720, 1. / 76204800, -1. / 918086400};

/* Chebyshev fits of (x + k) exp(x^2) erfc(x) in (x - k) / (x + k): k = 2 up to x = 10.5, and
 * k = 4 up to x = 27.5. */
static const float ERFC32[] = {
    1.02158271f, -0.687160716f, 0.279471742f, -0.0364413365f, -0.0215053667f, 0.00647308239f,
    0.00306063498f, -0.000825577036f, -0.000587744589f, 4.19188341e-05f, 6.54004679e-05f};
static const double ERFC64[] = {
    1.095995661000491, -0.976548729080882, 0.7732087022652372, -0.5408538313132358,
    0.3308515878780035, -0.17401093723989863, 0.07638151490961564, -0.026370053341056,
    0.0061120556505754415, -0.00028095885774311063, -0.00045505263691118477, 0.0001768127710628911,
    -3.6354348074403484e-06, -1.8860710745243573e-05, 4.695363524999324e-06, 1.4237946875732526e-06,
    -8.484393243361205e-07, -7.50082566377506e-08, 1.275314501050182e-07, 5.728319413755086e-10,
    -1.8461174179728015e-08, 5.618852614062312e-11, 2.261473344576222e-09, 1.3429797972619625e-10,
    -1.1090272642796744e-10};

/* In single precision, for the functions that models spend their time in. */

/* exp(x) is (1 + rest) * low * high. One power of two alone could overflow. */
typedef struct { float rest, low, high; } Exp32;

INLINE Exp32 split32(float x) {
    Word32 shifted = {fused(x, (float)LOG2_E, 0x1.8p23f)}; /* rounds to a whole number */
    float k = shifted.value - 0x1.8p23f;
    float r = fused(k, 0x1.05c61p-29f, fused(k, -0x1.62e43p-1f, x));
    uint32_t biased = shifted.bits - 0x4b400000 + 254, half = biased >> 1;
    Word32 low = {.bits = half << 23}, high = {.bits = (biased - half) << 23};
    return (Exp32){fused(r * r, POLYNOMIAL(r, EXP32), r), low.value, high.value};
}

INLINE float exp32(float x) {
    Exp32 e = split32(x < -104 ? 0 : x > 89 ? 89 : x); /* an underflow would be slow */
    return x < -104 ? 0 : (1 + e.rest) * e.low * e.high;
}

INLINE float tanh32(float x) {
    Exp32 e = split32(magnitude(x) > 10 ? 20 : 2 * magnitude(x));
    float scale = e.low * e.high, grown = fused(scale, e.rest, scale - 1);
    return with_sign(grown / (grown + 2), x);
}

/* For x >= 0. */
INLINE float erfc32(float x) {
    float t = 1 / (x + 2);
    return exp32(-x * x) * t * POLYNOMIAL(fused(t, -4.f, 1.f), ERFC32);
}

/* In double precision. A single-precision result is rounded from these. */

typedef struct { double rest, low, high; } Exp64;
typedef struct { double high, low; } Sum; /* twice as precise as a double */

INLINE Exp64 split64(double x, double extra) {
    Word64 shifted = {fused(x, LOG2_E, 0x1.8p52)};
    double k = shifted.value - 0x1.8p52, small = fused(k, -LN2_LOW, extra);
    double large = fused(k, -LN2_HIGH, x), r = large + small;
    uint64_t biased = shifted.bits - 0x4338000000000000 + 2046, half = biased >> 1;
    Word64 low = {.bits = half << 52}, high = {.bits = (biased - half) << 52};
    return (Exp64){large + fused(r * r, POLYNOMIAL(r, EXP64), small), low.value, high.value};
}

/* exp(x + extra), where `extra` is what x had no room for. */
INLINE double exp_of_sum(double x, double extra) {
    Exp64 e = split64(x < -746 ? 0 : x > 710 ? 710 : x, magnitude(x) < 746 ? extra : 0);
    return x < -746 ? 0 : (1 + e.rest) * e.low * e.high;
}

INLINE double exp64(double x) { return exp_of_sum(x, 0); }

INLINE double expm1_64(double x) {
    Exp64 e = split64(x < -40 ? -40 : x > 710 ? 710 : x, 0);
    double scale = e.low * e.high, near = fused(scale, e.rest, scale - 1);
    return x == 0 ? x : x > 40 ? (1 + e.rest) * e.low * e.high : near;
}

INLINE double tanh64(double x) {
    double grown = expm1_64(magnitude(x) > 20 ? 40 : 2 * magnitude(x));
    return with_sign(grown / (grown + 2), x);
}

INLINE Sum precise_log(double x) {
    Word64 word = {x < 0x1p-1022 ? x * 0x1p54 : x};
    uint64_t biased = (word.bits + 0x00095f619980c433) >> 52; /* so that m is within root 2 of 1 */
    Word64 m = {.bits = word.bits - ((biased - 1023) << 52)};
    Word64 exponent = {.bits = 0x4330000000000000 | biased};
    double k = exponent.value - (x < 0x1p-1022 ? 0x1p52 + 1077 : 0x1p52 + 1023);
    /* log(m) is 2 atanh(s). */
    double above = m.value - 1, below = m.value + 1, s = above / below, z = s * s;
    double lost = (fused(-s, below, above) - s * (m.value - (below - 1))) / below;
    double rest = fused(k, LN2_LOW, 2 * fused(s * z, horner64(z, ATANH, 11), lost));
    double first = k * LN2_HIGH + 2 * s, second = ((k * LN2_HIGH - first) + 2 * s) + rest;
    double high = first + second, odd = x == 0 ? -INF : x < 0 ? NOT_A_NUMBER : x;
    int is_usual = (x > 0) & (x < INF);
    return (Sum){is_usual ? high : odd, is_usual ? (first - high) + second : 0};
}

INLINE double log64(double x) { return precise_log(x).high; }

/* log(x) * (high + low), which is exact at whole powers of the base. */
INLINE double scaled_log(double x, double high, double low) {
    Sum y = precise_log(x);
    return magnitude(y.high) == INF ? y.high : fused(y.high, high, y.low * high + y.high * low);
}

INLINE double log1p64(double x) {
    double sum = 1 + x, lost = (x - (sum - 1)) / sum;
    Sum y = precise_log(sum);
    return sum == 1 ? x : magnitude(y.high) == INF ? y.high : y.high + (y.low + lost);
}

INLINE double pow64(double x, double y) {
    Sum logarithm = precise_log(magnitude(x));
    double e = y * logarithm.high;
    double size = exp_of_sum(e, fused(y, logarithm.high, -e) + y * logarithm.low);
    size = (y == 0) | (x == 1) | ((x == -1) & (y == y)) ? 1 : size;
    double of_whole = __builtin_rint(y / 2) == y / 2 ? size : with_sign(size, x);
    return __builtin_rint(y) == y ? of_whole : (x < 0) & (x > -INF) ? NOT_A_NUMBER : size;
}

/* sin(x + quarters * pi / 2). From 1e15 on it only stays between -1 and 1. */
INLINE double sine64(double x, double quarters) {
    double k = __builtin_rint(x * (2 / PI));
    double r = fused(k, -0x1.1a62633145c07p-54, fused(k, -PI / 2, x));
    r = fused(k, 0x1.f1976b7ed8fbcp-110, r);
    r = r > 1 ? 1 : r < -1 ? -1 : r;
    double z = r * r, sine = fused(r * z, POLYNOMIAL(z, SINE), r), cosine = POLYNOMIAL(z, COSINE);
    double quadrant = k + quarters - 4 * __builtin_floor((k + quarters) / 4);
    double size = (quadrant == 1) | (quadrant == 3) ? cosine : sine;
    return (x == 0) & (quarters == 0) ? x : quadrant >= 2 ? -size : size;
}

INLINE double atan2_64(double y, double x) {
    double up = magnitude(y), across = magnitude(x);
    double t = up == across ? (up == 0 ? 0 : 1) : (up > across ? across : up) / (up > across ? up : across);
    double s = t > 0.4142135623730951 ? (t - 1) / (t + 1) : t, z = -s * s;
    double angle = fused(s * z, POLYNOMIAL(z, ATANH), s) + (t > 0.4142135623730951 ? PI / 4 : 0);
    angle = up > across ? PI / 2 - angle : angle;
    return with_sign(with_sign(1.0, x) < 0 ? PI - angle : angle, y);
}

/* For x >= 0. */
INLINE double erfc64(double x) {
    double t = 1 / (x + 4), square = x * x;
    return exp_of_sum(-square, -fused(x, x, -square)) * t * POLYNOMIAL(fused(t, -8., 1.), ERFC64);
}

INLINE double erf64(double x) {
    double near = TWO_BY_ROOT_PI * x * POLYNOMIAL(x * x, ERF);
    return magnitude(x) < 0.5 ? near : with_sign(1 - erfc64(magnitude(x)), x);
}

/* Winitzki's estimate, and three of Halley's steps. */
INLINE double erfinv64(double y) {
    double size = magnitude(y), gap = log64((1 - size) * (1 + size)), b = 2 / (PI * 0.147) + gap / 2;
    double x = size < 0.1 ? size / TWO_BY_ROOT_PI : root(root(b * b - gap / 0.147) - b);
    UNROLLED for (int step = 0; step < 3; step++) {
        double error = x < 0.5 ? erf64(x) - size : (1 - size) - erfc64(x);
        x -= error / (TWO_BY_ROOT_PI * exp64(-x * x) + x * error);
    }
    return with_sign(size == 1 ? INF : x, y);
}

#if BITS == 32
#define real_exp exp32
#define real_tanh tanh32
#define real_erfc erfc32
#else
#define real_exp exp64
#define real_tanh tanh64
#define real_erfc erfc64
#endif
