#include "lib/store/local.h"

#include "lib/store/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* O_NONBLOCK keeps a pipe that took a file's place from blocking the open. */
#define READ_FLAGS (O_RDONLY | O_CLOEXEC | O_NONBLOCK)

static bool is_missing(int number) {
    return number == ENOENT || number == ENOTDIR;
}

static int64_t modified_of(const struct stat *info) {
    return (int64_t)((uint64_t)info->st_mtim.tv_sec * RAP_SECOND + info->st_mtim.tv_nsec);
}

rap_object rap_local_describe(rap_arena *arena, const char *url, const struct stat *info) {
    return (rap_object){.url = url,
                        .size = (uint64_t)info->st_size,
                        .identity = rap_arena_format(arena, "%" PRId64, modified_of(info)),
                        .modified = modified_of(info),
                        .permissions = info->st_mode & 07777};
}

static rap_status fail_to_read(int number, const char *url) {
    if (is_missing(number)) return rap_store_fail_missing(url);
    return rap_fail_errno(number, "cannot read %s", url);
}

static rap_status check_regular(const char *url, const struct stat *info) {
    if (S_ISREG(info->st_mode)) return RAP_OK;
    if (S_ISDIR(info->st_mode)) return rap_fail(RAP_NOT_FOUND, "%s is a folder, not a file", url);
    return rap_status_with_hint(rap_fail(RAP_INVALID_ARGUMENT, "%s is not a regular file", url),
                                "files are read by ranges, so save a stream to a file first");
}

static rap_status stat_file(const rap_context *context, const char *url, rap_arena *arena,
                            rap_object *out) {
    (void)context;
    RAP_TRY(rap_confine_check_path(url));
    struct stat info;
    if (stat(url, &info) != 0) return fail_to_read(errno, url);
    RAP_TRY(check_regular(url, &info));
    *out = rap_local_describe(arena, rap_arena_text(arena, rap_bytes_of_text(url)), &info);
    return RAP_OK;
}

static rap_status read_range(int file, const char *url, uint64_t offset, size_t size,
                             uint8_t *into) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(file, into + done, size - done, (off_t)(offset + done));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            return rap_store_fail_past_end(url, offset, size);
        else if (errno != EINTR)
            return fail_to_read(errno, url);
    }
    return RAP_OK;
}

static rap_status check_pin(int file, const rap_object *object) {
    struct stat info;
    if (fstat(file, &info) != 0) return fail_to_read(errno, object->url);
    bool is_same = (uint64_t)info.st_size == object->size &&
                   modified_of(&info) == strtoll(object->identity, NULL, 10);
    return is_same ? RAP_OK : rap_store_fail_changed(object->url);
}

/* The file is opened every time, since a kept descriptor would not see it replaced. The pin is
 * checked after the reads, so that it also catches a write made during them. */
rap_status rap_local_read(const rap_store_read *reads, size_t count) {
    const rap_object *object = reads[0].object;
    int file = open(object->url, READ_FLAGS);
    if (file < 0 && object->identity && is_missing(errno))
        return rap_store_fail_vanished(object->url);
    if (file < 0) return fail_to_read(errno, object->url);

    rap_status status = rap_confine_check_open(file, object->url);
    if (status) {
        close(file);
        return status;
    }
    for (size_t i = 0; i < count && !status; i++)
        status = read_range(file, object->url, reads[i].offset, reads[i].size, reads[i].into);
    if (object->identity) status = rap_status_first(check_pin(file, object), status);
    close(file);
    return status;
}

static rap_status read_whole(int file, const char *url, uint64_t limit, rap_arena *arena,
                             rap_bytes *out) {
    RAP_TRY(rap_confine_check_open(file, url));
    struct stat info;
    if (fstat(file, &info) != 0) return fail_to_read(errno, url);
    RAP_TRY(check_regular(url, &info));
    size_t size = (size_t)info.st_size;
    if (size > limit) return rap_store_fail_too_large(url, limit);
    uint8_t *data = RAP_NEW_RAW(arena, uint8_t, size);
    *out = rap_bytes_of(data, size);
    return read_range(file, url, 0, size, data);
}

static rap_status get_file(const rap_context *context, const char *url, uint64_t limit,
                           rap_arena *arena, rap_bytes *out) {
    (void)context;
    int file = open(url, READ_FLAGS);
    if (file < 0) return fail_to_read(errno, url);
    rap_status status = read_whole(file, url, limit, arena, out);
    close(file);
    return status;
}

static rap_status delete_file(const rap_context *context, const char *url) {
    (void)context;
    if (remove(url) == 0 || is_missing(errno)) return RAP_OK;
    return rap_fail_errno(errno, "cannot delete %s", url);
}

static int delete_visited(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    return remove(path) == 0 || is_missing(errno) ? 0 : -1;
}

static rap_status delete_folder(const rap_context *context, const char *folder) {
    (void)context;
    enum { OPEN_FOLDERS = 16 };
    if (nftw(folder, delete_visited, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0 || is_missing(errno))
        return RAP_OK;
    return rap_fail_errno(errno, "cannot delete %s", folder);
}

const rap_backend rap_local_backend = {
    .stat = stat_file,
    .list = rap_local_list,
    .get = get_file,
    .open_writer = rap_local_open_writer,
    .delete_file = delete_file,
    .delete_folder = delete_folder,
};
