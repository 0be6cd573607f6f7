/* out[batch, m, n] = the sum over k of a[batch, m, k] * b[batch, n, k], plus bias[batch, m, n].
 *
 * Each of the four indices may stand for several axes with any strides, so a convolution is one too.
 * A vector holds several outputs, and never several terms: its width cannot change a result.
 */
#include "common.h"

#if defined(SCALAR)
enum { BYTES = sizeof(real), VECTORS = 2 };
#elif defined(__AVX512F__)
enum { BYTES = 64, VECTORS = 4 };
#elif defined(__AVX2__)
enum { BYTES = 32, VECTORS = 2 };
#else
enum { BYTES = 16, VECTORS = 4 };
#endif

enum {
    BLOCK = 256, /* terms in one chain. Unlike the sizes below, it is part of the definition. */
    LANES = BYTES / sizeof(real),
    ROWS = 6, COLUMNS = VECTORS * LANES, /* a tile, which fills the registers */
    MOST_ROWS = 128 * ROWS, MOST_COLUMNS = 256, /* of one task */
    AXES = 8,
};
enum { A, B, OUT, BIAS, OPERANDS };

typedef real Vector __attribute__((vector_size(BYTES), aligned(sizeof(real))));
typedef real Four __attribute__((vector_size(4 * sizeof(real)), aligned(sizeof(real))));

typedef struct {
    long size, dims, sizes[AXES], strides[OPERANDS][AXES]; /* the innermost axis first */
} Index;

typedef struct {
    Index batch, m, n, k;
} Layout;

typedef struct {
    const Layout *layout;
    const real *a, *b, *bias;
    real *out;
    long rows, columns; /* of each task */
} Job;

EXPORTED const long lanes = LANES;

/* List where an operand has the values `first` and on of an index. */
static void list_offsets(long *offsets, const Index *index, int operand, long first, long count) {
    const long *strides = index->strides[operand];
    for (long done = 0, run; done < count; done += run) {
        long rest = first + done, start = 0;
        run = smaller(count - done, index->sizes[0] - rest % index->sizes[0]);
        for (int dim = 0; dim < index->dims; rest /= index->sizes[dim++])
            start += rest % index->sizes[dim] * strides[dim];
        for (long i = 0; i < run; i++) offsets[done + i] = start + i * strides[0];
    }
}

INLINE int are_adjacent(const long *offsets, long count) {
    long gaps = 0;
    for (long i = 1; i < count; i++) gaps |= offsets[i] - offsets[0] - i;
    return !gaps;
}

/* Copy four columns of b into a panel, which is [terms, COLUMNS]. */
INLINE void pack_four(real *panel, const real *b, const long *n, const long *k, long terms) {
    const real *b0 = b + n[0], *b1 = b + n[1], *b2 = b + n[2], *b3 = b + n[3];
    if (are_adjacent(n, 4)) {
        for (long t = 0; t < terms; t++) *(Four *)(panel + t * COLUMNS) = *(const Four *)(b0 + k[t]);
        return;
    }
    for (long t = 0; t < terms; t++)
        *(Four *)(panel + t * COLUMNS) = (Four){b0[k[t]], b1[k[t]], b2[k[t]], b3[k[t]]};
}

static void pack(real *panels, const real *b, const long *n, long columns, const long *k, long terms) {
    long first = 0, whole = columns / COLUMNS * COLUMNS;
    if (are_adjacent(n, whole))  /* read each row of b in one go */
        for (long t = 0; t < terms; t++)
            for (first = 0; first < whole; first += COLUMNS)
                memcpy(panels + first * terms + t * COLUMNS, b + k[t] + n[0] + first, sizeof(real[COLUMNS]));
    for (; first < columns; first += COLUMNS) {
        real *panel = panels + first * terms;
        long width = smaller(COLUMNS, columns - first), j = 0;
        if (width == COLUMNS && are_adjacent(n + first, COLUMNS)) {
            for (long t = 0; t < terms; t++)
                memcpy(panel + t * COLUMNS, b + k[t] + n[first], sizeof(real[COLUMNS]));
            continue;
        }
        if (width < COLUMNS) memset(panel, 0, terms * sizeof(real[COLUMNS]));
        for (; j + 4 <= width; j += 4) pack_four(panel + j, b, n + first + j, k, terms);
        for (; j < width; j++)
            for (long t = 0; t < terms; t++) panel[t * COLUMNS + j] = b[n[first + j] + k[t]];
    }
}

#if defined(SCALAR)
#define multiply_add(x, y, z) ((Vector){fused(x, (y)[0], (z)[0])})
#elif defined(__x86_64__)
#include <immintrin.h>
#if defined(__AVX512F__)
#define INTRINSIC(name) _mm512_##name
#else
#define INTRINSIC(name) _mm256_##name
#endif
#if BITS == 32
#define multiply_add(x, y, z) INTRINSIC(fmadd_ps)(INTRINSIC(set1_ps)(x), y, z)
#else
#define multiply_add(x, y, z) INTRINSIC(fmadd_pd)(INTRINSIC(set1_pd)(x), y, z)
#endif
#else
#include <arm_neon.h>
#if BITS == 32
#define multiply_add(x, y, z) vfmaq_n_f32(z, y, x)
#else
#define multiply_add(x, y, z) vfmaq_n_f64(z, y, x)
#endif
#endif

typedef real Tile[ROWS][COLUMNS];

/* One chain for each output of a tile. */
INLINE void chain(int vectors, Tile tile, const real *const *rows, const long *k, const real *panel,
                  long terms) {
    Vector sums[ROWS][VECTORS] = {0};
    _Pragma("GCC unroll 4") for (long t = 0; t < terms; t++)
        UNROLLED for (int i = 0; i < ROWS; i++)
            UNROLLED for (int v = 0; v < vectors; v++)
                sums[i][v] = multiply_add(rows[i][k[t]], ((const Vector *)(panel + t * COLUMNS))[v], sums[i][v]);
    UNROLLED for (int i = 0; i < ROWS; i++)
        UNROLLED for (int v = 0; v < vectors; v++) ((Vector *)tile[i])[v] = sums[i][v];
}

static __attribute__((noinline)) void multiply(Tile tile, const real *const *rows, const long *k,
                                               const real *panel, long terms, long width) {
    if (width <= LANES)
        chain(1, tile, rows, k, panel, terms);
    else if (width <= 2 * LANES)
        chain(2, tile, rows, k, panel, terms);
    else
        chain(VECTORS, tile, rows, k, panel, terms);
}

/* Add to a tile what lies in memory at these rows and columns. */
INLINE void add_from(Tile tile, const real *from, const long *m, long height, const long *n, long width,
                     int is_dense) {
    for (long i = 0; i < height; i++)
        if (is_dense)
            for (int v = 0; v < VECTORS; v++) ((Vector *)tile[i])[v] += ((const Vector *)(from + m[i] + n[0]))[v];
        else
            for (long j = 0; j < width; j++) tile[i][j] += from[m[i] + n[j]];
}

INLINE void store(real *out, Tile tile, const long *m, long height, const long *n, long width,
                  int is_dense) {
    for (long i = 0; i < height; i++) {
        real *row = out + m[i];
        if (is_dense)
            INDEPENDENT for (long j = 0; j < COLUMNS; j++) row[n[0] + j] = CANONICAL(tile[i][j]);
        else
            for (long j = 0; j < width; j++) row[n[j]] = CANONICAL(tile[i][j]);
    }
}

static void contract_part(const void *shared, long task) {
    static _Thread_local real space[MOST_COLUMNS * BLOCK] __attribute__((aligned(64)));
    const Job *job = shared;
    const Layout *layout = job->layout;
    long down = pieces(layout->m.size, job->rows), across = pieces(layout->n.size, job->columns);
    long top = task % down * job->rows, left = task / down % across * job->columns;
    long rows = smaller(job->rows, layout->m.size - top);
    long columns = smaller(job->columns, layout->n.size - left);

    long start[OPERANDS], m[OPERANDS][MOST_ROWS], n[OPERANDS][MOST_COLUMNS], k[2][BLOCK], in_copy[BLOCK];
    char is_dense[OPERANDS][MOST_COLUMNS / COLUMNS];
    for (int operand = 0; operand < (job->bias ? OPERANDS : BIAS); operand++) {
        list_offsets(start + operand, &layout->batch, operand, task / down / across, 1);
        if (operand != B) list_offsets(m[operand], &layout->m, operand, top, rows);
        if (operand != A) list_offsets(n[operand], &layout->n, operand, left, columns);
        for (long j = 0; operand >= OUT && j < columns; j += COLUMNS)
            is_dense[operand][j / COLUMNS] = j + COLUMNS <= columns && are_adjacent(n[operand] + j, COLUMNS);
    }
    real *panels = space, *out = job->out + start[OUT], copy[BLOCK][ROWS];
    /* Terms that lie far apart would push each other out of the cache. */
    int copies_a = layout->k.strides[A][0] > 16 && columns > COLUMNS;
    for (long t = 0; copies_a && t < BLOCK; t++) in_copy[t] = t * ROWS;

    for (long first = 0; first == 0 || first < layout->k.size; first += BLOCK) {
        long terms = smaller(BLOCK, layout->k.size - first);
        int adds_bias = job->bias && first + terms == layout->k.size;
        list_offsets(k[A], &layout->k, A, first, terms);
        list_offsets(k[B], &layout->k, B, first, terms);
        pack(panels, job->b + start[B], n[B], columns, k[B], terms);
        for (long i = 0; i < rows; i += ROWS) {
            long height = smaller(ROWS, rows - i);
            const real *a[ROWS];
            for (int r = 0; r < ROWS; r++) a[r] = job->a + start[A] + m[A][i + smaller(r, height - 1)];
            for (long t = 0; copies_a && t < terms; t++)
                UNROLLED for (int r = 0; r < ROWS; r++) copy[t][r] = a[r][k[A][t]];
            for (int r = 0; copies_a && r < ROWS; r++) a[r] = copy[0] + r;
            for (long j = 0; j < columns; j += COLUMNS) {
                long width = smaller(COLUMNS, columns - j);
                int is_out_dense = is_dense[OUT][j / COLUMNS];
                Tile tile;
                for (int r = 0; r < height; r++) __builtin_prefetch(out + m[OUT][i + r] + n[OUT][j], 1);
                multiply(tile, a, copies_a ? in_copy : k[A], panels + j * terms, terms, width);
                if (first) add_from(tile, out, m[OUT] + i, height, n[OUT] + j, width, is_out_dense);
                if (adds_bias)
                    add_from(tile, job->bias + start[BIAS], m[BIAS] + i, height, n[BIAS] + j, width, is_dense[BIAS][j / COLUMNS]);
                store(out, tile, m[OUT] + i, height, n[OUT] + j, width, is_out_dense);
            }
        }
    }
}

/* The size of each of so many parts of a whole, in multiples of a unit. */
static long part_of(long whole, long parts, long unit) { return pieces(pieces(whole, parts), unit) * unit; }

EXPORTED void contract(const Layout *layout, int threads, real *out, const real *a, const real *b,
                       const real *bias) {
    long batch = layout->batch.size, m = layout->m.size, n = layout->n.size;
    long down = pieces(m, MOST_ROWS), across = pieces(n, MOST_COLUMNS);
    if (!batch || !m || !n) return;
    if (batch * m * n * layout->k.size < 1 << 18) threads = 1;
    /* Split further until the threads get equal shares. */
    while (batch * down * across % threads && batch * down * across < 8 * threads)
        m / down > 2 * n / across || n / across <= COLUMNS ? down++ : across++;
    Job job = {layout, a, b, bias, out, part_of(m, down, ROWS), part_of(n, across, COLUMNS)};
    run_tasks(contract_part, &job, batch * pieces(m, job.rows) * pieces(n, job.columns), threads);
}
