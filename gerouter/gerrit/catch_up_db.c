#include "gerouter/gerrit/catch_up_db.h"

#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/lib/base/checksum.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/wire.h"
#include "common/lib/log/log.h"
#include "gerouter/gerrit/catch_up_db_salvage.h"

enum { REBUILD_RETRY_MS = 1000 };

static const char *const MIGRATIONS[] = {
    "CREATE TABLE changes (serial INTEGER PRIMARY KEY, latest INTEGER, is_certain INTEGER, bytes BLOB);"
    "CREATE TABLE waiting (serial INTEGER PRIMARY KEY, bytes BLOB);"
    "CREATE TABLE horizon (second INTEGER); INSERT INTO horizon VALUES (0)",
    "ALTER TABLE changes ADD checksum INTEGER; ALTER TABLE waiting ADD checksum INTEGER",
};

/* Not synced: after a power failure, a catch-up may repeat events, with their original ids. */
static const struct database_schema SCHEMA = {"Gerrit notebook", MIGRATIONS, COUNT_OF(MIGRATIONS), false, 256};

struct catch_up_db {
    char *directory, *path;
    struct database *database;
    bool has_bad_row;
    bool needs_scrub; /* free pages or the write-ahead log may hold released events */
    int64_t next_rebuild_ms;
    void (*on_damage)(void *context, struct damage damage);
    void *context;
    struct catch_up_db_mark mark;
    int64_t horizon_s;
    uint64_t waiting_size;
    struct buffer first_waiting; /* loaded on demand */
    int64_t first_serial;
};

static bool fail_on_bad_row(struct catch_up_db *db, sqlite3_stmt *query, const char *table, struct error *error)
{
    sqlite3_reset(query);
    db->has_bad_row = true;
    return error_set(error, "%s: a row of the table %s is missing or corrupt", db->path, table);
}

/* Released events are deleted, so a first serial above the mark shows that the mark is stale. */
static bool read_totals(struct catch_up_db *db, struct error *error)
{
    sqlite3_stmt *totals =
        DATABASE_PREPARE(db->database,
                         "SELECT (SELECT second FROM horizon), coalesce(min(serial) - 1, ?1),"
                         "coalesce(max(serial), ?1), total(length(bytes)) FROM waiting WHERE serial > ?1",
                         SQL_INT(db->mark.released));
    if (database_step(db->database, totals, error) != DATABASE_ROW)
        return false;
    db->horizon_s = sqlite3_column_int64(totals, 0);
    db->mark.released = sqlite3_column_int64(totals, 1);
    db->mark.last_waiting = sqlite3_column_int64(totals, 2);
    db->waiting_size = (uint64_t)sqlite3_column_int64(totals, 3);
    db->first_serial = 0;
    sqlite3_reset(totals);
    return true;
}

static bool restore_state(struct catch_up_db *db, struct seen_events *seen, struct error *error)
{
    if (!DATABASE_EXECUTE(db->database, error, "DELETE FROM changes WHERE serial > ? AND NOT is_certain",
                          SQL_INT(db->mark.changes)) ||
        !read_totals(db, error))
        return false;
    seen_events_free(seen);
    *seen = (struct seen_events){.horizon_s = db->horizon_s};
    sqlite3_stmt *changes =
        database_get_statement(db->database, "SELECT serial, bytes, checksum FROM changes ORDER BY serial");
    enum database_step step;
    while ((step = database_step(db->database, changes, error)) == DATABASE_ROW) {
        if (!catch_up_db_is_row_intact(changes, 1))
            return fail_on_bad_row(db, changes, "changes", error);
        db->mark.changes = MAX(db->mark.changes, sqlite3_column_int64(changes, 0));
        seen_events_restore(seen, database_get_column(changes, 1));
    }
    return step == DATABASE_END;
}

static bool write_replacement(struct catch_up_db *db, const char *path, struct damage *damage, struct error *error)
{
    unlink(path);
    struct database *target =
        file_create_directory(db->directory, error) ? database_open(path, &SCHEMA, error) : nullptr;
    bool is_written = target &&
                      catch_up_db_copy_rows(db->database ? database_get_handle(db->database) : nullptr, target,
                                            db->mark.released, db->mark.last_waiting, damage, error) &&
                      DATABASE_EXECUTE(target, error, "PRAGMA wal_checkpoint(TRUNCATE)");
    database_close(target);
    return is_written;
}

/* On entry, `error` holds the cause of the rebuild. After a failure the old file stays open. */
static bool rebuild_file(struct catch_up_db *db, struct error *error)
{
    if (clock_get_steady_ms() < db->next_rebuild_ms)
        return false;
    struct damage damage = {};
    const struct error cause = *error;
    bool exists = access(db->path, F_OK) == 0;
    AUTO_FREE char *new_path = memory_format("%s/gerrit.rebuilt", db->directory);
    AUTO_FREE char *quarantine_path =
        write_replacement(db, new_path, &damage, error) ? database_quarantine(db->path, error) : nullptr;
    bool is_installed =
        quarantine_path && (rename(new_path, db->path) == 0 || error_set(error, "cannot rename %s: %m", new_path));
    struct database *database = is_installed ? database_open(db->path, &SCHEMA, error) : nullptr;
    if (database) {
        database_close(db->database);
        db->database = database;
        db->has_bad_row = false;
        error_set(&damage.description,
                  "%s; it is rebuilt from its readable rows, and a catch-up may repeat events on the exchange%s%s",
                  cause.text, exists ? "; the former file is kept as " : "", exists ? quarantine_path : "");
        db->on_damage(db->context, damage);
    } else {
        db->next_rebuild_ms = clock_get_steady_ms() + REBUILD_RETRY_MS;
        error_prefix(error, "%s, and it cannot be rebuilt", cause.text);
    }
    return database && read_totals(db, error);
}

static bool rebuild_if_damaged(struct catch_up_db *db, struct error *error)
{
    return (db->has_bad_row || database_is_damaged(db->database)) && rebuild_file(db, error);
}

static bool check_file(struct catch_up_db *db, struct error *error)
{
    int has_moved = 0;
    sqlite3_file_control(database_get_handle(db->database), "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
    if (!has_moved)
        return true;
    error_set(error, "%s was deleted or replaced while in use", db->path);
    return rebuild_file(db, error);
}

struct catch_up_db *catch_up_db_open(const char *directory, struct catch_up_db_mark mark, struct seen_events *seen,
                                     void (*on_damage)(void *context, struct damage damage), void *context,
                                     struct error *error)
{
    struct catch_up_db *db = memory_new(sizeof *db);
    *db = (struct catch_up_db){.directory = memory_copy_text(directory),
                               .path = memory_format("%s/gerrit.db", directory),
                               .needs_scrub = true,
                               .on_damage = on_damage,
                               .context = context,
                               .mark = mark};
    struct error cause;
    db->database = database_open(db->path, &SCHEMA, &cause);
    if (db->database && restore_state(db, seen, &cause))
        return db;
    bool is_rebuilt =
        db->database ? rebuild_if_damaged(db, &cause) : cause.code == ERROR_DAMAGED && rebuild_file(db, &cause);
    if (is_rebuilt && restore_state(db, seen, &cause))
        return db;
    error_copy(error, &cause);
    catch_up_db_close(db);
    return nullptr;
}

void catch_up_db_close(struct catch_up_db *db)
{
    if (!db)
        return;
    database_close(db->database);
    buffer_free(&db->first_waiting);
    free(db->directory);
    free(db->path);
    free(db);
}

struct catch_up_db_mark catch_up_db_get_mark(const struct catch_up_db *db)
{
    return db->mark;
}

void catch_up_db_add_waiting(struct buffer *waiting, const struct gerrit_event *event)
{
    wire_add_number(waiting, (uint64_t)event->key.created_s);
    wire_add_number(waiting, event->key.fingerprint);
    wire_add_number(waiting, event->number);
    wire_add_bytes(waiting, event->text);
}

bool catch_up_db_next_waiting(struct span *waiting, struct gerrit_event *event)
{
    struct wire_reader reader = {.rest = *waiting};
    *event = (struct gerrit_event){.key.created_s = wire_read_time(&reader)};
    event->key.fingerprint = wire_read_number(&reader);
    event->number = wire_read_number(&reader);
    event->text = wire_read_bytes(&reader);
    *waiting = reader.rest;
    return !reader.has_failed;
}

static bool write_seen_events(struct catch_up_db *db, const struct seen_events *seen, bool is_certain,
                              struct error *error)
{
    struct span changes = buffer_span(&seen->changes);
    if (changes.size > 0 &&
        !DATABASE_EXECUTE(db->database, error, "INSERT INTO changes VALUES (?, ?, ?, ?, ?)",
                          SQL_INT(db->mark.changes + 1), SQL_INT(seen->latest_change_s), SQL_INT(is_certain),
                          SQL_BLOB(changes), SQL_INT(checksum_compute(changes))))
        return false;
    return seen->horizon_s == db->horizon_s ||
           (DATABASE_EXECUTE(db->database, error, "UPDATE horizon SET second = ?", SQL_INT(seen->horizon_s)) &&
            DATABASE_EXECUTE(db->database, error, "DELETE FROM changes WHERE latest <= ?", SQL_INT(seen->horizon_s)));
}

static bool write_waiting(struct catch_up_db *db, struct span waiting, int64_t *serial, struct error *error)
{
    struct gerrit_event event;
    for (struct span rest = waiting; catch_up_db_next_waiting(&rest, &event); waiting = rest) {
        struct span row = span_head(waiting, waiting.size - rest.size);
        if (!DATABASE_EXECUTE(db->database, error, "INSERT INTO waiting VALUES (?, ?, ?)", SQL_INT(++*serial),
                              SQL_BLOB(row), SQL_INT(checksum_compute(row))))
            return false;
    }
    return true;
}

static bool write_transaction(struct catch_up_db *db, const struct seen_events *seen, struct span waiting,
                              struct error *error)
{
    int64_t last_waiting = db->mark.last_waiting;
    db->needs_scrub |= waiting.size > 0;
    bool is_ok = database_begin(db->database, error) && write_seen_events(db, seen, waiting.size > 0, error) &&
                 write_waiting(db, waiting, &last_waiting, error);
    if (!database_end(db->database, is_ok, error))
        return false;
    db->mark.changes++;
    db->horizon_s = seen->horizon_s;
    db->mark.last_waiting = last_waiting;
    db->waiting_size += waiting.size;
    return true;
}

bool catch_up_db_write(struct catch_up_db *db, const struct seen_events *seen, struct span waiting, struct error *error)
{
    return check_file(db, error) && (write_transaction(db, seen, waiting, error) ||
                                     (rebuild_if_damaged(db, error) && write_transaction(db, seen, waiting, error)));
}

uint64_t catch_up_db_get_waiting_size(const struct catch_up_db *db)
{
    return db->waiting_size;
}

/* Serials are contiguous, so the next row must exist. */
static bool read_first_waiting(struct catch_up_db *db, struct gerrit_event *event, struct error *error)
{
    if (db->first_serial <= db->mark.released) {
        sqlite3_stmt *select = DATABASE_PREPARE(db->database, "SELECT bytes, checksum FROM waiting WHERE serial = ?",
                                                SQL_INT(db->mark.released + 1));
        enum database_step step = database_step(db->database, select, error);
        if (step != DATABASE_ROW || !catch_up_db_is_waiting_row_intact(select))
            return step != DATABASE_FAILED && fail_on_bad_row(db, select, "waiting", error);
        db->first_serial = db->mark.released + 1;
        buffer_set(&db->first_waiting, database_get_column(select, 0));
        sqlite3_reset(select);
    }
    struct span bytes = buffer_span(&db->first_waiting);
    return catch_up_db_next_waiting(&bytes, event);
}

bool catch_up_db_release(struct catch_up_db *db, int64_t before_s, struct gerrit_event *event)
{
    struct error error;
    if (db->waiting_size == 0)
        return false;
    if (!read_first_waiting(db, event, &error)) {
        bool is_rebuilt = rebuild_if_damaged(db, &error);
        if (is_rebuilt && db->waiting_size == 0)
            return false;
        if (!is_rebuilt || !read_first_waiting(db, event, &error)) {
            log_error("%s; reading its waiting events is retried later", error.text);
            return false;
        }
    }
    if (event->key.created_s >= before_s)
        return false;
    db->mark.released = db->first_serial;
    db->waiting_size -= db->first_waiting.size;
    return true;
}

/* Only once no event waits, since a scrub copies every row. */
static bool scrub_released_events(struct catch_up_db *db, struct catch_up_db_mark mark, struct error *error)
{
    if (!db->needs_scrub || mark.released < db->mark.last_waiting)
        return true;
    db->needs_scrub = !database_scrub(db->database, error);
    return !db->needs_scrub;
}

void catch_up_db_prune(struct catch_up_db *db, struct catch_up_db_mark mark)
{
    struct error error;
    if (check_file(db, &error) &&
        (!DATABASE_EXECUTE(db->database, &error, "DELETE FROM waiting WHERE serial <= ?", SQL_INT(mark.released)) ||
         !DATABASE_EXECUTE(db->database, &error, "PRAGMA incremental_vacuum") ||
         !scrub_released_events(db, mark, &error)))
        rebuild_if_damaged(db, &error);
}
