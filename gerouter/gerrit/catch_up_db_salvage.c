#include "gerouter/gerrit/catch_up_db_salvage.h"

#include <sys/param.h>

#include "common/lib/base/checksum.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/wire.h"
#include "gerouter/outbox/key_scan.h"

/* The numbers that precede the text in catch_up_db_add_waiting. */
enum { WAITING_NUMBER_COUNT = 3 };

/* Iterates over the intact rows of one table. A row's first two columns are its bytes and their checksum. */
struct row_cursor {
    sqlite3_stmt *keys, *row;
    int64_t serial;
};

bool catch_up_db_is_row_intact(sqlite3_stmt *query, int index)
{
    struct span bytes = database_get_column(query, index);
    return bytes.size > 0 && (sqlite3_column_type(query, index + 1) == SQLITE_NULL ||
                              checksum_compute(bytes) == (uint64_t)sqlite3_column_int64(query, index + 1));
}

bool catch_up_db_is_waiting_row_intact(sqlite3_stmt *query)
{
    struct wire_reader reader = {.rest = database_get_column(query, 0)};
    for (int i = 0; i < WAITING_NUMBER_COUNT; i++)
        wire_read_number(&reader);
    struct span text = wire_read_bytes(&reader);
    return catch_up_db_is_row_intact(query, 0) && text.size > 0 && !memchr(text.data, 0, text.size);
}

static struct row_cursor open_cursor(sqlite3 *source, const char *keys_sql, const char *row_sql)
{
    struct row_cursor cursor = {};
    sqlite3_prepare_v2(source, keys_sql, -1, &cursor.keys, nullptr);
    sqlite3_prepare_v2(source, row_sql, -1, &cursor.row, nullptr);
    return cursor;
}

static bool advance_cursor(struct row_cursor *cursor)
{
    while (cursor->row && key_scan_find_next(cursor->keys, &cursor->serial, &(bool){false})) {
        sqlite3_reset(cursor->row);
        sqlite3_bind_int64(cursor->row, 1, cursor->serial);
        if (sqlite3_step(cursor->row) == SQLITE_ROW && catch_up_db_is_row_intact(cursor->row, 0))
            return true;
    }
    return false;
}

static void close_cursor(struct row_cursor *cursor)
{
    sqlite3_finalize(cursor->keys);
    sqlite3_finalize(cursor->row);
}

/* `sql` takes the serial, and then the row's columns. */
static bool insert_row(struct database *target, const char *sql, int64_t serial, sqlite3_stmt *row, struct error *error)
{
    sqlite3_stmt *insert = DATABASE_PREPARE(target, sql, SQL_INT(serial));
    for (int i = 0; i < sqlite3_column_count(row); i++)
        sqlite3_bind_value(insert, i + 2, sqlite3_column_value(row, i));
    return database_run(target, insert, error);
}

static bool copy_changes(sqlite3 *source, struct database *target, struct error *error)
{
    struct row_cursor cursor = open_cursor(source, "SELECT serial FROM changes WHERE serial > ? ORDER BY 1",
                                           "SELECT bytes, checksum, latest, is_certain FROM changes WHERE serial = ?");
    bool is_ok = true;
    while (is_ok && advance_cursor(&cursor))
        is_ok = insert_row(target,
                           "INSERT INTO changes (serial, bytes, checksum, latest, is_certain) VALUES (?, ?, ?, ?, ?)",
                           cursor.serial, cursor.row, error);
    close_cursor(&cursor);
    return is_ok;
}

static void add_loss(struct damage *damage, int64_t event_count, int64_t from_ms, int64_t until_ms)
{
    if (event_count <= 0)
        return;
    if (damage->lost_count == 0)
        damage->lost_from_ms = from_ms;
    damage->lost_count += (uint64_t)event_count;
    damage->lost_until_ms = until_ms;
}

static bool copy_waiting(sqlite3 *source, struct database *target, int64_t released, int64_t last_waiting,
                         struct damage *damage, struct error *error)
{
    struct row_cursor cursor = open_cursor(source, "SELECT serial FROM waiting WHERE serial > ? ORDER BY 1",
                                           "SELECT bytes, checksum FROM waiting WHERE serial = ?");
    int64_t previous_serial = released, previous_ms = 0;
    bool is_ok = true;
    while (is_ok && advance_cursor(&cursor)) {
        if (!catch_up_db_is_waiting_row_intact(cursor.row))
            continue;
        int64_t created_ms =
            wire_read_time(&(struct wire_reader){.rest = database_get_column(cursor.row, 0)}) * SECOND_MS;
        if (cursor.serial > released) {
            add_loss(damage, cursor.serial - previous_serial - 1, previous_ms, created_ms);
            previous_serial = cursor.serial;
        }
        previous_ms = created_ms;
        is_ok = insert_row(target, "INSERT INTO waiting VALUES (?, ?, ?)", cursor.serial - (int64_t)damage->lost_count,
                           cursor.row, error);
    }
    add_loss(damage, MAX(cursor.serial, last_waiting) - previous_serial, previous_ms, clock_get_wall_ms());
    close_cursor(&cursor);
    return is_ok;
}

static bool copy_horizon(sqlite3 *source, struct database *target, struct error *error)
{
    sqlite3_stmt *query = nullptr;
    sqlite3_prepare_v2(source, "SELECT second FROM horizon", -1, &query, nullptr);
    int64_t horizon_s = sqlite3_step(query) == SQLITE_ROW ? sqlite3_column_int64(query, 0) : 0;
    sqlite3_finalize(query);
    return DATABASE_EXECUTE(target, error, "UPDATE horizon SET second = ?", SQL_INT(horizon_s));
}

bool catch_up_db_copy_rows(sqlite3 *source, struct database *target, int64_t released, int64_t last_waiting,
                           struct damage *damage, struct error *error)
{
    if (!source) {
        add_loss(damage, last_waiting - released, 0, clock_get_wall_ms());
        return true;
    }
    bool is_ok = database_begin(target, error) && copy_horizon(source, target, error) &&
                 copy_changes(source, target, error) &&
                 copy_waiting(source, target, released, last_waiting, damage, error);
    return database_end(target, is_ok, error);
}
