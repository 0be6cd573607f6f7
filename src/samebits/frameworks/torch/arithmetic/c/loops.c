/* Formulas that are applied to each element, and the walk over operands that are broadcast. */
#include "elementary.h"

enum { OPERANDS = 7, RUN = 1024, TASK = 16 * RUN };

typedef void Loop(long n, real *out, const real *const *in, real p);

/* A formula of the operands a to g and the parameter p. */
#define LOOP(name, formula)                                                                  \
    EXPORTED void loop_##name(long n, real *out, const real *const *in, real p) {    \
        const real *A = in[0], *B = in[1], *C = in[2], *D = in[3], *E = in[4], *F = in[5], *G = in[6]; \
        INDEPENDENT for (long i = 0; i < n; i++) {                                           \
            real a = A[i], b = B[i], c = C[i], d = D[i], e = E[i], f = F[i], g = G[i], y = (formula);  \
            out[i] = CANONICAL(y);                                                           \
        }                                                                                    \
    }

#define HALF ((real)0.5)
#define CUBIC ((real)0.044715)
#define ROOT_HALF ((real)0.7071067811865476)
#define ROOT_TWO_BY_PI ((real)0.7978845608028654)

/* The one function that is the system's, since its result needs no rounding. */
#define exact_remainder(a, b) BY_TYPE(a, fmod)(a, b)

INLINE real floored_remainder(real a, real b) {
    real rest = exact_remainder(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

INLINE real floored_quotient(real a, real b) {
    real rest = exact_remainder(a, b);
    real whole = BY_TYPE(a, rint)((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
    return b == 0 ? a / b : whole == 0 ? with_sign(whole, a / b) : whole;
}

INLINE real sigmoid(real x) { return 1 / (1 + real_exp(-x)); }

INLINE real normal_cdf(real x) {
    real tail = HALF * real_erfc(magnitude(x) * ROOT_HALF);
    return x < 0 ? tail : 1 - tail;
}

INLINE real gelu_tanh(real x) { return real_tanh(ROOT_TWO_BY_PI * fused(CUBIC * x * x, x, x)); }

INLINE real gelu_tanh_slope(real x) {
    real t = gelu_tanh(x), inner = ROOT_TWO_BY_PI * (1 + 3 * CUBIC * x * x);
    return HALF * (1 + t) + HALF * x * (1 - t * t) * inner;
}

LOOP(add, a + b)
LOOP(add_scaled, fused(b, p, a))
LOOP(scale_and_shift, fused(a, p, b))
LOOP(multiply, a * b)
LOOP(divide, a / b)
LOOP(fmod, exact_remainder(a, b))
LOOP(remainder, floored_remainder(a, b))
LOOP(floor_divide, floored_quotient(a, b))
LOOP(addcmul, fused(p * b, c, a))
LOOP(addcdiv, a + p * b / c)
LOOP(lerp, fused(magnitude(c) < HALF ? c : c - 1, b - a, magnitude(c) < HALF ? a : b))
LOOP(sqrt, root(a))
LOOP(rsqrt, 1 / root(a))

LOOP(exp, real_exp(a))
LOOP(expm1, expm1_64(a))
LOOP(log, log64(a))
LOOP(log1p, log1p64(a))
LOOP(log2, scaled_log(a, LOG2_E, 0x1.777d0ffda0d24p-56))
LOOP(log10, scaled_log(a, 0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57))
LOOP(pow, pow64(a, b))
LOOP(sin, sine64(a, 0))
LOOP(cos, sine64(a, 1))
LOOP(atan2, atan2_64(a, b))
LOOP(tanh, real_tanh(a))
LOOP(erf, erf64(a))
LOOP(erfc, a < 0 ? 2 - erfc64(magnitude(a)) : erfc64(magnitude(a)))
LOOP(erfinv, erfinv64(a))

LOOP(relu, a <= 0 ? 0 : a)
LOOP(sigmoid, sigmoid(a))
LOOP(silu, a / (1 + real_exp(-a)))
LOOP(gelu, a * normal_cdf(a))
LOOP(gelu_tanh, HALF * a * (1 + gelu_tanh(a)))

/* Here `a` is the gradient that arrives. */
LOOP(sigmoid_backward, a * (1 - b) * b)
LOOP(tanh_backward, a * (1 - b * b))
LOOP(silu_backward, a * sigmoid(b) * (1 + b * (1 - sigmoid(b))))
LOOP(gelu_backward, a * (normal_cdf(b) + b * real_exp(-HALF * b * b) * (HALF * ROOT_TWO_BY_PI)))
LOOP(gelu_tanh_backward, a * gelu_tanh_slope(b))
LOOP(softmax_backward, b * (a - c) * p)
LOOP(log_softmax_backward, a - real_exp(b) * c)

LOOP(inverse_deviation, 1 / root(a + p))
LOOP(normalize, fused((a - b) * c, d, e))
LOOP(normalize_backward, (b - c - (a - d) * (e * f * f)) * g)

/* The output is dense. Its axes are given from the innermost outwards. */
typedef struct {
    long size, strides[OPERANDS];
} Axis;

typedef struct {
    Loop *loop;
    long elements, operands, dims;
    long reach[OPERANDS]; /* how many elements each operand spans, or 0 if it is a number */
    Axis axes[];
} Layout;

typedef struct {
    long threads;
    double p;
    real *out;
    union {
        const real *tensor;
        double number;
    } in[OPERANDS];
} Call;

typedef struct {
    const Layout *layout;
    real p, *out;
    const real *in[OPERANDS];
} Job;

static void apply_to_part(const void *shared, long task) {
    const Job *job = shared;
    const Layout *layout = job->layout;
    const Axis *inner = layout->axes;
    real gathered[OPERANDS][RUN];
    const real *in[OPERANDS], *repeated[OPERANDS] = {0};
    long end = smaller((task + 1) * TASK, layout->elements);
    for (long at = task * TASK, n; at < end; at += n) {
        n = smaller(smaller(RUN, end - at), inner->size - at % inner->size);
        for (int k = 0; k < layout->operands; k++) in[k] = job->in[k];
        for (long dim = 0, rest = at; dim < layout->dims; rest /= inner[dim++].size)
            for (int k = 0; k < layout->operands; k++)
                in[k] += rest % inner[dim].size * inner[dim].strides[k];
        for (int k = 0; k < layout->operands; k++) {
            long stride = inner->strides[k], longest = smaller(RUN, inner->size);
            if (stride == 1) continue;
            if (stride) {
                for (long i = 0; i < n; i++) gathered[k][i] = in[k][i * stride];
            } else if (repeated[k] != in[k]) {
                real value = *(repeated[k] = in[k]);
                for (long i = 0; i < longest; i++) gathered[k][i] = value;
            }
            in[k] = gathered[k];
        }
        for (int k = layout->operands; k < OPERANDS; k++) in[k] = in[0];
        layout->loop(n, job->out + at, in, job->p);
    }
}

/* Returns 0, and does nothing, if the output overlaps an operand other than the first. */
EXPORTED int apply(const Layout *layout, const Call *call) {
    Job job = {layout, call->p, call->out};
    real numbers[OPERANDS];
    for (int k = 0; k < layout->operands; k++) {
        const real *in = call->in[k].tensor;
        long reach = layout->reach[k];
        if (k && reach && in < job.out + layout->elements && job.out < in + reach) return 0;
        numbers[k] = reach ? 0 : call->in[k].number;
        job.in[k] = reach ? in : numbers + k;
    }
    long tasks = pieces(layout->elements, TASK);
    run_tasks(apply_to_part, &job, tasks, tasks > 2 ? call->threads : 1);
    return 1;
}
