#include "gerouter/outbox/outbox_db.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"
#include "gerouter/outbox/outbox_salvage.h"

/* Free pages up to this many are kept for the next burst. */
enum { KEPT_FREE_PAGES = 256 };

enum { DATABASE_FILE, LOG_FILE };

struct outbox_db {
    char *directory, *lock_path, *paths[SALVAGE_FILE_COUNT];
    char *rebuilt_path; /* of a replacement, until it is renamed */
    int lock;
    /* These keep unlinked files readable. Closing the database's descriptor drops SQLite's locks, so it closes last. */
    int descriptors[SALVAGE_FILE_COUNT];
    struct outbox_file file;
    struct error rebuild_cause; /* empty unless a rebuild is needed */
    bool needs_vacuum, needs_scrub;
};

static void close_descriptor(int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}

/* Opens the descriptors that are closed. A missing file is not an error. */
static bool open_descriptors(struct outbox_db *db, struct error *error)
{
    for (size_t i = 0; i < SALVAGE_FILE_COUNT; i++) {
        if (db->descriptors[i] < 0)
            db->descriptors[i] = open(db->paths[i], O_RDONLY | O_CLOEXEC);
        if (db->descriptors[i] < 0 && errno != ENOENT)
            return error_set(error, "cannot open %s: %m", db->paths[i]);
    }
    return true;
}

static bool is_linked(int descriptor, const char *path)
{
    struct stat opened, named;
    return fstat(descriptor, &opened) == 0 && stat(path, &named) == 0 && opened.st_dev == named.st_dev &&
           opened.st_ino == named.st_ino;
}

static bool lock_directory(struct outbox_db *db, struct error *error)
{
    if (is_linked(db->lock, db->lock_path))
        return true;
    close_descriptor(&db->lock);
    db->lock = file_create_directory(db->directory, error) ? file_lock(db->lock_path, error) : -1;
    return db->lock >= 0;
}

static bool needs_rebuild(const struct outbox_db *db)
{
    return db->rebuild_cause.text[0] != '\0';
}

static bool check_files(struct outbox_db *db, struct error *error)
{
    for (size_t i = 0; i < SALVAGE_FILE_COUNT && !needs_rebuild(db); i++)
        if (!is_linked(db->descriptors[i], db->paths[i]))
            error_set(&db->rebuild_cause, "%s was deleted or replaced while in use", db->paths[i]);
    return needs_rebuild(db) ? error_copy(error, &db->rebuild_cause) : lock_directory(db, error);
}

/* Copies `cause` to `error`, and requests a rebuild if the file is damaged. Returns false. */
static bool propagate_failure(struct outbox_db *db, const struct error *cause, struct error *error)
{
    if (db->file.is_damaged)
        db->rebuild_cause = *cause;
    return check_files(db, error) && error_copy(error, cause);
}

static bool run_pragma(struct outbox_db *db, const char *sql)
{
    return database_run(db->file.database, database_get_statement(db->file.database, sql), nullptr);
}

static bool needs_vacuum(struct outbox_db *db)
{
    if (outbox_db_get_contents(db).event_count > 0)
        return false;
    sqlite3_stmt *query = database_get_statement(db->file.database, "SELECT * FROM pragma_freelist_count");
    bool has_many = sqlite3_step(query) == SQLITE_ROW && sqlite3_column_int64(query, 0) > KEPT_FREE_PAGES;
    sqlite3_reset(query);
    return has_many;
}

/* No checkpoint, which would write to a damaged file, or delete another file's log. */
static void close_database_unchanged(struct outbox_db *db)
{
    if (db->file.database)
        sqlite3_db_config(database_get_handle(db->file.database), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
    database_close(db->file.database);
    db->file.database = nullptr;
}

static bool install_rebuilt_file(struct outbox_db *db, struct error *error)
{
    int directory = open(db->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool is_installed = (rename(db->rebuilt_path, db->paths[DATABASE_FILE]) == 0 && fsync(directory) == 0) ||
                        error_set(error, "cannot rename %s: %m", db->rebuilt_path);
    close_descriptor(&directory);
    return is_installed;
}

/* Writes a complete replacement, with no log of its own, and sets the `cursor` for it. */
static bool write_rebuilt_file(struct outbox_db *db, const struct outbox_batches *held, struct outbox_position *cursor,
                               struct damage *damage, struct error *error)
{
    const struct outbox_salvage_source source = {db->descriptors, held ? &db->file : nullptr, held,
                                                 db->paths[DATABASE_FILE]};
    struct outbox_file target;
    bool is_count_exact = false;
    database_delete(db->rebuilt_path);
    bool is_written = outbox_file_open(&target, db->rebuilt_path, error) &&
                      outbox_salvage_copy_events(&source, &target, damage, &is_count_exact, error) &&
                      DATABASE_EXECUTE(target.database, error, "PRAGMA wal_checkpoint(TRUNCATE)");
    *cursor = target.cursor;
    error_set(&damage->description, "%s; the outbox is rebuilt with %ju events, and %s%ju are lost",
              db->rebuild_cause.text, (uintmax_t)target.state.end.event_index,
              is_count_exact ? "" : "an unknown number but at least ", (uintmax_t)damage->lost_count);
    outbox_file_close(&target);
    if (!is_written)
        database_delete(db->rebuilt_path);
    return is_written;
}

static bool quarantine_file(struct outbox_db *db, struct damage *damage, struct error *error)
{
    bool exists = access(db->paths[DATABASE_FILE], F_OK) == 0;
    AUTO_FREE char *path = database_quarantine(db->paths[DATABASE_FILE], error);
    if (!path)
        return false;
    const struct error summary = damage->description;
    if (exists)
        error_set(&damage->description, "%s; the former file is kept as %s", summary.text, path);
    return true;
}

/* Until the replacement is open, the old descriptors and state stay, so a failed rebuild can be repeated. */
bool outbox_db_rebuild(struct outbox_db *db, const struct outbox_batches *held, struct damage *damage,
                       struct error *error)
{
    struct damage result = {};
    struct outbox_position cursor;
    struct outbox_file file = {};
    close_database_unchanged(db);
    if (!lock_directory(db, error) || !write_rebuilt_file(db, held, &cursor, &result, error) ||
        !quarantine_file(db, &result, error) || !install_rebuilt_file(db, error) ||
        !outbox_file_open(&file, db->paths[DATABASE_FILE], error)) {
        outbox_file_close(&file);
        return error_prefix(error, "%s, and the outbox cannot be rebuilt", db->rebuild_cause.text);
    }
    outbox_file_close(&db->file);
    db->file = file;
    db->file.cursor = cursor;
    db->rebuild_cause.text[0] = '\0';
    db->needs_vacuum = false;
    db->needs_scrub = true;
    *damage = result;
    for (size_t i = 0; i < SALVAGE_FILE_COUNT; i++)
        close_descriptor(&db->descriptors[i]);
    return open_descriptors(db, error);
}

static bool open_file(struct outbox_db *db, struct damage *damage, struct error *error)
{
    const char *path = db->paths[DATABASE_FILE];
    /* A rebuild was interrupted after the quarantine. */
    if (access(path, F_OK) != 0 && access(db->rebuilt_path, F_OK) == 0 && !install_rebuilt_file(db, error))
        return false;
    if (!open_descriptors(db, error))
        return false;
    /* SQLite silently ignores its log from the first bad frame on. Only the last transaction can have been torn. */
    uint64_t logged_commit_count = outbox_salvage_find_commit_count(db->descriptors[LOG_FILE]);
    struct error cause;
    bool is_open = outbox_file_open(&db->file, path, &cause);
    if (is_open && logged_commit_count <= db->file.state.commit_count + 1) {
        close_descriptor(&db->descriptors[LOG_FILE]);
        db->needs_vacuum = needs_vacuum(db);
        return open_descriptors(db, error);
    }
    if (is_open)
        error_set(&cause, "%s is corrupt", db->paths[LOG_FILE]);
    else if (!db->file.is_damaged)
        return error_copy(error, &cause);
    db->rebuild_cause = cause;
    return outbox_db_rebuild(db, nullptr, damage, error);
}

struct outbox_db *outbox_db_open(const char *directory, struct damage *damage, struct error *error)
{
    struct outbox_db *db = memory_new(sizeof *db);
    *db = (struct outbox_db){
        .directory = memory_copy_text(directory),
        .lock_path = memory_format("%s/lock", directory),
        .paths = {memory_format("%s/outbox.db", directory), memory_format("%s/outbox.db-wal", directory)},
        .rebuilt_path = memory_format("%s/outbox.rebuilt", directory),
        .needs_scrub = true, /* an earlier run may have been killed before its scrub */
        .lock = -1,
        .descriptors = {-1, -1}};
    if (lock_directory(db, error) && open_file(db, damage, error))
        return db;
    outbox_db_close(db);
    return nullptr;
}

void outbox_db_close(struct outbox_db *db)
{
    if (!db)
        return;
    if (needs_rebuild(db))
        close_database_unchanged(db);
    outbox_file_close(&db->file);
    for (size_t i = 0; i < SALVAGE_FILE_COUNT; i++) {
        close_descriptor(&db->descriptors[i]);
        free(db->paths[i]);
    }
    close_descriptor(&db->lock);
    free(db->rebuilt_path);
    free(db->lock_path);
    free(db->directory);
    free(db);
}

struct outbox_db_contents outbox_db_get_contents(const struct outbox_db *db)
{
    const struct outbox_state *state = &db->file.state;
    return (struct outbox_db_contents){.event_count = state->end.event_index - state->start.event_index,
                                       .size = state->end.offset - state->start.offset,
                                       .last_number = state->last_number,
                                       .sequence_limit = state->sequence_limit,
                                       .needs_vacuum = db->needs_vacuum,
                                       .needs_scrub = db->needs_scrub,
                                       .needs_rebuild = needs_rebuild(db)};
}

struct span outbox_db_get_bookmark(const struct outbox_db *db)
{
    return buffer_span(&db->file.state.bookmark);
}

struct span outbox_db_get_broker(const struct outbox_db *db)
{
    return buffer_span(&db->file.state.broker);
}

void outbox_db_set_broker(struct outbox_db *db, const char *name)
{
    buffer_clear(&db->file.state.broker);
    buffer_add_text(&db->file.state.broker, name);
}

/* In steps, so that new events are not delayed for long. */
static void vacuum_incrementally(struct outbox_db *db)
{
    db->needs_vacuum = needs_vacuum(db) && run_pragma(db, "PRAGMA incremental_vacuum(4096)");
    if (db->needs_vacuum)
        run_pragma(db, "PRAGMA wal_checkpoint(TRUNCATE)");
}

bool outbox_db_write(struct outbox_db *db, const struct outbox_db_change *change, struct error *error)
{
    if (needs_rebuild(db))
        return check_files(db, error);
    struct outbox_state *state = &db->file.state;
    struct buffer committed_bookmark = state->bookmark;
    uint64_t committed_limit = state->sequence_limit;
    state->bookmark = (struct buffer){};
    buffer_add(&state->bookmark, buffer_span(change->has_bookmark ? &change->bookmark : &committed_bookmark));
    state->sequence_limit = MAX(committed_limit, change->sequence_limit);
    /* Before the write, since a failed transaction leaves its pages in the log too. */
    db->needs_scrub |= !TAILQ_EMPTY(&change->added);
    struct error cause;
    if (!outbox_file_write(&db->file, &change->added, change->delete_through, change->held_through, &cause)) {
        buffer_free(&state->bookmark);
        state->bookmark = committed_bookmark;
        state->sequence_limit = committed_limit;
        return propagate_failure(db, &cause, error);
    }
    buffer_free(&committed_bookmark);
    /* After the commit, so that a deletion during it is noticed before any publisher is answered. */
    if (!check_files(db, error))
        return false;
    vacuum_incrementally(db);
    return true;
}

bool outbox_db_scrub(struct outbox_db *db, struct error *error)
{
    if (!check_files(db, error) || !database_scrub(db->file.database, error))
        return false;
    db->needs_scrub = outbox_db_get_contents(db).event_count > 0;
    db->needs_vacuum = false;
    return true;
}

bool outbox_db_read(struct outbox_db *db, size_t limit, struct outbox_batches *out, struct error *error)
{
    struct error cause;
    return check_files(db, error) &&
           (outbox_file_read(&db->file, limit, out, &cause) || propagate_failure(db, &cause, error));
}
