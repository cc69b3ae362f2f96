/* database.h: an SQLite file with a versioned schema, and statements that are prepared once. */
#pragma once

#include <sqlite3.h>

#include "common/lib/base/error.h"
#include "common/lib/base/span.h"

struct database;

struct database_schema {
    const char *name; /* for messages */
    /* steps[N] migrates format version N to N + 1. A released step is never edited. */
    const char *const *steps;
    int step_count;
    bool is_synced; /* a commit survives a power failure, not only a process crash */
    int cache_kib;
};

/* A later format version is rejected, unchanged; corruption gives ERROR_DAMAGED. Supports incremental_vacuum. */
[[nodiscard]] struct database *database_open(const char *path, const struct database_schema *schema,
                                             struct error *error);
/* Accepts NULL. */
void database_close(struct database *database);
sqlite3 *database_get_handle(struct database *database);

/* Returns a cached statement, reset and ready to bind. `sql` must be a literal, because its address is the cache key. A
 * query must be stepped to its end or reset. */
sqlite3_stmt *database_get_statement(struct database *database, const char *sql);

/* A value for a statement's parameter. The bytes are not copied. */
struct database_value {
    int type; /* SQLITE_INTEGER, SQLITE_BLOB or SQLITE_TEXT */
    int64_t integer;
    struct span bytes;
};

#define SQL_INT(value) {SQLITE_INTEGER, .integer = (int64_t)(value)}
#define SQL_BLOB(value) {SQLITE_BLOB, .bytes = (value)}
#define SQL_TEXT(value) {SQLITE_TEXT, .bytes = (value)}

/* As database_get_statement, and binds the SQL_INT, SQL_BLOB and SQL_TEXT arguments to ?1, ?2 and so on. Values that
 * the statement has no parameter for are ignored. */
#define DATABASE_PREPARE(database, sql, ...)                                                                           \
    database_bind_values(database_get_statement(database, sql),                                                        \
                         (const struct database_value[]){__VA_ARGS__ __VA_OPT__(, ){}})
/* Runs the statement of DATABASE_PREPARE(database, ...) to its end. */
#define DATABASE_EXECUTE(database, error, ...) database_run(database, DATABASE_PREPARE(database, __VA_ARGS__), error)
/* `values` ends with a zeroed element. Returns `statement`. */
sqlite3_stmt *database_bind_values(sqlite3_stmt *statement, const struct database_value *values);
/* The bytes are not copied. */
void database_bind_bytes(sqlite3_stmt *statement, int index, struct span bytes);
void database_bind_text(sqlite3_stmt *statement, int index, struct span text);
struct span database_get_column(sqlite3_stmt *statement, int index);
enum database_step { DATABASE_ROW, DATABASE_END, DATABASE_FAILED };
/* Resets the statement unless it returns a row. A failure is never reported as DATABASE_END. */
[[nodiscard]] enum database_step database_step(struct database *database, sqlite3_stmt *statement, struct error *error);
/* Whether any call has failed because the file is corrupt, and not because of the disk or a later format version. */
bool database_is_damaged(const struct database *database);
/* Renames a file that is not open, with its write-ahead log, to PATH.damaged-RANDOM. The caller frees that path. */
[[nodiscard]] char *database_quarantine(const char *path, struct error *error);
/* Deletes a file that is not open, with its write-ahead log. */
void database_delete(const char *path);
/* Deletes the quarantined copies of DIRECTORY/NAME that were modified at or after `since_ms`, and adds to `count`. */
[[nodiscard]] bool database_delete_quarantined(const char *directory, const char *name, int64_t since_ms, size_t *count,
                                               struct error *error);
/* Rewrites the file and truncates its write-ahead log, so neither holds deleted bytes. Call outside a transaction. */
[[nodiscard]] bool database_scrub(struct database *database, struct error *error);
/* Steps a statement to its end, and resets it. */
[[nodiscard]] bool database_run(struct database *database, sqlite3_stmt *statement, struct error *error);

[[nodiscard]] bool database_begin(struct database *database, struct error *error);
/* Commits if `is_ok`, and otherwise rolls back. Returns whether the transaction was committed. */
[[nodiscard]] bool database_end(struct database *database, bool is_ok, struct error *error);
