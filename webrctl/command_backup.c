/* command_backup.c: writes one file with every undelivered event accepted before the backup started. It reads the
 * stores in pipeline order, outboxes first, so that no event moves from an unread store into one already read. */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "common/core/daemon/snapshot_directory.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"
#include "common/lib/json/validate.h"
#include "common/lib/sqlite/database_reader.h"
#include "webrctl/api_reply.h"
#include "webrctl/backup_file.h"
#include "webrctl/command.h"

enum { OUTBOX_POLL_MS = 100, OUTBOX_TIMEOUT_MS = 5000 };

struct backup_job {
    const char *state_dir;
    struct backup_writer *writer;
    char *snapshot_directory;
    char *scratch_directory; /* beside the backup file */
};

typedef bool directory_visitor(struct backup_job *backup, const char *name, struct error *error);

static bool is_absent(const char *path)
{
    return access(path, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR);
}

static bool for_each_entry(struct backup_job *backup, const char *directory, directory_visitor *callback,
                           struct error *error)
{
    AUTO_FREE struct dirent **entries = nullptr;
    int count = scandir(directory, &entries, nullptr, alphasort);
    bool is_done = count >= 0 || errno == ENOENT || error_set(error, "cannot read %s: %m", directory);
    for (int i = 0; i < count; i++) {
        is_done = is_done && (entries[i]->d_name[0] == '.' || callback(backup, entries[i]->d_name, error));
        free(entries[i]);
    }
    return is_done;
}

/* Returns once the currently stored events have been sent, or fails after OUTBOX_TIMEOUT_MS without progress. */
static bool wait_until_forwarded(const char *path, struct error *error)
{
    enum { BATCH_COUNT, FIRST_OFFSET, LAST_OFFSET, COLUMN_COUNT };
    static const char sql[] = "SELECT (SELECT count(*) FROM batches), (SELECT min(stream_offset) + 1 FROM fragments),"
                              " (SELECT max(stream_offset) + 1 FROM fragments)";
    int64_t row[COLUMN_COUNT], last_offset = -1, progress = -1, deadline_ms = 0;
    for (; database_read_integers(path, sql, row, COLUMN_COUNT, error); uv_sleep(OUTBOX_POLL_MS)) {
        if (last_offset < 0 || row[BATCH_COUNT] > 0)
            last_offset = row[LAST_OFFSET];
        if (row[BATCH_COUNT] == 0 && (row[FIRST_OFFSET] == 0 || row[FIRST_OFFSET] > last_offset))
            return true;
        if (row[FIRST_OFFSET] != progress)
            deadline_ms = clock_get_steady_ms() + OUTBOX_TIMEOUT_MS;
        progress = row[FIRST_OFFSET];
        if (clock_get_steady_ms() > deadline_ms)
            return error_set(error,
                             "a backup would be incomplete: the outbox %s holds events that the broker has not "
                             "taken; let gerouter send them, or run gerouter --drain",
                             path);
    }
    return error_prefix(error, "cannot tell whether an outbox holds events");
}

static bool wait_for_outbox(struct backup_job *backup, const char *name, struct error *error)
{
    AUTO_FREE char *path = memory_format("%s/outbox/%s/outbox.db", backup->state_dir, name);
    return is_absent(path) || wait_until_forwarded(path, error);
}

enum member_kind { MEMBER_REQUIRED, MEMBER_OPTIONAL, MEMBER_OPTIONAL_DATABASE, MEMBER_IN_SNAPSHOT };

static bool add_member(struct backup_job *backup, const char *directory, const char *file, enum member_kind kind,
                       struct error *error)
{
    AUTO_FREE char *name = memory_format("%s/%s", directory, file);
    AUTO_FREE char *path = kind == MEMBER_IN_SNAPSHOT ? memory_format("%s/%s", backup->snapshot_directory, file)
                                                      : memory_format("%s/%s", backup->state_dir, name);
    AUTO_FREE char *copy_path = memory_format("%s/%s", backup->scratch_directory, file);
    bool is_added = (kind == MEMBER_OPTIONAL || kind == MEMBER_OPTIONAL_DATABASE) && is_absent(path);
    if (!is_added && kind == MEMBER_OPTIONAL_DATABASE)
        is_added = database_copy_unlocked(path, copy_path, error) &&
                   backup_writer_add_file(backup->writer, name, copy_path, error);
    else if (!is_added)
        is_added = backup_writer_add_file(backup->writer, name, path, error);
    unlink(copy_path);
    return is_added;
}

/* Entries move from ledger.recent to ledger.db. Both are copied before the snapshot: a ledger newer than dead.db could
 * mark a delivery settled whose dead letter the backup lacks. */
static bool add_worker(struct backup_job *backup, const char *name, struct error *error)
{
    struct span suffix = span_of(name);
    bool is_worker = span_equals(span_split(&suffix, '-'), SPAN("worker")) &&
                     (!suffix.data || span_to_unsigned(suffix, &(uint64_t){}));
    return !is_worker || (add_member(backup, name, "ledger.recent", MEMBER_OPTIONAL, error) &&
                          add_member(backup, name, "ledger.db", MEMBER_OPTIONAL_DATABASE, error) &&
                          add_member(backup, name, "notes.db", MEMBER_OPTIONAL_DATABASE, error));
}

static bool add_dispatcher(struct backup_job *backup, struct remote *remote, struct buffer *reply, struct error *error)
{
    struct http_outgoing request = {"POST", "/api/v1/snapshot", .timeout_ms = HOUR_MS};
    if (!directory_remove_tree(backup->snapshot_directory, error) || !remote_call(remote, request, reply, error))
        return false;
    bool is_added = (!is_absent(backup->snapshot_directory) ||
                     error_set(error, "the webr-dispatch at admin.listen does not use the state_dir %s on this machine",
                               backup->state_dir)) &&
                    add_member(backup, "dispatch", "history.db", MEMBER_IN_SNAPSHOT, error) &&
                    add_member(backup, "dispatch", "dead.db", MEMBER_IN_SNAPSHOT, error) &&
                    add_member(backup, "dispatch", "registry", MEMBER_REQUIRED, error) &&
                    add_member(backup, "dispatch", "installation", MEMBER_REQUIRED, error) &&
                    add_member(backup, "dispatch", "epoch", MEMBER_OPTIONAL, error);
    (void)directory_remove_tree(backup->snapshot_directory, nullptr);
    return is_added;
}

static bool write_backup(struct backup_job *backup, const struct invocation *invocation, struct error *error)
{
    const char *path = invocation->words[0];
    AUTO_FREE char *outbox_directory = memory_format("%s/outbox", backup->state_dir);
    AUTO_BUFFER reply = {};
    backup->writer = backup_writer_create(path, error);
    bool has_scratch =
        backup->writer && (mkdtemp(backup->scratch_directory) || error_set(error, "cannot write beside %s: %m", path));
    bool is_written = has_scratch && for_each_entry(backup, outbox_directory, wait_for_outbox, error) &&
                      for_each_entry(backup, backup->state_dir, add_worker, error) &&
                      add_dispatcher(backup, invocation->remote, &reply, error) &&
                      backup_writer_commit(backup->writer, error);
    struct span counts = is_written ? json_validate(buffer_span(&reply), nullptr) : SPAN_ABSENT;
    if (is_written)
        printf("Wrote %s: the registrations, %ju events of history, %ju dead letters and %ju undelivered events.\n"
               "It holds secrets.\n",
               path, api_reply_get_count(counts, "history_events"), api_reply_get_count(counts, "dead_letters"),
               api_reply_get_count(counts, "undelivered"));
    if (has_scratch)
        (void)directory_remove_tree(backup->scratch_directory, nullptr);
    backup_writer_destroy(backup->writer);
    return is_written;
}

static bool run_backup(const struct invocation *invocation, struct error *error)
{
    const char *state_dir = invocation->model->settings.state_dir;
    AUTO_FREE char *lock_path = memory_format("%s/dispatch/backup.lock", state_dir);
    struct backup_job backup = {state_dir,
                                .snapshot_directory = memory_format("%s/dispatch/" SNAPSHOT_DIRECTORY, state_dir),
                                .scratch_directory = memory_format("%s.XXXXXX", invocation->words[0])};
    int lock = file_lock(lock_path, error);
    if (lock < 0)
        error_prefix(error, "a backup runs on the dispatcher's machine, as its user, and one at a time");
    bool is_written = lock >= 0 && write_backup(&backup, invocation, error);
    if (lock >= 0)
        close(lock);
    free(backup.scratch_directory);
    free(backup.snapshot_directory);
    return is_written;
}

const struct command command_backup = {
    "backup",           "FILE",           "save the registrations, history, dead letters and undelivered events",
    .min_words = 1,     .max_words = 1,   .needs = NEEDS_ADMIN,
    .uses_model = true, .run = run_backup};
