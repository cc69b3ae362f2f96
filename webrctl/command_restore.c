/* command_restore.c: fills an empty state_dir from a backup. The dispatcher does the rest when it starts. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/core/daemon/snapshot_directory.h"
#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"
#include "webrctl/backup_file.h"
#include "webrctl/command.h"

static int is_data_entry(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
           strcmp(entry->d_name, "lost+found") != 0;
}

static bool is_locked(const char *state_dir, const char *name)
{
    AUTO_FREE char *path = memory_format("%s/%s/lock", state_dir, name);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    bool is_held = descriptor >= 0 && flock(descriptor, LOCK_SH | LOCK_NB) != 0;
    if (descriptor >= 0)
        close(descriptor);
    return is_held;
}

static bool check_is_empty(const char *state_dir, struct error *error)
{
    struct dirent **entries = nullptr;
    int count = scandir(state_dir, &entries, is_data_entry, alphasort);
    if (count < 0)
        return errno == ENOENT || error_set(error, "cannot read %s: %m", state_dir);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (is_locked(state_dir, name))
            error_set(error, "a daemon is running on %s/%s; stop it first", state_dir, name);
        else if (i == 0)
            error_set(error, "state_dir holds other data, such as %s/%s; move it away first", state_dir, name);
        free(entries[i]);
    }
    free(entries);
    return count == 0;
}

/* Moves all entries, or none. `dispatch` sorts first and moves last, so it marks a restore that is complete. */
static bool move_entries(const char *source_directory, const char *output_directory, struct error *error)
{
    AUTO_FREE struct dirent **entries = nullptr;
    int source = open(source_directory, O_PATH | O_CLOEXEC), output = open(output_directory, O_PATH | O_CLOEXEC);
    int count = scandir(source_directory, &entries, is_data_entry, alphasort), remaining = count;
    while (remaining > 0 &&
           renameat(source, entries[remaining - 1]->d_name, output, entries[remaining - 1]->d_name) == 0)
        remaining--;
    bool is_moved = remaining == 0 || error_set(error, "cannot move the restored files to %s: %m", output_directory);
    for (int i = 0; i < count; i++) {
        if (!is_moved && i >= remaining)
            renameat(output, entries[i]->d_name, source, entries[i]->d_name);
        free(entries[i]);
    }
    close(source);
    close(output);
    return is_moved;
}

static bool run_restore(const struct invocation *invocation, struct error *error)
{
    const char *path = invocation->words[0], *state_dir = invocation->model->settings.state_dir;
    if (!backup_file_read(path, nullptr, error) || !check_is_empty(state_dir, error) ||
        !file_create_directory(state_dir, error))
        return false;
    AUTO_FREE char *staging_directory = memory_format("%s/.restore-XXXXXX", state_dir);
    bool is_restored = mkdtemp(staging_directory) || error_set(error, "cannot write to %s: %m", state_dir);
    if (is_restored) {
        is_restored = backup_file_read(path, staging_directory, error) &&
                      move_entries(staging_directory, state_dir, error) && directory_sync(state_dir, error);
        (void)directory_remove_tree(staging_directory, nullptr);
    }
    if (is_restored)
        printf("Restored %s to %s.\n"
               "If the broker is intact, start the daemons. If it is new or empty, then in this order:\n"
               "  1. Start webr-dispatch, and then the workers.\n"
               "  2. Wait until `webrctl status` shows no backlog: the undelivered events become dead letters.\n"
               "  3. Run `webrctl dead replay --all`, which queues them in order.\n"
               "  4. Start gerouter.\n",
               path, state_dir);
    return is_restored;
}

const struct command command_restore = {"restore",         "FILE",         "fill an empty state_dir from a backup",
                                        .min_words = 1,    .max_words = 1, .needs = NEEDS_MODEL,
                                        .run = run_restore};
