// Tells the checks of a change, and waits until the original is safe. See protocol.py.
#pragma once
#include "system.h"

#define GUARDS "SAMEBITS_GUARDS="
enum { MAX_CHECKS = 4, HIGH_DESCRIPTOR = 200 };
enum { GO = 'g', GO_AND_REPORT = 'r', DEFERRED = 'd' };

static char guards[sizeof GUARDS + MAX_CHECKS * sizeof(struct sockaddr_un)];  // the variable
static struct sockaddr_un checks[MAX_CHECKS];  // the innermost first, when checks are nested
static int check_count;
static bool has_started;

static void start(void) {
    const char *addresses = has_started ? NULL : variable(environ, GUARDS);
    if (addresses && strlen(addresses) < sizeof guards - sizeof GUARDS) {
        strcat(strcpy(guards, GUARDS), addresses);
        for (int count = 0; *addresses && count < MAX_CHECKS; check_count = ++count) {
            size_t length = strcspn(addresses, ":");
            if (length >= sizeof checks->sun_path) break;
            checks[count].sun_family = AF_UNIX;
            memcpy(checks[count].sun_path, addresses, length);
            addresses += length + (addresses[length] == ':');
        }
    }
    has_started = environ != NULL;
}

static bool is_checked(void) {
    if (!has_started) start();  // another library's constructor may run before ours
    return check_count;
}

// A change that is under way.
struct change {
    int sockets[MAX_CHECKS], count;  // of the checks that want to hear how it went
    int error;                       // if not 0, the call must fail with it
    bool is_deferred, is_read;
};
static const struct change NOTHING;

static void end_the_process(void) {
    static const char words[] = "samebits: ended before a change to a file that was not safe\n";
    SYS(write, 2, words, sizeof words - 1, 0);
    SYS(exit_group, 1, 0, 0, 0);
}

// Gives the socket, or a negative errno.
static long send_to(int check, const char *const fields[6]) {
    long socket = SYS(socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, 0);
    if (socket < 0) return socket;
    struct iovec parts[7] = {{checks[check].sun_path, strlen(checks[check].sun_path) + 1}};
    for (int i = 0; i < 6; i++)
        parts[i + 1] = (struct iovec){(char *)fields[i], strlen(fields[i]) + 1};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 7};
    if (SYS(connect, socket, &checks[check], sizeof *checks, 0) == -EACCES)
        return SYS(close, socket, 0, 0, 0), -EACCES;
    SYS(sendmsg, socket, &message, MSG_NOSIGNAL, 0);  // after any other failure, no answer comes
    return socket;
}

// So that `open` still gives the lowest free descriptor.
static int moved_out_of_the_way(int socket) {
    long moved = SYS(fcntl, socket, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR, 0);
    if (moved < 0) return socket;
    SYS(close, socket, 0, 0, 0);
    return moved;
}

static struct change ask(const char *action, const char *path, const char *other) {
    static const char *const cache_variables[] = {"HF_HOME=", "TORCH_HOME=", "XDG_CACHE_HOME="};
    struct change change = NOTHING;
    if (!*path && !*other) return change;
    const char *fields[6] = {action, path, other};
    for (int i = 0; i < 3; i++) {
        const char *root = variable(environ, cache_variables[i]);
        fields[3 + i] = "";
        if (root && *root) {
            char *resolved = __builtin_alloca(PATH_MAX);
            resolve(AT_FDCWD, root, true, resolved);
            fields[3 + i] = resolved;
        }
    }
    for (int check = 0; check < check_count && !change.error; check++) {
        long socket = send_to(check, fields);
        char answer = 0;
        if (socket == -EACCES) continue;  // we are another user now, which the check has warned of
        if (socket < 0) {
            change.error = -socket;
        } else if (SYS(read, socket, &answer, 1, 0) < 1) {
            end_the_process();
        } else if (answer == GO) {
            SYS(close, socket, 0, 0, 0);
        } else {
            change.sockets[change.count++] = moved_out_of_the_way(socket);
            change.is_deferred |= answer == DEFERRED;
        }
    }
    return change;
}

static void tell_of_read(int descriptor) {
    char path[PATH_MAX];
    if (!S_ISREG(resolve(descriptor, NULL, true, path)) || !*path) return;
    // The check would drop these, and importing a framework reads thousands of them.
    if (strstr(path, "/site-packages/") || strstr(path, "/__pycache__/")) return;
    if (starts_with(path, "/proc/") || starts_with(path, "/sys/")) return;
    for (int check = 0; check < check_count; check++) {
        long socket = send_to(check, (const char *[]){"read", path, "", "", "", ""});
        if (socket >= 0) SYS(close, socket, 0, 0, 0);
    }
}
