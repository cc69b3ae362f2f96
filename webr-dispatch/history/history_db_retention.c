/* history_db_retention.c: removes the oldest chunks from the history file. */
#include "common/lib/base/clock.h"
#include "webr-dispatch/history/history_db_internal.h"

#include <sys/param.h>

/* Free pages are soon reused under load, so only those beyond 1/SPARE_FRACTION of the file are released. */
enum { SPARE_FRACTION = 16 };

/* Uses the time of the next chunk dated up to `latest_ms`: a chunk stored while the clock was ahead would otherwise
 * keep itself and all later chunks from expiring. */
static struct oldest_chunk get_oldest_dated(struct history_db *db, enum series series, int64_t latest_ms)
{
    struct oldest_chunk oldest = history_db_get_oldest_chunk(db, series);
    if (latest_ms == 0 || oldest.stored_ms <= latest_ms || oldest.stored_ms == INT64_MAX)
        return oldest;
    if (db->next_dated[series].key <= oldest.key) {
        int64_t end_key = get_series_base(series) + db->open[series].end;
        sqlite3_stmt *query = DATABASE_PREPARE(
            db->database,
            "SELECT key, stored_ms FROM chunks WHERE key > ?1 AND key < ?2 AND stored_ms <= ?3 ORDER BY key LIMIT 1",
            SQL_INT(oldest.key), SQL_INT(end_key), SQL_INT(latest_ms));
        bool is_found = history_db_step(db, query);
        db->next_dated[series].key = is_found ? sqlite3_column_int64(query, 0) : end_key;
        db->next_dated[series].stored_ms = is_found ? sqlite3_column_int64(query, 1) : latest_ms;
        sqlite3_reset(query);
    }
    return (struct oldest_chunk){oldest.key, db->next_dated[series].stored_ms};
}

static bool run_sql(struct history_db *db, const char *sql, int64_t first, int64_t second)
{
    return database_run(db->database, history_db_prepare(db, sql, first, second), nullptr);
}

/* Returns false if no chunk is beyond the limits, or the removal fails. */
static bool remove_oldest(struct history_db *db, struct history_retention retention, int64_t firsts[SERIES_COUNT])
{
    struct oldest_chunk event = get_oldest_dated(db, SERIES_EVENTS, retention.latest_ms);
    struct oldest_chunk record = get_oldest_dated(db, SERIES_RECORDS, retention.latest_ms);
    enum series series = event.stored_ms <= record.stored_ms ? SERIES_EVENTS : SERIES_RECORDS;
    struct oldest_chunk oldest = series == SERIES_EVENTS ? event : record;
    if (db->has_failed || oldest.stored_ms == INT64_MAX ||
        (oldest.stored_ms >= retention.oldest_ms && history_db_get_used_bytes(db) <= retention.max_size) ||
        !run_sql(db, "DELETE FROM chunks WHERE key = ?1", oldest.key, 0))
        return false;
    int64_t base = get_series_base(series), first = history_db_get_oldest_chunk(db, series).key - base;
    firsts[series] = first;
    return !db->has_failed &&
           run_sql(
               db,
               "DELETE FROM summaries WHERE key IN (SELECT key FROM volumes WHERE key >= ?1 AND key < ?1 + ?2 AND end "
               "<= ?2)",
               base, first) &&
           run_sql(db, "DELETE FROM volumes WHERE key >= ?1 AND key < ?1 + ?2 AND end <= ?2", base, first);
}

static bool has_spare_pages(struct history_db *db)
{
    return history_db_fetch_number(
        db,
        history_db_prepare(db, "SELECT freelist_count > page_count / ?1 FROM pragma_page_count, pragma_freelist_count",
                           SPARE_FRACTION, 0));
}

bool history_db_save_retention(struct history_db *db, const int64_t first[SERIES_COUNT], int64_t now_ms,
                               struct error *error)
{
    return DATABASE_EXECUTE(
        db->database, error,
        "UPDATE retention SET events_first = ?1, records_first = ?2, now_ms = ?3, checksum = ?1 + ?2 + ?3",
        SQL_INT(first[SERIES_EVENTS]), SQL_INT(first[SERIES_RECORDS]), SQL_INT(now_ms));
}

bool history_db_trim(struct history_db *db, struct history_retention retention, int64_t deadline_ms)
{
    if (!database_begin(db->database, nullptr))
        return false;
    int64_t first[SERIES_COUNT];
    memcpy(first, db->first, sizeof first);
    bool is_past_deadline = false, has_shrunk = false;
    uint64_t max_size = MAX(db->trimmed_size, retention.max_size);
    while (!is_past_deadline && remove_oldest(db, retention, first))
        is_past_deadline = clock_get_steady_ms() > deadline_ms && history_db_get_used_bytes(db) <= max_size;
    while (!is_past_deadline && has_spare_pages(db) && run_sql(db, "PRAGMA incremental_vacuum(64)", 0, 0)) {
        has_shrunk = true;
        is_past_deadline = clock_get_steady_ms() > deadline_ms;
    }
    /* SQLite rolls back by itself after some failures, and then `first` must not be saved. */
    bool is_ok = !db->has_failed && !sqlite3_get_autocommit(database_get_handle(db->database)) &&
                 history_db_save_retention(db, first, retention.now_ms, nullptr);
    if (!database_end(db->database, is_ok, nullptr))
        return false;
    memcpy(db->first, first, sizeof first);
    db->expiry_now_ms = retention.now_ms;
    db->trimmed_size = history_db_get_used_bytes(db);
    if (has_shrunk && !is_past_deadline)
        run_sql(db, "PRAGMA wal_checkpoint(TRUNCATE)", 0, 0);
    return is_past_deadline;
}
