// Files that are open for reading and writing. Most are only read, as a database often is, so the
// check copies one only at its first write.
#pragma once
#include "messages.h"

enum { MAX_DEFERRED = 1024 };

static struct {
    unsigned long device, inode;  // the inode is 0 in a free slot
} deferred[MAX_DEFERRED];
static int slots_used;

static bool is_open_both_ways(int descriptor, struct stat *status) {
    long flags = SYS(fcntl, descriptor, F_GETFL, 0, 0);
    return flags >= 0 && (flags & O_ACCMODE) == O_RDWR && !SYS(fstat, descriptor, status, 0, 0) &&
           S_ISREG(status->st_mode);
}

static int slot_of(const struct stat *status) {
    for (int slot = 0; slot < slots_used && slot < MAX_DEFERRED; slot++)
        if (deferred[slot].inode == status->st_ino && deferred[slot].device == status->st_dev)
            return slot;
    return -1;
}

static struct change ask_to_write(int descriptor, const struct stat *status) {
    char path[PATH_MAX], file[48], *end = put_number(file, status->st_dev);
    *end++ = ' ';
    put_number(end, status->st_ino);
    resolve(descriptor, NULL, true, path);
    return ask("write", path, file);
}

static void defer(int descriptor) {
    struct stat status;
    if (!is_open_both_ways(descriptor, &status) || slot_of(&status) >= 0) return;
    if (slots_used < MAX_DEFERRED) {
        int slot = __atomic_fetch_add(&slots_used, 1, __ATOMIC_SEQ_CST);
        if (slot < MAX_DEFERRED) {
            deferred[slot].device = status.st_dev;
            __atomic_store_n(&deferred[slot].inode, status.st_ino, __ATOMIC_SEQ_CST);
            return;
        }
    }
    if (ask_to_write(descriptor, &status).error) end_the_process();
}

static struct change before_write(int descriptor) {
    struct stat status;
    int slot = slots_used && is_open_both_ways(descriptor, &status) ? slot_of(&status) : -1;
    if (slot < 0) return NOTHING;
    struct change change = ask_to_write(descriptor, &status);
    if (!change.error) deferred[slot].inode = 0;
    return change;
}

// A program may write to an inherited descriptor through stdio, which no hook sees.
static void count_inherited_as_written(void) {
    char entries[2048] __attribute__((aligned(8)));
    long folder = SYS(openat, AT_FDCWD, "/proc/self/fd", O_RDONLY | O_CLOEXEC, 0), size;
    while ((size = SYS(getdents64, folder, entries, sizeof entries, 0)) > 0)
        for (char *entry = entries; entry < entries + size; entry += *(short *)(entry + 16)) {
            struct stat status;
            const char *name = entry + 19;
            if (*name != '.' && is_open_both_ways(atoi(name), &status))
                ask_to_write(atoi(name), &status);
        }
    SYS(close, folder, 0, 0, 0);
}
