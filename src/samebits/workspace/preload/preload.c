// The library that is preloaded into every process of a checked program. Before a function of the
// C library changes a file, it tells the check and waits. It decides nothing itself.
#include "calls.h"
#include "hook.h"
#include "launch.h"

enum { CLONE_FILE = 0x40049409, CLONE_RANGE = 0x4020940d };  // ioctl's requests

#define FOLLOWS(flags) (!((flags) & AT_SYMLINK_NOFOLLOW))

#define GUARDED(name, announcement, call, failure, worked, descriptor)       \
    DEFINE(name) {                                                           \
        struct change change = is_checked() ? (announcement) : NOTHING;      \
        long result = change.error ? (errno = change.error, failure) : call; \
        after(change, worked, descriptor);                                   \
        return result;                                                       \
    }
#define HOOK(name, announcement) \
    GUARDED(name, announcement, NEXT(name)(a, b, c, d, e, f), -1, (int)result >= 0, result)
#define HOOK_AND_64(name, announcement) HOOK(name, announcement) HOOK(name##64, announcement)

int descriptor_of(long stream) __asm__("fileno");
#define HOOK_STREAM(name, announcement) \
    GUARDED(name, announcement, NEXT(name)(a, b, c), 0, result, result ? descriptor_of(result) : -1)

HOOK_AND_64(open, before_open(HERE, A, b, true))
HOOK_AND_64(openat, before_open(a, B, c, true))
HOOK_AND_64(creat, before_open(HERE, A, O_WRONLY | O_CREAT | O_TRUNC, true))
HOOK(__open_2, before_open(HERE, A, b, true))
HOOK(__open64_2, before_open(HERE, A, b, true))
HOOK(__openat_2, before_open(a, B, c, true))
HOOK(__openat64_2, before_open(a, B, c, true))
HOOK_STREAM(fopen, before_stream(A, B))
HOOK_STREAM(fopen64, before_stream(A, B))
HOOK_STREAM(freopen, before_stream(A, B))
HOOK_STREAM(freopen64, before_stream(A, B))

HOOK(write, before_write(a))
HOOK(writev, before_write(a))
HOOK_AND_64(pwrite, before_write(a))
HOOK_AND_64(pwritev, before_write(a))
HOOK(pwritev2, before_write(a))
HOOK(pwritev64v2, before_write(a))
HOOK_AND_64(ftruncate, before_write(a))
HOOK_AND_64(fallocate, before_write(a))
HOOK_AND_64(posix_fallocate, before_write(a))
HOOK_AND_64(sendfile, before_write(a))
HOOK_AND_64(aio_write, before_write(*(int *)a))
HOOK(copy_file_range, before_write(c))
HOOK(splice, before_write(c))
HOOK(ioctl, (int)b == CLONE_FILE || (int)b == CLONE_RANGE ? before_write(a) : NOTHING)
HOOK(vdprintf, before_write(a))
HOOK(__vdprintf_chk, before_write(a))
#define HOOK_PRINT(name, ...)                                 \
    int hook_##name(__VA_ARGS__, char *, ...) __asm__(#name); \
    int hook_##name(__VA_ARGS__, char *format, ...) {         \
        va_list rest;                                         \
        va_start(rest, format);                               \
        int result = print_list(descriptor, format, rest);    \
        va_end(rest);                                         \
        return result;                                        \
    }
int print_list(int, char *, va_list) __asm__("vdprintf");
HOOK_PRINT(dprintf, int descriptor)
HOOK_PRINT(__dprintf_chk, int descriptor, int strictness)
// From these on, stdio may write.
HOOK_STREAM(fdopen, *B == 'r' && !strchr(B, '+') ? NOTHING : before_write(a))
HOOK(dup2, (int)b <= 2 ? before_write(a) : NOTHING)
HOOK(dup3, (int)b <= 2 ? before_write(a) : NOTHING)

HOOK_AND_64(truncate, before("truncate", HERE, A, true))
HOOK(unlink, before("remove", HERE, A, false))
HOOK(unlinkat, before("remove", a, B, false))
HOOK(rmdir, before("remove", HERE, A, false))
HOOK(remove, before("remove", HERE, A, false))
HOOK(rename, before_rename(HERE, A, HERE, B, 0))
HOOK(renameat, before_rename(a, B, c, D, 0))
HOOK(renameat2, before_rename(a, B, c, D, e))
HOOK(link, before_two("link", HERE, A, false, HERE, B))
HOOK(linkat, before_two("link", a, B, e & AT_SYMLINK_FOLLOW, c, D))
HOOK(symlink, before("create", HERE, B, false))
HOOK(symlinkat, before("create", b, C, false))
HOOK(mkdir, before("create", HERE, A, false))
HOOK(mkdirat, before("create", a, B, false))
HOOK(mkfifo, before("create", HERE, A, false))
HOOK(mkfifoat, before("create", a, B, false))
HOOK(mknod, before("create", HERE, A, false))
HOOK(mknodat, before("create", a, B, false))

HOOK(chmod, before("attributes", HERE, A, true))
HOOK(lchmod, before("attributes", HERE, A, false))
HOOK(fchmod, before("attributes", a, NULL, true))
HOOK(fchmodat, before("attributes", a, B, FOLLOWS(d)))
HOOK(chown, before("attributes", HERE, A, true))
HOOK(lchown, before("attributes", HERE, A, false))
HOOK(fchown, before("attributes", a, NULL, true))
HOOK(fchownat, before("attributes", a, B, FOLLOWS(e)))
HOOK(utime, before("attributes", HERE, A, true))
HOOK(utimes, before("attributes", HERE, A, true))
HOOK(lutimes, before("attributes", HERE, A, false))
HOOK(futimes, before("attributes", a, NULL, true))
HOOK(futimens, before("attributes", a, NULL, true))
HOOK(futimesat, before("attributes", a, B, true))
HOOK(utimensat, before("attributes", a, B, FOLLOWS(d)))
HOOK(setxattr, before("attributes", HERE, A, true))
HOOK(lsetxattr, before("attributes", HERE, A, false))
HOOK(fsetxattr, before("attributes", a, NULL, true))
HOOK(removexattr, before("attributes", HERE, A, true))
HOOK(lremovexattr, before("attributes", HERE, A, false))
HOOK(fremovexattr, before("attributes", a, NULL, true))

HOOK(setuid, before_becoming(a))
HOOK(seteuid, before_becoming(a))
HOOK(setreuid, before_becoming(b))
HOOK(setresuid, before_becoming(b))

// AddressSanitizer otherwise refuses to start behind another library.
const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

// Allocators call these while they start, when dlsym, which allocates, would call them back.
static long map(function next, long a, long b, long c, long d, long e, long f) {
    if (next) return next(a, b, c, d, e, f);
    return as_the_library_returns(system_call(SYS_mmap, a, b, (int)c, (int)d, (int)e, f));
}
GUARDED(mmap, before_map(c, d, e), map(next_mmap, a, b, c, d, e, f), -1, true, -1)
GUARDED(mmap64, before_map(c, d, e), map(next_mmap64, a, b, c, d, e, f), -1, true, -1)

long hook_syscall(long, long, long, long, long, long, long) __asm__("syscall");
long hook_syscall(long number, long a, long b, long c, long d, long e, long f) {
    struct change change = is_checked() ? before_system_call(number, a, b, c, d, e) : NOTHING;
    long result = change.error ? -change.error : system_call(number, a, b, c, d, e, f);
    after(change, result >= 0, result);
    return as_the_library_returns(result);
}

// These choose the name themselves, so it can only be told afterwards.
#define HOOK_TEMPORARY(name, worked)                                                   \
    DEFINE(name) {                                                                     \
        long result = NEXT(name)(a, b, c);                                             \
        if (is_checked() && (worked)) after(before("made", HERE, A, false), true, -1); \
        return result;                                                                 \
    }
#define HOOK_TEMPORARY_FILE(name) \
    HOOK_TEMPORARY(name, (int)result >= 0) HOOK_TEMPORARY(name##64, (int)result >= 0)
HOOK_TEMPORARY_FILE(mkstemp)
HOOK_TEMPORARY_FILE(mkstemps)
HOOK_TEMPORARY_FILE(mkostemp)
HOOK_TEMPORARY_FILE(mkostemps)
HOOK_TEMPORARY(mkdtemp, result)

// The child opens it later, inside the C library, so nobody learns when that is over.
DEFINE(posix_spawn_file_actions_addopen) {
    char path[PATH_MAX];
    if (is_checked() && ((d & O_ACCMODE) != O_RDONLY || d & O_TRUNC)) {
        resolve(HERE, C, true, path);
        int error = ask("update unwatched", path, "").error;
        if (error) return error;
    }
    return NEXT(posix_spawn_file_actions_addopen)(a, b, c, d, e);
}

__attribute__((constructor)) static void begin(void) {
    Dl_info self;
    if (!is_checked()) return;
    if (dladdr(&library, &self)) library = self.dli_fname;
    count_inherited_as_written();
}
