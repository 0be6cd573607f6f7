/* What all the kernels share. The library is compiled once for each precision and instruction set.
 *
 * The compiler may vectorise, but never fuse or reorder, so each build computes the same bits.
 */
#pragma once

#include <stdint.h>
#include <string.h>

#if BITS == 32
typedef float real;
#else
typedef double real;
#endif

#define EXPORTED __attribute__((visibility("default")))
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32")
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

#define BY_TYPE(x, name) _Generic((x), float: __builtin_##name##f, default: __builtin_##name)
#define fused(a, b, c) BY_TYPE(a, fma)(a, b, c)
#define root(x) BY_TYPE(x, sqrt)(x)
#define magnitude(x) BY_TYPE(x, fabs)(x)
#define with_sign(x, y) BY_TYPE(x, copysign)(x, y)
#define INF __builtin_inff()
#define NOT_A_NUMBER __builtin_nanf("")

/* Processors differ in the sign and payload of a NaN, so only one is ever stored. */
#define CANONICAL(x) ((x) != (x) ? NOT_A_NUMBER : (x))

INLINE long smaller(long a, long b) { return a < b ? a : b; }
INLINE long pieces(long whole, long size) { return (whole + size - 1) / size; }

/* Call task(job, 0) to task(job, count - 1) in any order, on this many threads. */
typedef void Task(const void *job, long index);
void run_tasks(Task *task, const void *job, long count, int threads);
