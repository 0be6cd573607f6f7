// Does one operation of operations.py through the C library, in ways that Python does not use.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int put(FILE *file, const char *text) {
    return !file || fputs(text, file) < 0 || fclose(file);
}

int main(int count, char **words) {
    const char *kind = words[1], *path = words[2], *other = words[3], *text = words[4];
    size_t size = strlen(text);
#define IF(name) if (!strcmp(kind, name))
    IF("write") return put(fopen(path, "w"), text);
    IF("append") return put(fopen(path, "a"), text);
    IF("update") return put(fdopen(open(path, O_RDWR), "r+"), text);
    IF("print") return dprintf(open(path, O_RDWR), "%s%.0f", text, 1.0) < 0;
    IF("map") {
        int file = open(path, O_RDWR);
        if (file < 0 || lseek(file, 0, SEEK_END) < size) return 1;
        memcpy(mmap(NULL, size, PROT_WRITE, MAP_SHARED, file, 0), text, size);
        return 0;
    }
    IF("replace") {
        char temporary[] = "temporary-XXXXXX";
        write(mkstemp(temporary), text, size);
        return rename(temporary, path) && !unlink(temporary);
    }
    IF("truncate") return !!truncate(path, 3);
    IF("remove") return !!remove(path);
    IF("rename") return !!syscall(SYS_renameat2, AT_FDCWD, path, AT_FDCWD, other, 0);
    IF("exchange") return !!renameat2(AT_FDCWD, path, AT_FDCWD, other, RENAME_EXCHANGE);
    IF("link") return !!linkat(AT_FDCWD, path, AT_FDCWD, other, 0);
    IF("chmod") return !!fchmod(open(path, O_RDONLY), 0700);
    return 2;
}
