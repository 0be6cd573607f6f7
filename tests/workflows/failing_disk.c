// Preloaded into every process of a test. Numbers the writes under the folder FAIL_UNDER, across
// processes, and fails those from FAIL_FROM to FAIL_TO with FAIL_ERRNO.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static long setting(const char *name) { return atol(getenv(name)); }

static int fails_at(const char *path) {
    const char *under = getenv("FAIL_UNDER");
    if (!under || strncmp(path, under, strlen(under))) return 0;
    int counter = syscall(SYS_openat, AT_FDCWD, getenv("FAIL_COUNTER"), O_WRONLY | O_APPEND);
    syscall(SYS_write, counter, ".", 1);
    long nth = lseek(counter, 0, SEEK_CUR);
    close(counter);
    if (nth < setting("FAIL_FROM") || nth > setting("FAIL_TO")) return 0;
    errno = setting("FAIL_ERRNO");
    return 1;
}

static int fails_on(int descriptor) {
    char link[64], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) > 0 && fails_at(path);
}

static int fails_to_make(const char *path) {
    char whole[8192] = {0};
    if (path[0] != '/' && getcwd(whole, 4096)) strcat(whole, "/");
    strncat(whole, path, 4000);
    return access(path, F_OK) && fails_at(whole);
}

ssize_t write(int descriptor, const void *data, size_t size) {
    return fails_on(descriptor) ? -1 : REAL(write)(descriptor, data, size);
}

ssize_t sendfile64(int target, int source, off64_t *offset, size_t size) {
    return fails_on(target) ? -1 : REAL(sendfile64)(target, source, offset, size);
}

int mkdir(const char *path, mode_t mode) {
    return fails_to_make(path) ? -1 : REAL(mkdir)(path, mode);
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    return flags & O_CREAT && fails_to_make(path) ? -1 : REAL(open64)(path, flags, mode);
}
