#include "webr-worker/ledger/ledger_table.h"

#include <endian.h>

#include "common/lib/base/bloom_filter.h"
#include "common/lib/base/checksum.h"
#include "common/lib/base/map.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/sqlite/database.h"

#define SELECT_ROWS "SELECT key, destination, accepted_ms, settled_ms, ranges, checksum FROM settled "

/* Rows beyond OPEN_ROW_COUNT are verified by look-ups and by pruning, so that a large ledger does not delay a start. */
enum { OPEN_ROW_COUNT = 100000, PRUNE_ROW_COUNT = 2000, SALVAGE_PREFIX_STEP = 16 };
/* The checksum of a row from format version 1. Zeroed bytes cannot produce this value. */
enum { NO_CHECKSUM = -1 };

static const char *const migrations[] = {
    "CREATE TABLE settled (key BLOB PRIMARY KEY, destination INTEGER NOT NULL, accepted_ms INTEGER NOT NULL,"
    " settled_ms INTEGER NOT NULL, ranges BLOB NOT NULL) WITHOUT ROWID",
    "ALTER TABLE settled ADD COLUMN checksum INTEGER DEFAULT -1;"
    "CREATE TABLE state (id INTEGER PRIMARY KEY, expiry_time_ms INTEGER, is_complete INTEGER)",
};
static const struct database_schema schema = {"ledger", migrations, COUNT_OF(migrations), .cache_kib = 4096};

struct ledger_table {
    char *path;
    struct database *database; /* may be NULL while the file is damaged */
    char *damage;
    char *quarantine_path; /* during a repair */
    struct buffer last_pruned_key, encoded_ranges;
    /* `keys` has every stored key, so that a new key needs no read. It is NULL until one scan has seen every row. Each
     * scan builds `scanned_keys` to replace it, which drops the pruned keys. */
    struct bloom_filter *keys, *scanned_keys;
};

static int64_t compute_checksum(const struct ledger_entry *entry, struct span ranges)
{
    uint64_t fields[] = {htole64(checksum_compute(MAP_KEY(entry->key))), htole64((uint64_t)entry->destination),
                         htole64((uint64_t)entry->accepted_ms), htole64((uint64_t)entry->settled_ms),
                         htole64(checksum_compute(ranges))};
    return (int64_t)(checksum_compute(MAP_KEY(fields)) >> 1);
}

/* Returns whether the present row of a SELECT_ROWS query is intact. */
static bool decode_row(sqlite3_stmt *query, struct ledger_entry *entry, struct span *ranges)
{
    struct span key = database_get_column(query, 0);
    *ranges = database_get_column(query, 4);
    *entry = (struct ledger_entry){.kind = ranges->size > 0 ? ENTRY_RANGE : ENTRY_ID,
                                   .destination = sqlite3_column_int64(query, 1),
                                   .accepted_ms = sqlite3_column_int64(query, 2),
                                   .settled_ms = sqlite3_column_int64(query, 3)};
    if (key.size != sizeof entry->key)
        return false;
    memcpy(&entry->key, key.data, key.size);
    int64_t checksum = sqlite3_column_int64(query, 5);
    return checksum == NO_CHECKSUM || checksum == compute_checksum(entry, *ranges);
}

static void set_damage(struct ledger_table *table, const struct error *cause)
{
    if (!table->damage)
        table->damage = memory_copy_text(cause->text);
}

/* False at the end, or on damage. Any read error counts as damage, since the row may never be readable again. */
static bool read_next_row(struct ledger_table *table, sqlite3_stmt *query, struct ledger_entry *entry,
                          struct span *ranges)
{
    struct error error;
    enum database_step step = database_step(table->database, query, &error);
    if (step == DATABASE_END || (step == DATABASE_ROW && decode_row(query, entry, ranges)))
        return step == DATABASE_ROW;
    if (step == DATABASE_ROW)
        error_set(&error, "%s: a row does not match its checksum", table->path);
    set_damage(table, &error);
    return false;
}

static bool write_row(struct database *database, const struct ledger_entry *entry, struct span ranges,
                      struct error *error)
{
    return DATABASE_EXECUTE(database, error, "REPLACE INTO settled VALUES (?, ?, ?, ?, ?, ?)",
                            SQL_BLOB(MAP_KEY(entry->key)), SQL_INT(entry->destination), SQL_INT(entry->accepted_ms),
                            SQL_INT(entry->settled_ms), SQL_BLOB(ranges), SQL_INT(compute_checksum(entry, ranges)));
}

static struct database *open_database(const char *path, struct error *error)
{
    struct database *database = database_open(path, &schema, error);
    /* Saves two system calls on each look-up. */
    if (database)
        sqlite3_exec(database_get_handle(database), "PRAGMA locking_mode = EXCLUSIVE", nullptr, nullptr, nullptr);
    return database;
}

static void read_state(struct ledger_table *table, struct ledger_state *state)
{
    struct error error;
    sqlite3_stmt *query = database_get_statement(table->database, "SELECT expiry_time_ms, is_complete FROM state");
    enum database_step step = database_step(table->database, query, &error);
    if (step == DATABASE_ROW)
        *state = (struct ledger_state){sqlite3_column_int64(query, 0), sqlite3_column_int(query, 1) == 0};
    else if (step == DATABASE_FAILED)
        set_damage(table, &error);
    sqlite3_reset(query);
}

static void start_scan(struct ledger_table *table)
{
    free(table->scanned_keys);
    table->scanned_keys = bloom_filter_create();
}

static void finish_scan(struct ledger_table *table, bool is_complete)
{
    free(is_complete ? table->keys : table->scanned_keys);
    if (is_complete)
        table->keys = table->scanned_keys;
    table->scanned_keys = nullptr;
}

static void verify_first_rows(struct ledger_table *table)
{
    struct ledger_entry entry;
    struct span ranges;
    sqlite3_stmt *query = DATABASE_PREPARE(table->database, SELECT_ROWS "LIMIT ?", SQL_INT(OPEN_ROW_COUNT));
    start_scan(table);
    int row_count = 0;
    for (; read_next_row(table, query, &entry, &ranges); row_count++)
        bloom_filter_add(table->scanned_keys, MAP_KEY(entry.key));
    sqlite3_reset(query);
    finish_scan(table, row_count < OPEN_ROW_COUNT && !table->damage);
}

struct ledger_table *ledger_table_open(const char *path, struct ledger_state *state, struct error *error)
{
    struct error cause;
    struct database *database = open_database(path, &cause);
    if (!database && cause.code != ERROR_DAMAGED) {
        error_copy(error, &cause);
        return nullptr;
    }
    struct ledger_table *table = memory_new(sizeof *table);
    *table = (struct ledger_table){.path = memory_copy_text(path), .database = database};
    *state = (struct ledger_state){};
    if (database) {
        read_state(table, state);
        verify_first_rows(table);
    } else {
        set_damage(table, &cause);
    }
    return table;
}

void ledger_table_close(struct ledger_table *table)
{
    if (!table)
        return;
    database_close(table->database);
    free(table->keys);
    free(table->scanned_keys);
    buffer_free(&table->last_pruned_key);
    buffer_free(&table->encoded_ranges);
    free(table->quarantine_path);
    free(table->damage);
    free(table->path);
    free(table);
}

const char *ledger_table_get_damage(const struct ledger_table *table)
{
    return table->damage;
}

struct ledger_salvage {
    struct database *source, *target;
    bool is_written;
    struct error *write_error;
};

/* Copies intact rows whose first two key bytes are in [prefix, prefix + SALVAGE_PREFIX_STEP). False on a read error. */
static bool copy_rows(struct ledger_salvage *salvage, sqlite3_stmt *query, int prefix)
{
    uint16_t low = htobe16((uint16_t)prefix);
    unsigned char high[sizeof(struct ledger_key)];
    memset(high, 0xff, sizeof high);
    memcpy(high, &(uint16_t){htobe16((uint16_t)(prefix + SALVAGE_PREFIX_STEP - 1))}, sizeof low);
    database_bind_bytes(query, 1, MAP_KEY(low));
    database_bind_bytes(query, 2, MAP_KEY(high));
    struct ledger_entry entry;
    struct span ranges;
    enum database_step step;
    while ((step = database_step(salvage->source, query, nullptr)) == DATABASE_ROW)
        if (salvage->is_written && decode_row(query, &entry, &ranges))
            salvage->is_written = write_row(salvage->target, &entry, ranges, salvage->write_error);
    return step == DATABASE_END;
}

/* A scan ends at the first damaged page, so the keys are read in many short intervals, each from both ends. */
static bool salvage_rows(const char *source_path, struct database *target, struct error *error)
{
    struct ledger_salvage salvage = {database_open(source_path, &schema, nullptr), target, true, error};
    if (!salvage.source)
        return true;
    sqlite3_stmt *ascending =
        database_get_statement(salvage.source, SELECT_ROWS "WHERE key BETWEEN ? AND ? ORDER BY key");
    sqlite3_stmt *descending =
        database_get_statement(salvage.source, SELECT_ROWS "WHERE key BETWEEN ? AND ? ORDER BY key DESC");
    for (int prefix = 0; prefix <= UINT16_MAX && salvage.is_written; prefix += SALVAGE_PREFIX_STEP)
        if (!copy_rows(&salvage, ascending, prefix))
            copy_rows(&salvage, descending, prefix);
    database_close(salvage.source);
    return salvage.is_written;
}

bool ledger_table_repair(struct ledger_table *table, struct error *error)
{
    database_close(table->database);
    table->database = nullptr;
    if (!table->quarantine_path)
        table->quarantine_path = database_quarantine(table->path, error);
    if (table->quarantine_path)
        table->database = open_database(table->path, error);
    if (!table->database || !database_begin(table->database, error) ||
        !database_end(table->database, salvage_rows(table->quarantine_path, table->database, error), error))
        return false;
    log_warning("the damaged ledger is kept as %s; its intact rows were copied to a new file", table->quarantine_path);
    free(table->quarantine_path);
    free(table->damage);
    table->quarantine_path = table->damage = nullptr;
    return true;
}

bool ledger_table_read(struct ledger_table *table, const struct ledger_key *key, struct ledger_row *row)
{
    if (table->damage || (table->keys && !bloom_filter_may_contain(table->keys, MAP_KEY(*key))))
        return false;
    /* Zeroed bytes make a key smaller. A search it misleads ends just after it, so a miss verifies the row before. */
    sqlite3_stmt *query =
        DATABASE_PREPARE(table->database, SELECT_ROWS "WHERE key <= ? ORDER BY key DESC", SQL_BLOB(MAP_KEY(*key)));
    struct ledger_entry entry;
    struct span ranges;
    bool is_found = read_next_row(table, query, &entry, &ranges) && span_equals(MAP_KEY(entry.key), MAP_KEY(*key));
    if (is_found) {
        row->latest = entry;
        ranges_decode(&row->ranges, ranges);
    }
    sqlite3_reset(query);
    return is_found;
}

static bool check_write(struct ledger_table *table, bool is_written, const struct error *error)
{
    if (!is_written && database_is_damaged(table->database))
        set_damage(table, error);
    return is_written;
}

bool ledger_table_begin(struct ledger_table *table, struct error *error)
{
    return table->damage ? error_set(error, "%s", table->damage)
                         : check_write(table, database_begin(table->database, error), error);
}

bool ledger_table_write(struct ledger_table *table, const struct ledger_row *row, struct error *error)
{
    if (table->keys)
        bloom_filter_add(table->keys, MAP_KEY(row->latest.key));
    if (table->scanned_keys)
        bloom_filter_add(table->scanned_keys, MAP_KEY(row->latest.key));
    buffer_clear(&table->encoded_ranges);
    ranges_encode(&row->ranges, &table->encoded_ranges);
    return write_row(table->database, &row->latest, buffer_span(&table->encoded_ranges), error);
}

bool ledger_table_end(struct ledger_table *table, bool is_ok, struct ledger_state state, struct error *error)
{
    is_ok = is_ok && DATABASE_EXECUTE(table->database, error, "REPLACE INTO state VALUES (0, ?, ?)",
                                      SQL_INT(state.expiry_time_ms), SQL_INT(!state.is_incomplete));
    return check_write(table, database_end(table->database, is_ok, error), error);
}

bool ledger_table_prune(struct ledger_table *table, bool (*is_expired)(void *context, const struct ledger_entry *entry),
                        void *context)
{
    struct error error;
    if (!ledger_table_begin(table, &error))
        return false;
    if (table->last_pruned_key.size == 0)
        start_scan(table);
    struct database *database = table->database;
    sqlite3_stmt *query = DATABASE_PREPARE(database, SELECT_ROWS "WHERE key > ? ORDER BY key",
                                           SQL_BLOB(buffer_span(&table->last_pruned_key)));
    struct ledger_entry entry;
    struct span ranges;
    int row_count = 0;
    bool is_ok = true;
    for (; is_ok && row_count < PRUNE_ROW_COUNT && read_next_row(table, query, &entry, &ranges); row_count++) {
        if (!is_expired(context, &entry)) {
            bloom_filter_add(table->scanned_keys, MAP_KEY(entry.key));
            continue;
        }
        is_ok = DATABASE_EXECUTE(database, &error, "DELETE FROM settled WHERE key = ?", SQL_BLOB(MAP_KEY(entry.key)));
    }
    sqlite3_reset(query);
    if (table->damage)
        is_ok = error_set(&error, "%s", table->damage);
    is_ok = is_ok && DATABASE_EXECUTE(database, &error, "PRAGMA incremental_vacuum");
    bool is_committed = check_write(table, database_end(database, is_ok, &error), &error);
    bool has_more = is_committed && row_count == PRUNE_ROW_COUNT;
    buffer_clear(&table->last_pruned_key);
    if (has_more)
        buffer_add(&table->last_pruned_key, MAP_KEY(entry.key));
    else
        finish_scan(table, is_committed);
    return has_more;
}
