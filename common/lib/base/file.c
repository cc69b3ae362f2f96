#include "common/lib/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/lib/base/memory.h"

bool file_read(const char *path, size_t limit, struct buffer *out, struct error *error)
{
    enum { CHUNK_SIZE = 64 << 10 };
    FILE *file = fopen(path, "rbe");
    if (!file)
        return error_set_code(error, errno == ENOENT ? ERROR_NOT_FOUND : ERROR_OTHER, "cannot read %s: %m", path);
    size_t start = out->size;
    while (!feof(file) && !ferror(file) && out->size - start <= limit) {
        char *chunk = buffer_reserve(out, CHUNK_SIZE);
        out->size += fread(chunk, 1, CHUNK_SIZE, file);
    }
    bool is_read = !ferror(file) || error_set(error, "cannot read %s: %m", path);
    fclose(file);
    return is_read && (out->size - start <= limit || error_set(error, "%s is larger than %zu bytes", path, limit));
}

static bool sync_parent_directory(const char *path)
{
    AUTO_FREE char *copy = memory_copy_text(path);
    int directory = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return false;
    bool is_synced = fsync(directory) == 0;
    close(directory);
    return is_synced;
}

/* Renames the temporary file to `path` if `is_written`, and otherwise removes it and reports errno. */
static bool finish_replacement(int descriptor, const char *temporary_path, const char *path, bool is_written,
                               struct error *error)
{
    bool is_done =
        is_written && fsync(descriptor) == 0 && rename(temporary_path, path) == 0 && sync_parent_directory(path);
    if (!is_done) {
        error_set(error, "cannot write %s: %m", path);
        unlink(temporary_path);
    }
    if (descriptor >= 0)
        close(descriptor);
    return is_done;
}

bool file_replace(const char *path, struct span contents, struct error *error)
{
    AUTO_FREE char *temporary_path = memory_format("%s.XXXXXX", path);
    int descriptor = mkostemp(temporary_path, O_CLOEXEC);
    errno = descriptor < 0 ? errno : ENOSPC; /* a short write sets no errno */
    bool is_written = descriptor >= 0 && write(descriptor, contents.data, contents.size) == (ssize_t)contents.size;
    return finish_replacement(descriptor, temporary_path, path, is_written, error);
}

bool file_copy(const char *path, int source, struct error *error)
{
    AUTO_FREE char *temporary_path = memory_format("%s.XXXXXX", path);
    int descriptor = mkostemp(temporary_path, O_CLOEXEC);
    ssize_t copied_size = descriptor < 0 ? -1 : 1;
    for (off_t offset = 0; copied_size > 0;)
        copied_size = sendfile(descriptor, source, &offset, INT_MAX);
    return finish_replacement(descriptor, temporary_path, path, copied_size == 0, error);
}

bool file_create_directory(const char *path, struct error *error)
{
    AUTO_FREE char *part = memory_format("%s/", path);
    bool is_created = true;
    for (char *slash = strchr(part + 1, '/'); slash && is_created; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        is_created =
            mkdir(part, 0700) == 0 || errno == EEXIST || error_set(error, "cannot create the directory %s: %m", part);
        *slash = '/';
    }
    return is_created;
}

int file_lock(const char *path, struct error *error)
{
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor < 0) {
        error_set(error, "cannot open %s: %m", path);
    } else if (flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
        if (errno == EWOULDBLOCK)
            error_set(error, "another process holds %s; stop it, or give each its own state_dir", path);
        else
            error_set(error, "cannot lock %s: %m", path);
        close(descriptor);
        descriptor = -1;
    }
    return descriptor;
}
