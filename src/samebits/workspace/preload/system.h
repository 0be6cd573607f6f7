// System calls and paths, without the C library's help.
//
// The hooks run in signal handlers, after vfork and inside allocators. So they take no lock,
// allocate nothing, and make their own system calls, which also leaves errno alone.
#pragma once
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#define HERE AT_FDCWD

extern char **environ;

static long system_call(long number, long a, long b, long c, long d, long e, long f) {
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                     x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e,
                     x5 __asm__("x5") = f;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
#else
#error "only x86-64 and ARM64 are supported"
#endif
}

// Gives the result, or a negative errno.
static long uninterrupted(long number, long a, long b, long c, long d) {
    long result;
    do result = system_call(number, a, b, c, d, 0, 0);
    while (result == -EINTR);
    return result;
}
#define SYS(name, a, b, c, d) uninterrupted(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d))

static long as_the_library_returns(long result) {
    if (result >= 0 || result < -4095) return result;
    errno = -result;
    return -1;
}

static bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

static char *put_number(char *end, unsigned long number) {
    if (number > 9) end = put_number(end, number / 10);
    *end++ = '0' + number % 10;
    *end = 0;
    return end;
}

static bool path_of(int descriptor, char path[PATH_MAX]) {
    char link[48] = "/proc/self/fd/";
    put_number(link + strlen(link), descriptor);
    long length = descriptor == AT_FDCWD ? SYS(getcwd, path, PATH_MAX, 0, 0) - 1
                                         : SYS(readlinkat, AT_FDCWD, link, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = 0;
    return path[0] == '/';
}

// Writes the absolute path, or an empty one if the call can change no file, and gives the mode of
// what is there. It is done here because /dev/stdout or /proc/self mean something else elsewhere.
static mode_t resolve(int folder, const char *name, bool follows, char path[PATH_MAX]) {
    struct stat status = {0};
    bool is_descriptor = !name || !*name;
    int flags = O_PATH | O_CLOEXEC | (follows ? 0 : O_NOFOLLOW);
    long found = is_descriptor ? folder : SYS(openat, folder, name, flags, 0);
    path[0] = 0;
    if (found >= 0) {
        SYS(fstat, found, &status, 0, 0);
        if (!status.st_nlink || !path_of(found, path)) path[0] = 0;
        if (!is_descriptor) SYS(close, found, 0, 0, 0);
    } else if (!is_descriptor && found != -EFAULT && (*name == '/' || path_of(folder, path))) {
        if (*name != '/') strcat(path, "/");
        strncat(path, name, PATH_MAX - 1 - strlen(path));
    }
    return status.st_mode;
}

static const char *variable(char *const *environment, const char *start) {
    for (; environment && *environment; environment++)
        if (starts_with(*environment, start)) return *environment + strlen(start);
    return NULL;
}
