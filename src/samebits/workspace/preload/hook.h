// Defines a function that stands in for the C library's.
//
// Every hooked function takes at most six integers or pointers, which travel in registers. So one
// signature serves them all, and a hook says only what its arguments `a` to `f` mean.
#pragma once
#include "system.h"

typedef long (*function)(long, ...);

static long unavailable(long unused, ...) { return as_the_library_returns(-ENOSYS); }

static function find(const char *name) {
    function found = (function)dlsym(RTLD_NEXT, name);
    return found ? found : (dlerror(), unavailable);
}

// The real function is looked up at the start, since dlsym takes the loader's lock.
#define DEFINE(name)                                                     \
    static function next_##name;                                         \
    __attribute__((constructor)) static void find_##name(void) {         \
        next_##name = find(#name);                                       \
    }                                                                    \
    long hook_##name(long, long, long, long, long, long) __asm__(#name); \
    long hook_##name(long a, long b, long c, long d, long e, long f)

// Another library's constructor may run before ours.
#define NEXT(name) (next_##name ? next_##name : find(#name))

#define A ((char *)a)
#define B ((char *)b)
#define C ((char *)c)
#define D ((char *)d)
