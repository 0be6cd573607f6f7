/* Sums in double precision, in 16 lanes that are then folded, and the softmax that is made of one. */
#include "elementary.h"

enum { LANES = 16, COLUMNS = 64, TASK = 1 << 15 };
enum Kind { VALUES, SQUARES, PRODUCTS };

INLINE double term(enum Kind kind, double x, double y, double center) {
    return kind == VALUES ? x : (x - center) * (kind == SQUARES ? x - center : y);
}

INLINE double sum_of_row(enum Kind kind, const real *x, const real *y, double center, long n) {
    double lanes[LANES] = {0};
    long i = 0;
    for (; i + LANES <= n; i += LANES)
        INDEPENDENT for (int l = 0; l < LANES; l++) lanes[l] += term(kind, x[i + l], y[i + l], center);
    for (int l = 0; i + l < n; l++) lanes[l] += term(kind, x[i + l], y[i + l], center);
    UNROLLED for (int half = LANES / 2; half; half /= 2)
        for (int l = 0; l < half; l++) lanes[l] += lanes[l + half];
    return lanes[0];
}

/* x and y are [outer, n, inner]. The centers, if there are any, and the sums are [outer, inner]. */
typedef struct {
    enum Kind kind;
    long outer, n, inner, rows_per_task;
    double divisor, *sums;
    const real *x, *y;
    const double *centers;
} Sums;

INLINE void sum_rows(enum Kind kind, const Sums *job, long task) {
    long first = task * job->rows_per_task, end = smaller(first + job->rows_per_task, job->outer);
    for (long row = first, n = job->n; row < end; row++) {
        double center = job->centers ? job->centers[row] : 0;
        double sum = sum_of_row(kind, job->x + row * n, job->y + row * n, center, n) / job->divisor;
        job->sums[row] = CANONICAL(sum);
    }
}

INLINE void sum_columns(enum Kind kind, const Sums *job, long task) {
    long inner = job->inner, per_row = pieces(inner, COLUMNS), row = task / per_row;
    long first = task % per_row * COLUMNS, width = smaller(COLUMNS, inner - first);
    double lanes[LANES][COLUMNS] = {0}, centers[COLUMNS] = {0};
    if (job->centers) memcpy(centers, job->centers + row * inner + first, width * sizeof(double));
    for (long i = 0; i < job->n; i++) {
        long at = (row * job->n + i) * inner + first;
        INDEPENDENT for (long c = 0; c < width; c++)
            lanes[i % LANES][c] += term(kind, job->x[at + c], job->y[at + c], centers[c]);
    }
    for (int half = LANES / 2; half; half /= 2)
        for (int l = 0; l < half; l++)
            INDEPENDENT for (long c = 0; c < width; c++) lanes[l][c] += lanes[l + half][c];
    for (long c = 0; c < width; c++) {
        double sum = lanes[0][c] / job->divisor;
        job->sums[row * inner + first + c] = CANONICAL(sum);
    }
}

#define FOR_KIND(function, job, task)                    \
    ((job)->kind == VALUES    ? function(VALUES, job, task) \
     : (job)->kind == SQUARES ? function(SQUARES, job, task) \
                              : function(PRODUCTS, job, task))

static void sum_part(const void *shared, long task) {
    const Sums *job = shared;
    job->inner == 1 ? FOR_KIND(sum_rows, job, task) : FOR_KIND(sum_columns, job, task);
}

EXPORTED void sums(int kind, long outer, long n, long inner, int threads, double divisor,
                   double *sums, const real *x, const real *y, const double *centers) {
    Sums job = {kind, outer, n, inner, pieces(TASK, n + 1), divisor, sums, x, y, centers};
    long tasks = inner == 1 ? pieces(outer, job.rows_per_task) : outer * pieces(inner, COLUMNS);
    run_tasks(sum_part, &job, tasks, outer * n * inner > TASK ? threads : 1);
}

enum Form { PLAIN, LOGARITHMS, OF_ATTENTION }; /* in the last, a row of -inf gives zeros */

typedef struct {
    enum Form form;
    long rows, n, rows_per_task;
    real *out, *log_sums;
    const real *x;
} Softmax;

INLINE real largest_of(const real *x, long n) {
    real lanes[LANES], largest = -INF;
    long i = 0;
    for (int l = 0; l < LANES; l++) lanes[l] = -INF;
    for (; i + LANES <= n; i += LANES)
        _Pragma("GCC unroll 1") for (int l = 0; l < LANES; l++)
            lanes[l] = x[i + l] > lanes[l] ? x[i + l] : lanes[l];
    for (int l = 0; l < LANES; l++) largest = lanes[l] > largest ? lanes[l] : largest;
    for (; i < n; i++) largest = x[i] > largest ? x[i] : largest;
    return largest + 0;
}

static void softmax_part(const void *shared, long task) {
    const Softmax *job = shared;
    long first = task * job->rows_per_task, end = smaller(first + job->rows_per_task, job->rows);
    for (long row = first, n = job->n; row < end; row++) {
        const real *x = job->x + row * n;
        real *out = job->out + row * n, largest = largest_of(x, n);
        largest = job->form == OF_ATTENTION && largest == -INF ? 0 : largest;
        INDEPENDENT for (long i = 0; i < n; i++) out[i] = real_exp(x[i] - largest);
        double sum = sum_of_row(VALUES, out, out, 0, n);
        sum = sum == 0 ? 1 : sum;
        real scale = 1 / sum, log_sum = job->form == PLAIN ? 0 : log64(sum);
        INDEPENDENT for (long i = 0; i < n; i++) {
            real y = job->form == LOGARITHMS ? x[i] - largest - log_sum : out[i] * scale;
            out[i] = CANONICAL(y);
        }
        if (job->log_sums) job->log_sums[row] = CANONICAL(largest + log_sum);
    }
}

/* `out` must not be `x` if the form is LOGARITHMS. */
EXPORTED void softmax(int form, long rows, long n, int threads, real *out, real *log_sums,
                      const real *x) {
    Softmax job = {form, rows, n, pieces(TASK / 4, n + 1), out, log_sums, x};
    run_tasks(softmax_part, &job, pieces(rows, job.rows_per_task), threads);
}
