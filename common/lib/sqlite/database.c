#include "common/lib/sqlite/database.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/lib/base/crypto.h"
#include "common/lib/base/map.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"

static const char *const file_suffixes[] = {"-shm", "-wal", ""};

struct database {
    sqlite3 *handle;
    char *path;
    struct map statements;
    bool is_damaged;
};

static bool report_failure(struct database *database, struct error *error)
{
    int code = sqlite3_errcode(database->handle);
    database->is_damaged |= code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
    int cause = code == SQLITE_IOERR ? sqlite3_system_errno(database->handle) : 0;
    return error_set_code(error, database->is_damaged ? ERROR_DAMAGED : ERROR_OTHER, "%s: %s%s%s", database->path,
                          sqlite3_errmsg(database->handle), cause ? ": " : "", cause ? strerror(cause) : "");
}

static bool execute_sql(struct database *database, const char *sql, struct error *error)
{
    return sqlite3_exec(database->handle, sql, nullptr, nullptr, nullptr) == SQLITE_OK ||
           report_failure(database, error);
}

static int on_version(void *version, int, char **values, char **)
{
    *(long *)version = strtol(values[0], nullptr, 10);
    return 0;
}

static bool migrate_schema(struct database *database, const struct database_schema *schema, struct error *error)
{
    long version = 0;
    if (sqlite3_exec(database->handle, "PRAGMA user_version", on_version, &version, nullptr) != SQLITE_OK)
        return report_failure(database, error);
    if (version < 0 || version > schema->step_count)
        return error_set(error, "%s has %s format version %ld, and this release reads up to %d: use a later release",
                         database->path, schema->name, version, schema->step_count);
    char *sql = memory_format("%s PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 8388608;"
                              "PRAGMA synchronous = %s; PRAGMA cache_size = -%d",
                              version == 0 ? "PRAGMA auto_vacuum = INCREMENTAL;" : "",
                              schema->is_synced ? "FULL" : "NORMAL", schema->cache_kib);
    bool is_ok = execute_sql(database, sql, error);
    for (; is_ok && version < schema->step_count; version++) {
        free(sql);
        sql = memory_format("BEGIN; %s; PRAGMA user_version = %ld; COMMIT", schema->steps[version], version + 1);
        is_ok = execute_sql(database, sql, error);
    }
    free(sql);
    return is_ok;
}

struct database *database_open(const char *path, const struct database_schema *schema, struct error *error)
{
    /* Created here for mode 0600. O_EXCL, because closing an existing file would drop this process's locks. */
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor >= 0)
        close(descriptor);
    struct database *database = memory_new(sizeof *database);
    database->path = memory_copy_text(path);
    int status = sqlite3_open_v2(path, &database->handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
    sqlite3_busy_timeout(database->handle, 2000);
    if ((status == SQLITE_OK || report_failure(database, error)) && migrate_schema(database, schema, error))
        return database;
    database_close(database);
    return nullptr;
}

static void finalize_statement(void *statement)
{
    sqlite3_finalize(statement);
}

void database_close(struct database *database)
{
    if (!database)
        return;
    map_free(&database->statements, finalize_statement);
    sqlite3_close(database->handle);
    free(database->path);
    free(database);
}

sqlite3 *database_get_handle(struct database *database)
{
    return database->handle;
}

sqlite3_stmt *database_get_statement(struct database *database, const char *sql)
{
    sqlite3_stmt *statement = map_get(&database->statements, MAP_KEY(sql));
    if (statement)
        sqlite3_reset(statement);
    else if (sqlite3_prepare_v3(database->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr) == SQLITE_OK)
        map_put(&database->statements, MAP_KEY(sql), statement);
    else if (!report_failure(database,
                             nullptr)) /* SQLite rejects a NULL statement safely, so the caller's step fails. */
        log_error("%s: %s", database->path, sqlite3_errmsg(database->handle));
    return statement;
}

void database_bind_bytes(sqlite3_stmt *statement, int index, struct span bytes)
{
    sqlite3_bind_blob64(statement, index, bytes.data ? bytes.data : "", bytes.size, SQLITE_STATIC);
}

void database_bind_text(sqlite3_stmt *statement, int index, struct span text)
{
    sqlite3_bind_text64(statement, index, text.data ? text.data : "", text.size, SQLITE_STATIC, SQLITE_UTF8);
}

sqlite3_stmt *database_bind_values(sqlite3_stmt *statement, const struct database_value *values)
{
    for (int i = 0, count = sqlite3_bind_parameter_count(statement); i < count && values[i].type; i++) {
        if (values[i].type == SQLITE_INTEGER)
            sqlite3_bind_int64(statement, i + 1, values[i].integer);
        else if (values[i].type == SQLITE_BLOB)
            database_bind_bytes(statement, i + 1, values[i].bytes);
        else
            database_bind_text(statement, i + 1, values[i].bytes);
    }
    return statement;
}

struct span database_get_column(sqlite3_stmt *statement, int index)
{
    const char *data = sqlite3_column_blob(statement, index);
    return (struct span){data ? data : "", (size_t)sqlite3_column_bytes(statement, index)};
}

enum database_step database_step(struct database *database, sqlite3_stmt *statement, struct error *error)
{
    int status = sqlite3_step(statement);
    if (status == SQLITE_ROW)
        return DATABASE_ROW;
    bool is_done = status == SQLITE_DONE || report_failure(database, error);
    sqlite3_reset(statement);
    return is_done ? DATABASE_END : DATABASE_FAILED;
}

bool database_is_damaged(const struct database *database)
{
    return database->is_damaged;
}

void database_delete(const char *path)
{
    for (size_t i = COUNT_OF(file_suffixes); i > 0; i--) {
        AUTO_FREE char *file = memory_format("%s%s", path, file_suffixes[i - 1]);
        unlink(file);
    }
}

char *database_quarantine(const char *path, struct error *error)
{
    AUTO_FREE char *target = memory_format("%s.damaged-%08x", path, (unsigned)crypto_get_random_number());
    for (size_t i = 0; i < COUNT_OF(file_suffixes); i++) {
        AUTO_FREE char *from = memory_format("%s%s", path, file_suffixes[i]);
        AUTO_FREE char *to = memory_format("%s%s", target, file_suffixes[i]);
        if (rename(from, to) != 0 && errno != ENOENT) {
            error_set(error, "cannot rename %s to %s: %m", from, to);
            return nullptr;
        }
    }
    return memory_copy_text(target);
}

bool database_delete_quarantined(const char *directory, const char *name, int64_t since_ms, size_t *count,
                                 struct error *error)
{
    DIR *listing = opendir(directory);
    if (!listing)
        return error_set(error, "cannot list %s: %m", directory);
    AUTO_FREE char *prefix = memory_format("%s.damaged-", name);
    bool is_ok = true;
    for (const struct dirent *entry; is_ok && (entry = readdir(listing));) {
        struct stat status;
        if (!span_starts_with(span_of(entry->d_name), span_of(prefix)) ||
            (fstatat(dirfd(listing), entry->d_name, &status, 0) == 0 && status.st_mtime < since_ms / 1000))
            continue;
        is_ok = unlinkat(dirfd(listing), entry->d_name, 0) == 0 ||
                error_set(error, "cannot delete %s/%s: %m", directory, entry->d_name);
        *count += is_ok;
    }
    closedir(listing);
    return is_ok;
}

/* secure_delete is not enough: it misses the copies that B-tree balancing leaves in the unused part of a page. */
bool database_scrub(struct database *database, struct error *error)
{
    return execute_sql(database, "VACUUM", error) &&
           (sqlite3_wal_checkpoint_v2(database->handle, nullptr, SQLITE_CHECKPOINT_TRUNCATE, nullptr, nullptr) ==
                SQLITE_OK ||
            report_failure(database, error));
}

bool database_run(struct database *database, sqlite3_stmt *statement, struct error *error)
{
    enum database_step step;
    while ((step = database_step(database, statement, error)) == DATABASE_ROW)
        continue;
    return step == DATABASE_END;
}

bool database_begin(struct database *database, struct error *error)
{
    return DATABASE_EXECUTE(database, error, "BEGIN IMMEDIATE");
}

bool database_end(struct database *database, bool is_ok, struct error *error)
{
    if (is_ok && DATABASE_EXECUTE(database, error, "COMMIT"))
        return true;
    (void)DATABASE_EXECUTE(database, nullptr, "ROLLBACK");
    return false;
}
