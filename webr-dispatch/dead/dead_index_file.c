#include "webr-dispatch/dead/dead_index_file.h"

#include <endian.h>

#include "common/lib/base/checksum.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"

enum { MAX_COLUMNS = 10, MAX_SALVAGE_FAILURES = 100000 };

static const char *const steps[] = {
    "CREATE TABLE letters (serial INTEGER PRIMARY KEY AUTOINCREMENT, heir TEXT NOT NULL UNIQUE, rank TEXT NOT NULL,"
    "                      id TEXT NOT NULL, event_id TEXT NOT NULL, destination TEXT NOT NULL,"
    "                      headers BLOB NOT NULL, body BLOB NOT NULL);"
    "CREATE INDEX in_order ON letters (rank, destination, id, event_id);"
    "CREATE INDEX by_id ON letters (id);"
    "CREATE INDEX by_destination ON letters (destination);"
    "CREATE TABLE replays (heir TEXT PRIMARY KEY, is_ours INTEGER NOT NULL, at_ms INTEGER NOT NULL) WITHOUT ROWID;"
    "CREATE TABLE ends (heir TEXT PRIMARY KEY, at_ms INTEGER NOT NULL) WITHOUT ROWID;"
    "CREATE TABLE seen (heir TEXT PRIMARY KEY) WITHOUT ROWID",

    "ALTER TABLE letters ADD COLUMN copy TEXT NOT NULL DEFAULT 'unverified';"
    "ALTER TABLE letters ADD COLUMN size TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE letters ADD COLUMN checksum INTEGER;"
    "CREATE INDEX with_body ON letters (rank, heir) WHERE copy = 'whole';"
    "CREATE TABLE announcements (heir TEXT PRIMARY KEY, rank TEXT NOT NULL, headers BLOB NOT NULL, body BLOB NOT NULL,"
    "                            checksum INTEGER NOT NULL) WITHOUT ROWID;"
    "CREATE TABLE missing (heir TEXT PRIMARY KEY, rank TEXT NOT NULL, sweep_number INTEGER NOT NULL,"
    "                      confirmation_count INTEGER NOT NULL) WITHOUT ROWID;"
    "CREATE INDEX missing_in_order ON missing (rank);"
    "CREATE TABLE requests (heir TEXT PRIMARY KEY) WITHOUT ROWID;"
    "CREATE TABLE groups (name TEXT PRIMARY KEY, members BLOB NOT NULL, checksum INTEGER NOT NULL) WITHOUT ROWID;"
    "CREATE TABLE state (is_complete INTEGER NOT NULL, is_new INTEGER NOT NULL, clock_ms INTEGER NOT NULL,"
    "                    lost_since_ms INTEGER NOT NULL, lost_until_ms INTEGER NOT NULL);"
    "INSERT INTO state SELECT count(*) > 0, count(*) = 0, (SELECT coalesce(max(at_ms), 0) FROM ends), 0, 0"
    "                  FROM letters",

    "CREATE INDEX by_event_id ON letters (event_id);"
    "CREATE INDEX announcements_by_time ON announcements (" RANK_ACCEPTED_TIME ")",
};

static const struct database_schema schema = {"dead letter index", steps, COUNT_OF(steps), .is_synced = true,
                                              .cache_kib = 1024};

static void record_failure(struct dead_index *index, bool is_damage)
{
    index->has_failed = true;
    index->failure_count++;
    if (!is_damage || index->is_damaged)
        return;
    index->is_damaged = true;
    index->handlers.damaged(index->handlers.context);
}

void dead_index_mark_damaged(struct dead_index *index, const char *cause)
{
    if (!index->is_damaged)
        error_set(&index->error, "%s: %s", index->path, cause);
    record_failure(index, true);
}

sqlite3_stmt *dead_index_prepare(struct dead_index *index, const char *sql, struct span text, int64_t number)
{
    return DATABASE_PREPARE(index->database, sql, SQL_TEXT(text), SQL_INT(number));
}

bool dead_index_step(struct dead_index *index, sqlite3_stmt *statement)
{
    enum database_step step =
        index->is_damaged ? DATABASE_FAILED : database_step(index->database, statement, &index->error);
    if (step == DATABASE_FAILED)
        record_failure(index, database_is_damaged(index->database));
    return step == DATABASE_ROW;
}

int64_t dead_index_fetch_number(struct dead_index *index, sqlite3_stmt *query)
{
    int64_t number = dead_index_step(index, query) ? sqlite3_column_int64(query, 0) : 0;
    sqlite3_reset(query);
    return number;
}

int64_t dead_index_query_number(struct dead_index *index, const char *sql, struct span text)
{
    return dead_index_fetch_number(index, dead_index_prepare(index, sql, text, 0));
}

static bool is_in_transaction(struct dead_index *index)
{
    return !sqlite3_get_autocommit(database_get_handle(index->database));
}

static void run_statement(struct dead_index *index, sqlite3_stmt *statement)
{
    if (!index->has_failed && !is_in_transaction(index))
        dead_index_step(index, database_get_statement(index->database, "BEGIN IMMEDIATE"));
    while (!index->has_failed && dead_index_step(index, statement))
        continue;
}

void dead_index_execute(struct dead_index *index, const char *sql, struct span text, int64_t number)
{
    run_statement(index, dead_index_prepare(index, sql, text, number));
}

bool dead_index_commit(struct dead_index *index)
{
    bool is_committed = is_in_transaction(index) ? database_end(index->database, !index->has_failed, &index->error)
                                                 : !index->has_failed;
    if (!is_committed && !index->is_damaged) {
        log_error("cannot update the copy of the dead letters, and will retry: %s", index->error.text);
        record_failure(index, database_is_damaged(index->database));
        index->is_complete &= !index->has_added;
    }
    index->is_sweep_intact &= is_committed;
    index->has_failed = index->has_added = false;
    return is_committed;
}

bool dead_index_scrub(struct dead_index *index, struct error *error)
{
    if (!dead_index_commit(index) || index->is_damaged)
        return error_copy(error, &index->error);
    return database_scrub(index->database, error);
}

static int64_t compute_checksum(const struct span *columns, size_t count)
{
    uint64_t checksums[MAX_COLUMNS];
    for (size_t i = 0; i < count; i++)
        checksums[i] = htole64(checksum_compute(columns[i]));
    return (int64_t)checksum_compute((struct span){(const char *)checksums, count * sizeof *checksums});
}

/* Rows of format version 1 have no checksum until a sweep replaces them. */
static bool is_row_intact(sqlite3_stmt *query)
{
    struct span columns[MAX_COLUMNS] = {};
    int count = sqlite3_column_count(query) - 1;
    for (int i = 0; i < count; i++)
        columns[i] = database_get_column(query, i);
    if (sqlite3_column_type(query, count) == SQLITE_NULL)
        return count > 2 && span_equals(columns[count - 2], SPAN("unverified")) &&
               columns[0].size == OCCURRENCE_ID_SIZE;
    return sqlite3_column_int64(query, count) == compute_checksum(columns, (size_t)count);
}

bool dead_index_verify_row(struct dead_index *index, sqlite3_stmt *query)
{
    bool is_intact = is_row_intact(query);
    if (!is_intact)
        dead_index_mark_damaged(index, "a row does not match its checksum");
    return is_intact;
}

void dead_index_insert_row(struct dead_index *index, const char *sql, const struct span *columns, size_t count)
{
    sqlite3_stmt *insert = database_get_statement(index->database, sql);
    for (size_t i = 0; i < count; i++)
        database_bind_text(insert, (int)i + 1, columns[i]);
    sqlite3_bind_int64(insert, (int)count + 1, compute_checksum(columns, count));
    run_statement(index, insert);
}

struct salvage_table {
    const char *select_sql[2]; /* ascending and descending, since a scan stops at a damaged page */
    const char *insert_sql;
    bool has_checksum;
};

#define SALVAGE_TABLE(table, values, has_checksum)                                                                     \
    {{"SELECT * FROM " table " ORDER BY 1", "SELECT * FROM " table " ORDER BY 1 DESC"},                                \
     "INSERT OR IGNORE INTO " table " VALUES (" values ")",                                                            \
     has_checksum}

static const struct salvage_table salvage_tables[] = {
    SALVAGE_TABLE("ends", "?, ?", false),
    SALVAGE_TABLE("replays", "?, ?, ?", false),
    SALVAGE_TABLE("announcements", "?, ?, ?, ?, ?", true),
    SALVAGE_TABLE("groups", "?, ?, ?", true),
};

static void copy_row(struct dead_index *index, sqlite3_stmt *query, const char *insert_sql)
{
    sqlite3_stmt *insert = database_get_statement(index->database, insert_sql);
    for (int i = 0; i < sqlite3_column_count(query); i++)
        sqlite3_bind_value(insert, i + 1, sqlite3_column_value(query, i));
    run_statement(index, insert);
}

/* Copies row by row, so that a damaged page loses only its own rows. */
static void salvage_letters(struct dead_index *index, struct database *source)
{
    int64_t serial = 0;
    for (int failure_count = 0; failure_count < MAX_SALVAGE_FAILURES;) {
        sqlite3_stmt *next =
            DATABASE_PREPARE(source, "SELECT serial FROM letters WHERE serial > ? ORDER BY serial", SQL_INT(serial));
        enum database_step step = database_step(source, next, nullptr);
        if (step == DATABASE_END)
            break;
        bool has_advanced = step == DATABASE_ROW && sqlite3_column_int64(next, 0) > serial;
        serial = has_advanced ? sqlite3_column_int64(next, 0) : serial + 1;
        failure_count = has_advanced ? 0 : failure_count + 1;
        sqlite3_stmt *query = DATABASE_PREPARE(
            source,
            "SELECT heir, rank, id, event_id, destination, headers, body, copy, size, checksum FROM letters"
            " WHERE serial = ?",
            SQL_INT(serial));
        if (database_step(source, query, nullptr) == DATABASE_ROW && is_row_intact(query))
            copy_row(index, query, "INSERT OR IGNORE INTO letters VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
    }
}

static void salvage_file(struct dead_index *index, const char *path)
{
    struct database *source = database_open(path, &schema, nullptr);
    if (!source)
        return;
    for (const struct salvage_table *table = salvage_tables; table < salvage_tables + COUNT_OF(salvage_tables);
         table++) {
        enum database_step step = DATABASE_FAILED;
        for (size_t i = 0; i < COUNT_OF(table->select_sql) && step == DATABASE_FAILED; i++) {
            sqlite3_stmt *query = database_get_statement(source, table->select_sql[i]);
            while ((step = database_step(source, query, nullptr)) == DATABASE_ROW)
                if (!table->has_checksum || is_row_intact(query))
                    copy_row(index, query, table->insert_sql);
        }
    }
    salvage_letters(index, source);
    database_close(source);
}

/* Opens a new file after a quarantine, or else a temporary file. `index->error` holds the cause. */
static bool replace_file(struct dead_index *index, bool should_quarantine, struct error *error)
{
    struct error cause = index->error;
    AUTO_FREE char *quarantine_path = should_quarantine ? database_quarantine(index->path, error) : nullptr;
    struct database *database = quarantine_path ? database_open(index->path, &schema, error) : nullptr;
    bool is_temporary = !database;
    if (!database && !(database = database_open("", &schema, error))) {
        return false;
    }
    index->database = database;
    index->is_damaged = index->has_failed = index->is_complete = index->is_new = index->is_sweep_intact = false;
    index->repair_count++;
    if (quarantine_path)
        salvage_file(index, quarantine_path);
    dead_index_execute(index, "UPDATE state SET is_new = false", SPAN_ABSENT, 0);
    dead_index_commit(index);
    AUTO_FREE char *detail =
        memory_format("%s; the file %s %s, and the dead letters are being copied again from the broker%s", cause.text,
                      quarantine_path ? "is quarantined as" : "is left at",
                      quarantine_path ? quarantine_path : index->path, is_temporary ? " to a temporary file" : "");
    journal_report_damage(index->journal, "webr-dispatch", detail);
    return true;
}

bool dead_index_repair(struct dead_index *index)
{
    if (!index->is_damaged)
        return true;
    /* `index->database` must remain a valid handle after a failure, though nothing is read from it. */
    struct database *placeholder = database_open("", &schema, nullptr);
    if (!placeholder)
        return false;
    database_close(index->database);
    index->database = placeholder;
    struct error error;
    if (!replace_file(index, true, &error)) {
        log_error("cannot replace %s, and will retry: %s", index->path, error.text);
        return false;
    }
    database_close(placeholder);
    return true;
}

static void load_state(struct dead_index *index)
{
    sqlite3_stmt *query = database_get_statement(index->database, "SELECT * FROM state");
    int64_t saved_ms = 0;
    if (dead_index_step(index, query)) {
        index->is_complete = sqlite3_column_int(query, 0);
        index->is_new = sqlite3_column_int(query, 1);
        saved_ms = sqlite3_column_int64(query, 2);
        index->lost_since_ms = sqlite3_column_int64(query, 3);
        index->lost_until_ms = sqlite3_column_int64(query, 4);
    } else if (!index->has_failed) {
        dead_index_mark_damaged(index, "the table \"state\" is empty");
    }
    sqlite3_reset(query);
    expiry_clock_init(&index->clock, saved_ms, clock_get_wall_ms(), clock_get_steady_ms());
}

struct dead_index *dead_index_open(const char *directory, struct journal *journal,
                                   const struct dead_index_handlers *handlers, struct error *error)
{
    struct dead_index *index = memory_new(sizeof *index);
    *index =
        (struct dead_index){.path = memory_format("%s/dead.db", directory), .journal = journal, .handlers = *handlers};
    index->database = database_open(index->path, &schema, &index->error);
    if (!index->database && !replace_file(index, index->error.code == ERROR_DAMAGED, error)) {
        free(index->path);
        free(index);
        return nullptr;
    }
    load_state(index);
    dead_index_execute(index, "DELETE FROM missing", SPAN_ABSENT, 0);
    dead_index_execute(index, "DELETE FROM requests", SPAN_ABSENT, 0);
    dead_index_commit(index);
    return index;
}

void dead_index_close(struct dead_index *index)
{
    dead_index_commit(index);
    database_close(index->database);
    free(index->path);
    free(index);
}

bool dead_index_check_complete(const struct dead_index *index, struct error *error)
{
    return (index->is_complete && !index->is_damaged) ||
           error_set(error, "the list of dead letters is incomplete until it has been copied from the broker%s%s",
                     index->error.text[0] ? ", after this error: " : "", index->error.text);
}

uint64_t dead_index_get_repair_count(const struct dead_index *index)
{
    return index->repair_count;
}
