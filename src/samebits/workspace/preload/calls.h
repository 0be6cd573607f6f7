// What to say before and after each kind of call.
#pragma once
#include "deferred.h"

enum { NO_REPLACE = 1, EXCHANGE = 2 };  // renameat2's flags

// `descriptor` is what an open gave.
static void after(struct change change, bool has_worked, int descriptor) {
    while (change.count--) {
        int socket = change.sockets[change.count];
        char word = has_worked ? '1' : '0';
        system_call(SYS_sendto, socket, (long)&word, 1, MSG_NOSIGNAL, 0, 0);
        SYS(read, socket, &word, 1, 0);
        SYS(close, socket, 0, 0, 0);
    }
    if (has_worked && change.is_deferred) defer(descriptor);
    if (has_worked && change.is_read) tell_of_read(descriptor);
}

static struct change before(const char *action, int folder, const char *name, bool follows) {
    char path[PATH_MAX];
    resolve(folder, name, follows, path);
    return ask(action, path, "");
}

static struct change before_two(const char *action, int folder, const char *name, bool follows,
                                int other_folder, const char *other_name) {
    char path[PATH_MAX], other[PATH_MAX];
    resolve(folder, name, follows, path);
    resolve(other_folder, other_name, false, other);
    return *other ? ask(action, path, other) : NOTHING;
}

static struct change before_open(int folder, const char *name, int flags, bool can_defer) {
    char path[PATH_MAX];
    int access = flags & O_ACCMODE;
    struct change change = NOTHING;
    if (flags & (O_PATH | O_DIRECTORY) || !name || !*name) return change;
    if (access != O_RDONLY || flags & (O_CREAT | O_TRUNC)) {
        mode_t found = resolve(folder, name, !(flags & (O_NOFOLLOW | O_EXCL)), path);
        bool will_fail = found ? (flags & O_CREAT && flags & O_EXCL) : !(flags & O_CREAT);
        if (will_fail || (found && !S_ISREG(found))) return change;
        if (access != O_RDONLY || flags & O_TRUNC || !found) {
            const char *action = flags & O_TRUNC                 ? "rewrite"
                                 : access == O_RDONLY            ? "create"
                                 : access == O_RDWR && can_defer ? "open"
                                 : flags & O_APPEND              ? "append"
                                                                 : "update";
            change = ask(action, path, "");
        }
        if (!found) return change;
    }
    change.is_read = access != O_WRONLY && !(flags & O_TRUNC);
    return change;
}

static struct change before_stream(const char *name, const char *mode) {
    int flags = strchr(mode, '+') ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
    if (*mode != 'r') flags |= O_CREAT | (*mode == 'a' ? O_APPEND : O_TRUNC);
    return before_open(AT_FDCWD, name, flags | (strchr(mode, 'x') ? O_EXCL : 0), false);
}

static struct change before_rename(int from, const char *old, int to, const char *new, int flags) {
    struct stat status;
    if (flags & NO_REPLACE && !SYS(newfstatat, to, new, &status, AT_SYMLINK_NOFOLLOW))
        return NOTHING;
    return before_two(flags & EXCHANGE ? "exchange" : "rename", from, old, false, to, new);
}

static struct change before_map(int protection, int flags, int descriptor) {
    bool writes = protection & PROT_WRITE && flags & MAP_SHARED && !(flags & MAP_ANONYMOUS);
    return writes ? before_write(descriptor) : NOTHING;
}

static struct change before_becoming(int user) {
    bool is_another = user > 0 && user != SYS(geteuid, 0, 0, 0, 0);
    return is_another ? before("user", HERE, "/proc/self/exe", true) : NOTHING;
}

static struct change before_system_call(long number, long a, long b, long c, long d, long e) {
    const char *first = (char *)a, *second = (char *)b;
    switch (number) {
#ifdef SYS_open
    case SYS_open: return before_open(AT_FDCWD, first, b, false);
    case SYS_rename: return before_rename(AT_FDCWD, first, AT_FDCWD, second, 0);
    case SYS_unlink: return before("remove", AT_FDCWD, first, false);
#endif
#ifdef SYS_openat2
    case SYS_openat2: return c ? before_open(a, second, *(long *)c, false) : NOTHING;
#endif
    case SYS_openat: return before_open(a, second, c, false);
    case SYS_renameat: return before_rename(a, second, c, (char *)d, 0);
    case SYS_renameat2: return before_rename(a, second, c, (char *)d, e);
    case SYS_unlinkat: return before("remove", a, second, false);
    case SYS_truncate: return before("truncate", AT_FDCWD, first, true);
    case SYS_write: case SYS_writev: case SYS_pwrite64: case SYS_ftruncate: return before_write(a);
    case SYS_copy_file_range: return before_write(c);
    case SYS_mmap: return before_map(c, d, e);
    default: return NOTHING;
    }
}
