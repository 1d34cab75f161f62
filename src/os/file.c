#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

static os_kind kind_of(mode_t mode)
{
    switch (mode & S_IFMT) {
    case S_IFREG:
        return OS_REGULAR;
    case S_IFDIR:
        return OS_FOLDER;
    case S_IFLNK:
        return OS_LINK;
    case S_IFIFO:
        return OS_PIPE;
    case S_IFSOCK:
        return OS_SOCKET;
    default:
        return OS_DEVICE;
    }
}

static os_facts facts_at(int folder, const char *path, int flags)
{
    struct stat info;
    if (fstatat(folder, path, &info, flags) != 0)
        return (os_facts){OS_ABSENT};
    return (os_facts){
        .kind = kind_of(info.st_mode),
        .identity = {info.st_dev, info.st_ino},
        .size = (uint64_t)info.st_size,
        .modified = (int64_t)((uint64_t)info.st_mtim.tv_sec * 1000000000 + info.st_mtim.tv_nsec),
        .permissions = info.st_mode & 0777,
        .owner = info.st_uid,
    };
}

os_facts os_file_facts(os_file file)
{
    return facts_at(file, "", AT_EMPTY_PATH);
}

os_facts os_path_facts(const char *path)
{
    return facts_at(AT_FDCWD, path, 0);
}

os_facts os_link_facts(const char *path)
{
    return facts_at(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW);
}

bool os_same_identity(os_identity a, os_identity b)
{
    return a.device == b.device && a.inode == b.inode;
}

bool os_was_rewritten(os_facts before, os_facts now)
{
    return os_same_identity(before.identity, now.identity) &&
           (before.size != now.size || before.modified != now.modified);
}

os_file os_open_to_read(const char *path)
{
    return strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                  : open(path, O_RDONLY | O_CLOEXEC);
}

os_file os_open_to_write(const char *path)
{
    return strcmp(path, "-") == 0 ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                                  : open(path, O_WRONLY | O_CLOEXEC);
}

os_file os_create(const char *path)
{
    return open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

os_file os_memory_file(const char *label)
{
    return memfd_create(label, MFD_CLOEXEC);
}

os_file os_create_unnamed(const char *folder)
{
    os_file file = open(folder, O_RDWR | O_TMPFILE | O_CLOEXEC, 0666);
    /* Without /proc it could never be named. */
    if (file < 0 || access(os_path_of_file(file).text, F_OK) == 0)
        return file;
    close(file);
    return -1;
}

bool os_name_file(os_file file, const char *path)
{
    return linkat(AT_FDCWD, os_path_of_file(file).text, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

os_file os_create_scratch(const char *folder)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/.onnxprobe-XXXXXX", folder);
    os_file file = mkostemp(path, O_CLOEXEC);
    if (file >= 0)
        unlink(path);
    return file;
}

bool os_lies_in_memory(os_file file)
{
    struct statfs system;
    return fstatfs(file, &system) == 0 &&
           (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
}

bool os_close(os_file file)
{
    return file < 0 || close(file) == 0;
}

os_file_path os_path_of_file(os_file file)
{
    os_file_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", file);
    return path;
}

ptrdiff_t os_read(os_file file, void *bytes, size_t size)
{
    return TEMP_FAILURE_RETRY(read(file, bytes, size));
}

ptrdiff_t os_read_at(os_file file, void *bytes, size_t size, uint64_t offset)
{
    return TEMP_FAILURE_RETRY(pread(file, bytes, size, (off_t)offset));
}

bool os_write(os_file file, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(file, (const char *)bytes + done, size - done));
        if (written < 0)
            return false;
        done += (size_t)written;
    }
    return true;
}

bool os_write_at(os_file file, const void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(
            pwrite(file, (const char *)bytes + done, size - done, (off_t)(offset + done)));
        if (written <= 0)
            return false;
        done += (size_t)written;
    }
    return true;
}

bool os_sync(os_file file)
{
    return fsync(file) == 0 || errno == EINVAL;
}

bool os_resize(os_file file, uint64_t size)
{
    return ftruncate(file, (off_t)size) == 0;
}

bool os_reserve(os_file file, uint64_t offset, uint64_t size)
{
    /* A request that fails would first fill the disk, for other programs too. */
    struct statfs system;
    if (fstatfs(file, &system) == 0 && size / (uint64_t)system.f_bsize >= system.f_bavail) {
        errno = ENOSPC;
        return false;
    }
    do
        errno = posix_fallocate(file, (off_t)offset, (off_t)size);
    while (errno == EINTR);
    return errno == 0;
}

void os_discard(os_file file, uint64_t offset, uint64_t size)
{
    (void)!fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size);
}

void os_set_permissions(os_file file, unsigned permissions)
{
    fchmod(file, permissions);
}
