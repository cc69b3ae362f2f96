#include "webr-worker/ledger/worker_state_db.h"

#include <endian.h>

#include "common/lib/base/checksum.h"
#include "common/lib/base/expiry_clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/wire.h"
#include "common/lib/log/log.h"
#include "common/lib/sqlite/database.h"

#define SELECT_ENTRIES "SELECT kind, name, value, written_s, checksum FROM notes "
/* STATE_ATTEMPTS entries expire, because they are orphaned when another worker settles the delivery. */
constexpr int64_t ATTEMPTS_RETENTION_MS = 30 * DAY_MS;

/* The checksum of a row from format version 1. Zeroed bytes cannot produce this value. */
enum { NO_CHECKSUM = -1 };

static const char *const migrations[] = {
    "CREATE TABLE notes (kind INTEGER NOT NULL, name BLOB NOT NULL, value BLOB NOT NULL, written_s INTEGER NOT NULL,"
    " PRIMARY KEY (kind, name)) WITHOUT ROWID",
    "ALTER TABLE notes ADD COLUMN checksum INTEGER DEFAULT -1",
};
static const struct database_schema schema = {"notes", migrations, COUNT_OF(migrations), .cache_kib = 256};

struct worker_state_entry {
    int64_t written_s;
    size_t size;
    char value[];
};

struct worker_state_db {
    char *path;
    struct database *database; /* NULL while a damaged file cannot be replaced */
    bool is_quarantined;
    struct journal *journal;
    char *unreported_damage;
    struct expiry_clock clock;
    struct map by_name[STATE_KIND_COUNT];
    bool is_failing;
};

static void cache_entry(struct worker_state_db *db, enum worker_state_kind kind, struct span name, struct span value,
                        int64_t written_s)
{
    if (value.size == 0) {
        free(map_remove(&db->by_name[kind], name));
        return;
    }
    struct worker_state_entry *entry = memory_new(sizeof *entry + value.size);
    entry->written_s = written_s;
    entry->size = value.size;
    memcpy(entry->value, value.data, value.size);
    free(map_put(&db->by_name[kind], name, entry));
}

static int64_t compute_checksum(int64_t kind, struct span name, struct span value, int64_t written_s)
{
    uint64_t fields[] = {htole64((uint64_t)kind), htole64(checksum_compute(name)), htole64(checksum_compute(value)),
                         htole64((uint64_t)written_s)};
    return (int64_t)(checksum_compute(MAP_KEY(fields)) >> 1);
}

/* Writes one entry from memory to the file, or deletes its row if the entry is gone. */
static bool store_entry(struct worker_state_db *db, enum worker_state_kind kind, struct span name, struct error *error)
{
    const struct worker_state_entry *entry = map_get(&db->by_name[kind], name);
    if (!entry)
        return DATABASE_EXECUTE(db->database, error, "DELETE FROM notes WHERE kind = ? AND name = ?", SQL_INT(kind),
                                SQL_BLOB(name));
    struct span value = {entry->value, entry->size};
    return DATABASE_EXECUTE(db->database, error, "REPLACE INTO notes VALUES (?, ?, ?, ?, ?)", SQL_INT(kind),
                            SQL_BLOB(name), SQL_BLOB(value), SQL_INT(entry->written_s),
                            SQL_INT(compute_checksum(kind, name, value, entry->written_s)));
}

/* Caches every intact row that `query` returns. Returns false on damage. */
static bool load_entries(struct worker_state_db *db, sqlite3_stmt *query, struct error *error)
{
    bool is_intact = true;
    enum database_step step;
    while ((step = database_step(db->database, query, error)) == DATABASE_ROW) {
        int64_t kind = sqlite3_column_int64(query, 0), written_s = sqlite3_column_int64(query, 3);
        int64_t checksum = sqlite3_column_int64(query, 4);
        struct span name = database_get_column(query, 1), value = database_get_column(query, 2);
        if (checksum != NO_CHECKSUM && checksum != compute_checksum(kind, name, value, written_s))
            is_intact = error_set(error, "%s: a row does not match its checksum", db->path);
        else if (kind >= 0 && kind < STATE_KIND_COUNT)
            cache_entry(db, (enum worker_state_kind)kind, name, value, written_s);
    }
    return is_intact && step == DATABASE_END;
}

/* Reads each kind from both ends, since a scan ends at the first damaged page. */
static void salvage_entries(struct worker_state_db *db)
{
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        load_entries(db, DATABASE_PREPARE(db->database, SELECT_ENTRIES "WHERE kind = ? ORDER BY name", SQL_INT(kind)),
                     nullptr);
        load_entries(db,
                     DATABASE_PREPARE(db->database, SELECT_ENTRIES "WHERE kind = ? ORDER BY name DESC", SQL_INT(kind)),
                     nullptr);
    }
}

/* Quarantines the damaged file, and writes a new one from memory. */
static bool replace_file(struct worker_state_db *db, struct error *error)
{
    if (!db->is_quarantined) {
        AUTO_FREE char *quarantine_path = database_quarantine(db->path, error);
        if (!quarantine_path)
            return false;
        log_warning("the damaged notes.db is kept as %s", quarantine_path);
        db->is_quarantined = true;
    }
    db->database = database_open(db->path, &schema, error);
    bool is_written = db->database && database_begin(db->database, error);
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++)
        for (struct map_cursor cursor = {}; is_written && worker_state_next(db, kind, &cursor);)
            is_written = store_entry(db, kind, cursor.key, error);
    if (db->database && database_end(db->database, is_written, error))
        return true;
    database_close(db->database);
    db->database = nullptr;
    return false;
}

void worker_state_set_journal(struct worker_state_db *db, struct journal *journal)
{
    db->journal = journal;
    if (!journal || !db->unreported_damage)
        return;
    journal_report_damage(journal, "webr-worker", db->unreported_damage);
    free(db->unreported_damage);
    db->unreported_damage = nullptr;
}

static void close_damaged_file(struct worker_state_db *db, const struct error *cause, const char *consequence)
{
    database_close(db->database);
    db->database = nullptr;
    db->is_quarantined = false;
    free(db->unreported_damage);
    db->unreported_damage = memory_format("%s; the file is quarantined and replaced. %s", cause->text, consequence);
    worker_state_set_journal(db, db->journal);
}

static void write_entry(struct worker_state_db *db, enum worker_state_kind kind, struct span name, struct span value)
{
    int64_t now_ms = expiry_clock_get_timestamp(&db->clock, clock_get_wall_ms(), clock_get_steady_ms());
    /* `name` may point to the key of the entry that is removed. */
    AUTO_FREE char *name_copy = span_copy(name);
    name.data = name_copy;
    cache_entry(db, kind, name, value, now_ms / SECOND_MS);
    struct error error;
    bool is_written = db->database && store_entry(db, kind, name, &error);
    if (!is_written && db->database && database_is_damaged(db->database))
        close_damaged_file(db, &error, "Nothing is lost");
    if (!db->database)
        is_written = replace_file(db, &error);
    if (!is_written && !db->is_failing)
        log_warning("cannot write %s; attempt counts will not survive a restart", error.text);
    db->is_failing = !is_written;
}

/* Saves the expiry clock and deletes the expired attempts, if that clock has moved by `interval_ms`. */
static void expire_attempts(struct worker_state_db *db, int64_t interval_ms)
{
    int64_t now_ms = expiry_clock_get_now(&db->clock, clock_get_wall_ms(), clock_get_steady_ms());
    if (llabs(now_ms - (int64_t)worker_state_get_number(db, STATE_EXPIRY_TIME, SPAN(""))) < interval_ms)
        return;
    AUTO_BUFFER value = {};
    wire_add_number(&value, (uint64_t)now_ms);
    write_entry(db, STATE_EXPIRY_TIME, SPAN(""), buffer_span(&value));
    MAP_FOREACH (const struct worker_state_entry, entry, &db->by_name[STATE_ATTEMPTS])
        if (entry->written_s < (now_ms - ATTEMPTS_RETENTION_MS) / SECOND_MS)
            write_entry(db, STATE_ATTEMPTS, MAP_KEY_OF(entry), SPAN_ABSENT);
}

struct worker_state_db *worker_state_open(const char *directory, struct error *error)
{
    struct worker_state_db *db = memory_new(sizeof *db);
    struct error cause;
    db->path = memory_format("%s/notes.db", directory);
    db->database = database_open(db->path, &schema, &cause);
    bool is_damaged = !db->database;
    if (is_damaged && cause.code != ERROR_DAMAGED) {
        error_copy(error, &cause);
        worker_state_close(db);
        return nullptr;
    }
    if (db->database && !load_entries(db, database_get_statement(db->database, SELECT_ENTRIES), &cause)) {
        is_damaged = true;
        salvage_entries(db);
    }
    if (is_damaged)
        close_damaged_file(db, &cause, "Attempt counts, retry delays and validations that were unreadable start again");
    int64_t saved_ms = (int64_t)worker_state_get_number(db, STATE_EXPIRY_TIME, SPAN(""));
    expiry_clock_init(&db->clock, saved_ms, clock_get_wall_ms(), clock_get_steady_ms());
    expire_attempts(db, 0);
    return db;
}

void worker_state_close(struct worker_state_db *db)
{
    if (!db)
        return;
    for (size_t kind = 0; kind < STATE_KIND_COUNT; kind++)
        map_free(&db->by_name[kind], free);
    database_close(db->database);
    free(db->unreported_damage);
    free(db->path);
    free(db);
}

struct span worker_state_get(const struct worker_state_db *db, enum worker_state_kind kind, struct span name)
{
    const struct worker_state_entry *entry = map_get(&db->by_name[kind], name);
    return entry ? (struct span){entry->value, entry->size} : SPAN_ABSENT;
}

void worker_state_set(struct worker_state_db *db, enum worker_state_kind kind, struct span name, struct span value)
{
    if (span_equals(worker_state_get(db, kind, name), value))
        return;
    write_entry(db, kind, name, value);
    expire_attempts(db, HOUR_MS);
}

void notes_scrub(struct worker_state_db *db)
{
    struct error error;
    if (db->database && !database_scrub(db->database, &error))
        log_error("cannot remove old failure texts from the notes: %s; erase the event again", error.text);
}

uint64_t worker_state_get_number(const struct worker_state_db *db, enum worker_state_kind kind, struct span name)
{
    return wire_read_number(&(struct wire_reader){worker_state_get(db, kind, name), false});
}

void worker_state_set_number(struct worker_state_db *db, enum worker_state_kind kind, struct span name, uint64_t number)
{
    AUTO_BUFFER value = {};
    if (number > 0)
        wire_add_number(&value, number);
    worker_state_set(db, kind, name, buffer_span(&value));
}

bool worker_state_next(const struct worker_state_db *db, enum worker_state_kind kind, struct map_cursor *cursor)
{
    return map_next(&db->by_name[kind], cursor) != nullptr;
}
