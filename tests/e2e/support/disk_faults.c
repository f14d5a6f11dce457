/* Preloaded into rap, this makes its Nth change to a file go wrong.
 *
 *     DISK_FAULT=kill:N    SIGKILL, after half of a write
 *     DISK_FAULT=fail:N    EIO, that once
 *     DISK_FAULT=full:N    half of a write, and ENOSPC for all that needs room from then on
 *     DISK_FAULT=stop:N    SIGSTOP, so that a test can act in the middle of a run
 *
 * It says on standard error that the fault has struck, or at exit how many changes it saw. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *fault = "";
static long target;
static atomic_long changes;

__attribute__((constructor)) static void start(void) {
    const char *setting = getenv("DISK_FAULT");
    if (!setting || !strchr(setting, ':')) return;
    fault = setting;
    target = strtol(strchr(setting, ':') + 1, NULL, 10);
}

__attribute__((destructor)) static void finish(void) {
    dprintf(STDERR_FILENO, "disk changes: %ld\n", (long)changes);
}

static bool is(const char *name) {
    return strncmp(fault, name, strlen(name)) == 0;
}

/* Whether the change with this number must fail, in which case errno is set. */
static bool fails(long number, bool needs_room) {
    if (number == target) dprintf(STDERR_FILENO, "disk fault struck\n");
    if (number == target && is("kill")) kill(getpid(), SIGKILL);
    if (number == target && is("stop")) raise(SIGSTOP);
    bool is_full = is("full") && number >= target && needs_room;
    if (!is_full && !(number == target && is("fail"))) return false;
    errno = is_full ? ENOSPC : EIO;
    return true;
}

static bool is_data_file(int descriptor) {
    struct stat about;
    return descriptor > STDERR_FILENO && fstat(descriptor, &about) == 0 && S_ISREG(about.st_mode);
}

/* `offset` is -1 for the file's own position. */
static ssize_t put(int descriptor, const void *data, size_t size, off_t offset) {
    long call = offset < 0 ? SYS_write : SYS_pwrite64;
    if (!is_data_file(descriptor)) return syscall(call, descriptor, data, size, offset);
    long number = ++changes;
    bool is_torn = number == target && size > 1 && (is("kill") || is("full"));
    ssize_t written = is_torn ? syscall(call, descriptor, data, size / 2, offset) : -1;
    return fails(number, true) ? written : syscall(call, descriptor, data, size, offset);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved names.
ssize_t write(int descriptor, const void *data, size_t size) {
    return put(descriptor, data, size, -1);
}

ssize_t pwrite(int descriptor, const void *data, size_t size, off_t offset) {
    return put(descriptor, data, size, offset);
}

ssize_t pwrite64(int descriptor, const void *data, size_t size, off64_t offset) {
    return put(descriptor, data, size, offset);
}

int fsync(int descriptor) {
    return fails(++changes, false) ? -1 : (int)syscall(SYS_fsync, descriptor);
}

int fdatasync(int descriptor) {
    return fails(++changes, false) ? -1 : (int)syscall(SYS_fdatasync, descriptor);
}

int mkdir(const char *path, mode_t mode) {
    return fails(++changes, access(path, F_OK) != 0) ? -1 : mkdirat(AT_FDCWD, path, mode);
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    if (fails(++changes, true)) return -1;
    return (int)syscall(SYS_linkat, from_folder, from, to_folder, to, flags);
}

int link(const char *from, const char *to) {
    return linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}

int rename(const char *from, const char *to) {
    return fails(++changes, false) ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int unlink(const char *path) {
    return fails(++changes, false) ? -1 : unlinkat(AT_FDCWD, path, 0);
}

int remove(const char *path) {
    if (unlink(path) == 0) return 0;
    return errno == EISDIR ? rmdir(path) : -1;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
