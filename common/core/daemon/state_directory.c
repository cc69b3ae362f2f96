#include "common/core/daemon/state_directory.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/lib/base/fifo.h"
#include "common/lib/base/file.h"
#include "common/lib/base/map.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/span.h"

struct retained_file {
    int descriptor;
    char *path;
};

struct state_directory {
    char *path, *lock_path;
    int lock;
    int original; /* the directory as first opened, which holds the files that are open */
    FIFO(struct retained_file) retained_files;
    struct timespec scanned_mtime; /* of the directory, at the last search for a deleted database */
};

struct state_directory *state_directory_open(const char *path, struct error *error)
{
    struct state_directory *directory = memory_new(sizeof *directory);
    *directory = (struct state_directory){memory_copy_text(path), memory_format("%s/lock", path), -1, .original = -1};
    if (!state_directory_recreate(directory, error)) {
        state_directory_close(directory);
        return nullptr;
    }
    directory->original = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return directory;
}

void state_directory_close(struct state_directory *directory)
{
    if (!directory)
        return;
    for (struct retained_file *file; (file = fifo_at(&directory->retained_files, 0));) {
        close(file->descriptor);
        free(file->path);
        fifo_pop(&directory->retained_files);
    }
    fifo_free(&directory->retained_files);
    if (directory->lock >= 0)
        close(directory->lock);
    if (directory->original >= 0)
        close(directory->original);
    free(directory->lock_path);
    free(directory->path);
    free(directory);
}

bool state_directory_is_detached(const struct state_directory *directory)
{
    struct stat held, named;
    return fstat(directory->lock, &held) == 0 &&
           (stat(directory->lock_path, &named) != 0 || held.st_ino != named.st_ino || held.st_dev != named.st_dev);
}

bool state_directory_recreate(struct state_directory *directory, struct error *error)
{
    if (!file_create_directory(directory->path, error))
        return error_prefix(error, "state_dir must be a directory that this user can write to");
    int lock = file_lock(directory->lock_path, error);
    if (lock < 0)
        return false;
    if (directory->lock >= 0)
        close(directory->lock);
    directory->lock = lock;
    return true;
}

static bool remove_suffix(char *text, const char *suffix)
{
    size_t size = strlen(text), suffix_size = strlen(suffix);
    bool has_suffix = size >= suffix_size && strcmp(text + size - suffix_size, suffix) == 0;
    if (has_suffix)
        text[size - suffix_size] = '\0';
    return has_suffix;
}

/* The path that `descriptor` has or last had; empty if unknown. The caller frees it. */
static char *get_descriptor_path(int descriptor)
{
    char *link_path = memory_format("/proc/self/fd/%d", descriptor), *path = memory_new(PATH_MAX + 1);
    if (readlink(link_path, path, PATH_MAX) > 0)
        remove_suffix(path, " (deleted)");
    free(link_path);
    return path;
}

/* SQLite rebuilds a -shm file; a -wal file is valid only beside its own database. "#" starts an O_TMPFILE's name. */
static bool is_restorable(const char *path)
{
    AUTO_FREE char *owner = memory_copy_text(path);
    remove_suffix(owner, "-wal");
    return strrchr(path, '/')[1] != '#' && !remove_suffix(owner, "-shm") && access(owner, F_OK) != 0;
}

static void retain_file(void *context, int descriptor, const char *name)
{
    struct state_directory *directory = context;
    struct stat status;
    char *path = memory_format("%s%s", directory->path, name),
         *link_path = memory_format("/proc/self/fd/%d", descriptor);
    bool is_needed = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) && is_restorable(path);
    int duplicate = is_needed ? open(link_path, O_RDONLY | O_CLOEXEC) : -1;
    if (duplicate >= 0)
        *fifo_push(&directory->retained_files) = (struct retained_file){duplicate, path};
    else
        free(path);
    free(link_path);
}

/* Calls `visit` for each open file, with its path relative to the directory, which starts with a slash. */
static void visit_open_files(const struct state_directory *directory,
                             void (*visit)(void *context, int descriptor, const char *name), void *context)
{
    AUTO_FREE char *prefix = get_descriptor_path(directory->original);
    size_t prefix_size = strlen(prefix);
    AUTO_FREE struct dirent **entries = nullptr;
    int entry_count = scandir("/proc/self/fd", &entries, nullptr, nullptr);
    for (int i = 0; i < entry_count; i++) {
        int descriptor = (int)strtol(entries[i]->d_name, nullptr, 10);
        AUTO_FREE char *path = get_descriptor_path(descriptor);
        if (prefix_size > 0 && strncmp(path, prefix, prefix_size) == 0 && path[prefix_size] == '/')
            visit(context, descriptor, path + prefix_size);
        free(entries[i]);
    }
}

void state_directory_retain_files(struct state_directory *directory)
{
    visit_open_files(directory, retain_file, directory);
}

struct database_search {
    const char *directory_path;
    char *deleted_path;
};

static void check_database(void *context, int descriptor, const char *name)
{
    struct database_search *search = context;
    const char *suffix = strrchr(name, '.');
    struct stat status;
    /* Subdirectories hold temporary copies. */
    if (search->deleted_path || strchr(name + 1, '/') || !suffix || strcmp(suffix, ".db") != 0 ||
        fstat(descriptor, &status) != 0 || status.st_nlink > 0)
        return;
    char *path = memory_format("%s%s", search->directory_path, name);
    if (is_restorable(path))
        search->deleted_path = path;
    else
        free(path);
}

char *state_directory_find_deleted_database(struct state_directory *directory)
{
    struct stat status;
    if (fstat(directory->original, &status) != 0 ||
        span_equals(MAP_KEY(status.st_mtim), MAP_KEY(directory->scanned_mtime)))
        return nullptr;
    directory->scanned_mtime = status.st_mtim;
    struct database_search search = {.directory_path = directory->path};
    visit_open_files(directory, check_database, &search);
    return search.deleted_path;
}

static bool restore_file(const struct retained_file *file, struct error *error)
{
    AUTO_FREE char *parent = memory_copy_text(file->path);
    *strrchr(parent, '/') = '\0';
    if (!file_create_directory(parent, error))
        return false;
    return access(file->path, F_OK) == 0 || file_copy(file->path, file->descriptor, error) ||
           error_prefix(error, "cannot restore a deleted file");
}

bool state_directory_restore_files(struct state_directory *directory, struct error *error)
{
    bool is_restored = true;
    for (size_t i = 0; i < directory->retained_files.count; i++)
        is_restored &= restore_file(fifo_at(&directory->retained_files, i), error);
    return is_restored;
}
