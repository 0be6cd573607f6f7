// Carries this library into the programs that a process starts.
#pragma once
#include "hook.h"
#include "messages.h"

#define PRELOAD "LD_PRELOAD="

static const char *library;  // its path, in a process that is being checked

static size_t length_of(char *const *list) {
    size_t length = 0;
    while (list && list[length]) length++;
    return length;
}

static size_t preload_size(char *const *environment) {
    const char *theirs = variable(environment, PRELOAD);
    return sizeof PRELOAD + (theirs ? strlen(theirs) : 0) + 1 + strlen(library);
}

// Writes the variable with this library after those that the program chose.
static char *preload_variable(char *const *environment, char *preload) {
    const char *theirs = variable(environment, PRELOAD);
    strcat(strcpy(preload, PRELOAD), theirs ? theirs : "");
    if (!strstr(preload, library)) strcat(strcat(preload, theirs && *theirs ? ":" : ""), library);
    return preload;
}

// The check warns of a program that will not load this library.
static void tell_of_program(int folder, const char *name, bool searches) {
    char path[PATH_MAX];
    const char *folders = variable(environ, "PATH=");
    if (!searches || !name || strchr(name, '/')) {
        if (S_ISREG(resolve(folder, name, true, path))) ask("execute", path, "");
        return;
    }
    while (folders && *folders) {
        size_t length = strcspn(folders, ":");
        if (length + strlen(name) + 2 < PATH_MAX) {
            strcat(strcpy((char *)memcpy(path, folders, length) + length, length ? "/" : ""), name);
            if (!SYS(faccessat, HERE, path, 1, 0)) return tell_of_program(HERE, path, false);
        }
        folders += length + (folders[length] == ':');
    }
}

// Calls `next` with our variables put back into the environment at `position`, as `env -i` and
// `LD_PRELOAD=libtcmalloc.so` would drop them.
static long launch(function next, long arguments[6], int position) {
    char *const *given = (char *const *)arguments[position];
    char *environment[length_of(given) + 3], preload[preload_size(given)], **end = environment;
    if (!variable(given, GUARDS)) *end++ = guards;
    *end++ = preload_variable(given, preload);
    for (; given && *given; given++)
        if (!starts_with(*given, PRELOAD)) *end++ = *given;
    *end = NULL;
    arguments[position] = (long)environment;
    return next(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]);
}

#define HOOK_LAUNCH(name, position, folder, program, searches)           \
    DEFINE(name) {                                                       \
        if (!library) return NEXT(name)(a, b, c, d, e, f);               \
        tell_of_program(folder, program, searches);                      \
        return launch(NEXT(name), (long[]){a, b, c, d, e, f}, position); \
    }
HOOK_LAUNCH(execve, 2, HERE, A, false)
HOOK_LAUNCH(execvpe, 2, HERE, A, true)
HOOK_LAUNCH(execveat, 3, a, B, false)
HOOK_LAUNCH(fexecve, 2, a, NULL, false)
HOOK_LAUNCH(posix_spawn, 5, HERE, B, false)
HOOK_LAUNCH(posix_spawnp, 5, HERE, B, true)
DEFINE(execv) { return hook_execve(a, b, (long)environ, 0, 0, 0); }
DEFINE(execvp) { return hook_execvpe(a, b, (long)environ, 0, 0, 0); }

#define HOOK_LAUNCH_LIST(name, hook, environment)                                       \
    long hook_##name(long, char *, ...) __asm__(#name);                                 \
    long hook_##name(long program, char *first, ...) {                                  \
        va_list rest;                                                                   \
        size_t count = 1;                                                               \
        va_start(rest, first);                                                          \
        for (char *word = first; word; word = va_arg(rest, char *)) count++;            \
        va_end(rest);                                                                   \
        char *words[count];                                                             \
        va_start(rest, first);                                                          \
        for (size_t i = 0; i < count; i++) words[i] = i ? va_arg(rest, char *) : first; \
        long variables = (long)(environment);                                           \
        va_end(rest);                                                                   \
        return hook(program, (long)words, variables, 0, 0, 0);                          \
    }
HOOK_LAUNCH_LIST(execl, hook_execve, environ)
HOOK_LAUNCH_LIST(execlp, hook_execvpe, environ)
HOOK_LAUNCH_LIST(execle, hook_execve, va_arg(rest, char **))

// These take the process's own environment, and may allocate.
#define HOOK_SHELL(name)                                                                      \
    DEFINE(name) {                                                                            \
        if (library) {                                                                        \
            tell_of_program(HERE, "/bin/sh", false);                                          \
            char preload[preload_size(environ)];                                              \
            setenv("LD_PRELOAD", preload_variable(environ, preload) + strlen(PRELOAD), true); \
            setenv("SAMEBITS_GUARDS", guards + strlen(GUARDS), false);                        \
        }                                                                                     \
        return NEXT(name)(a, b);                                                              \
    }
HOOK_SHELL(system)
HOOK_SHELL(popen)
