#include "common/lib/base/compression.h"
#include "common/lib/base/memory.h"
#include "webr-dispatch/history/history_db_internal.h"

#include <sys/param.h>

enum { FULL_SEGMENT_SIZE = 1 << 20 };

static const char *const steps[] = {
    "CREATE TABLE chunks (key INTEGER PRIMARY KEY, stored_ms INTEGER NOT NULL, items BLOB NOT NULL);"
    "CREATE TABLE volumes (key INTEGER PRIMARY KEY, end INTEGER NOT NULL, least_ms INTEGER NOT NULL,"
    "                      most_ms INTEGER NOT NULL);"
    "CREATE TABLE summaries (key INTEGER PRIMARY KEY, summary BLOB NOT NULL);"
    "CREATE TABLE progress (events_end INTEGER NOT NULL, records_end INTEGER NOT NULL, bookmark BLOB NOT NULL);"
    "INSERT INTO progress VALUES (1, 1, x'')",

    /* Older rows have no checksum. The checksum of a row of integers is their sum, which a query can verify. */
    "ALTER TABLE chunks ADD COLUMN checksum INTEGER;"
    "ALTER TABLE summaries ADD COLUMN checksum INTEGER;"
    "ALTER TABLE progress ADD COLUMN checksum INTEGER;"
    "ALTER TABLE volumes ADD COLUMN checksum INTEGER;"
    "UPDATE volumes SET checksum = key + end + least_ms + most_ms;"
    "CREATE INDEX gaps ON volumes (key) WHERE most_ms < 0;"
    "CREATE TABLE retention (events_first INTEGER NOT NULL, records_first INTEGER NOT NULL, now_ms INTEGER NOT NULL,"
    "                        checksum INTEGER NOT NULL);"
    "INSERT INTO retention SELECT coalesce((SELECT min(key) FROM chunks WHERE key < 1 << 56), events_end),"
    "    coalesce((SELECT min(key) FROM chunks WHERE key >= 1 << 56) - (1 << 56), records_end),"
    "    coalesce((SELECT stored_ms FROM chunks ORDER BY key DESC LIMIT 1),"
    "             (SELECT stored_ms FROM chunks WHERE key < 1 << 56 ORDER BY key DESC LIMIT 1), 0), 0 FROM progress;"
    "UPDATE retention SET checksum = events_first + records_first + now_ms",
};

static const struct database_schema schema = {"history", steps, COUNT_OF(steps), .cache_kib = 1024};

sqlite3_stmt *history_db_prepare(struct history_db *db, const char *sql, int64_t first, int64_t second)
{
    return DATABASE_PREPARE(db->database, sql, SQL_INT(first), SQL_INT(second));
}

bool history_db_step(struct history_db *db, sqlite3_stmt *query)
{
    enum database_step step = database_step(db->database, query, &db->failure);
    db->has_failed |= step == DATABASE_FAILED;
    return step == DATABASE_ROW;
}

int64_t history_db_fetch_number(struct history_db *db, sqlite3_stmt *query)
{
    int64_t number = history_db_step(db, query) ? sqlite3_column_int64(query, 0) : 0;
    sqlite3_reset(query);
    return number;
}

struct oldest_chunk history_db_get_oldest_chunk(struct history_db *db, enum series series)
{
    int64_t base = get_series_base(series);
    struct oldest_chunk oldest = {base + db->open[series].end, INT64_MAX};
    sqlite3_stmt *query =
        history_db_prepare(db, "SELECT key, stored_ms FROM chunks WHERE key >= ?1 AND key < ?2 ORDER BY key LIMIT 1",
                           base, base + SERIES_SPAN);
    while (history_db_step(db, query))
        oldest = (struct oldest_chunk){sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1)};
    return oldest;
}

uint64_t history_db_get_used_bytes(struct history_db *db)
{
    return (uint64_t)history_db_fetch_number(
        db, database_get_statement(db->database, "SELECT (page_count - freelist_count) * page_size FROM "
                                                 "pragma_page_count, pragma_freelist_count, pragma_page_size"));
}

struct history_db_size history_db_get_size(struct history_db *db)
{
    struct oldest_chunk oldest = history_db_get_oldest_chunk(db, SERIES_EVENTS);
    int64_t events = get_series_base(SERIES_EVENTS) + db->open[SERIES_EVENTS].end - oldest.key;
    events -= history_db_fetch_number(
        db, history_db_prepare(
                db, "SELECT sum(end - key) FROM volumes INDEXED BY gaps WHERE most_ms < 0 AND key >= ?1 AND key < ?2",
                oldest.key, SERIES_SPAN));
    return (struct history_db_size){(uint64_t)events, history_db_get_used_bytes(db), events > 0 ? oldest.stored_ms : 0};
}

bool history_db_mark_damaged(struct history_db *db, const char *row_name, int64_t number)
{
    if (!db->has_failed) {
        db->has_failed = db->is_damaged = true;
        error_set(&db->failure, "%s: %s %jd is missing or fails its checksum", db->path, row_name, (intmax_t)number);
    }
    return false;
}

bool history_db_take_failure(struct history_db *db, struct error *error)
{
    bool has_failed = db->has_failed;
    if (has_failed)
        error_copy(error, &db->failure);
    db->has_failed = false;
    return has_failed;
}

bool history_db_is_damaged(const struct history_db *db)
{
    return db->is_damaged || (db->database && database_is_damaged(db->database));
}

bool history_db_matches_checksum(sqlite3_stmt *query, int column, int64_t checksum)
{
    return sqlite3_column_type(query, column) == SQLITE_NULL || sqlite3_column_int64(query, column) == checksum;
}

size_t history_db_expand_chunk(struct span compressed, struct buffer *items)
{
    /* LZ4 expands one byte to at most 255, which bounds the allocation for a damaged size field. */
    enum { MAX_RATIO = 256 };
    size_t count = 0;
    items->size = 0;
    if (compression_decompress(items, compressed, compressed.size * MAX_RATIO))
        for (struct span rest = buffer_span(items), item; chunk_read_next_item(&rest, &item); count++)
            if (item.size == 0)
                return 0;
    return count;
}

size_t history_db_read_chunk(struct history_db *db, sqlite3_stmt *query, struct buffer *items)
{
    int64_t key = sqlite3_column_int64(query, 0);
    struct span compressed = database_get_column(query, 2);
    bool is_valid =
        history_db_matches_checksum(query, 3, compute_row_checksum(key, sqlite3_column_int64(query, 1), compressed));
    size_t count = is_valid ? history_db_expand_chunk(compressed, items) : 0;
    if (count == 0)
        history_db_mark_damaged(db, "the chunk of item", key % SERIES_SPAN);
    return count;
}

static void reopen_segment(struct history_db *db, enum series series)
{
    struct open_segment *open = &db->open[series];
    int64_t base = get_series_base(series), top = base + SERIES_SPAN;
    skip_index_free(&open->skip_index);
    open->size = 0;
    open->end = db->committed_end[series];
    open->first = history_db_fetch_number(
        db, history_db_prepare(db,
                               "SELECT iif(checksum = key + end + least_ms + most_ms, end, -1) FROM volumes "
                               "WHERE key >= ?1 AND key < ?2 ORDER BY key DESC LIMIT 1",
                               base, top));
    int64_t next = MAX(open->first, db->first[series]);
    sqlite3_stmt *chunks =
        history_db_prepare(db, "SELECT " CHUNK_COLUMNS " FROM chunks WHERE key >= ?1 AND key < ?2", base + next, top);
    AUTO_BUFFER items = {};
    while (!db->has_failed && history_db_step(db, chunks) && sqlite3_column_int64(chunks, 0) == base + next) {
        size_t count = history_db_read_chunk(db, chunks, &items);
        if (count > 0)
            chunk_summarize(series, buffer_span(&items), &open->skip_index);
        open->size += items.size;
        next += (int64_t)count;
    }
    sqlite3_reset(chunks);
    if (open->first < 0 || next != open->end)
        history_db_mark_damaged(db, "the chunk of item", next);
}

bool history_db_reopen_segments(struct history_db *db)
{
    if (!db->are_segments_open) {
        for (enum series series = 0; series < SERIES_COUNT; series++)
            reopen_segment(db, series);
        db->are_segments_open = !db->has_failed;
    }
    return db->are_segments_open;
}

static void read_progress(struct history_db *db)
{
    sqlite3_stmt *query = database_get_statement(db->database, "SELECT * FROM progress, retention");
    bool is_valid = history_db_step(db, query);
    int64_t values[8] = {};
    for (int i = 0; is_valid && i < (int)COUNT_OF(values); i++)
        values[i] = i == 2 ? 0 : sqlite3_column_int64(query, i);
    if (is_valid &&
        history_db_matches_checksum(query, 3,
                                    compute_row_checksum(values[0], values[1], database_get_column(query, 2))) &&
        values[4] > 0 && (uint64_t)values[4] + (uint64_t)values[5] + (uint64_t)values[6] == (uint64_t)values[7]) {
        for (enum series series = 0; series < SERIES_COUNT; series++) {
            db->committed_end[series] = values[series];
            db->first[series] = values[4 + series];
        }
        db->expiry_now_ms = values[6];
    } else {
        history_db_mark_damaged(db, "progress row", 1);
    }
    sqlite3_reset(query);
}

struct history_db *history_db_load(const char *path)
{
    struct history_db *db = memory_new(sizeof *db);
    db->path = memory_copy_text(path);
    db->database = database_open(path, &schema, &db->failure);
    db->has_failed = !db->database;
    db->is_damaged = db->failure.code == ERROR_DAMAGED;
    if (db->has_failed)
        return db;
    /* Debian's default would overwrite every freed page with zeros, an extra write. */
    (void)DATABASE_EXECUTE(db->database, nullptr, "PRAGMA secure_delete = FAST");
    read_progress(db);
    if (!db->has_failed && history_db_reopen_segments(db))
        db->trimmed_size = history_db_get_size(db).bytes;
    return db;
}

void history_db_close(struct history_db *db)
{
    if (!db)
        return;
    database_close(db->database);
    for (enum series series = 0; series < SERIES_COUNT; series++)
        skip_index_free(&db->open[series].skip_index);
    buffer_free(&db->uncommitted);
    free(db->path);
    free(db);
}

static bool begin_transaction(struct history_db *db, struct error *error)
{
    if (!history_db_reopen_segments(db))
        return !history_db_take_failure(db, error);
    return !sqlite3_get_autocommit(database_get_handle(db->database)) || database_begin(db->database, error);
}

bool history_db_roll_back(struct history_db *db)
{
    if (db->database && !sqlite3_get_autocommit(database_get_handle(db->database)))
        (void)database_end(db->database, false, nullptr);
    if (!history_db_is_damaged(db))
        buffer_clear(&db->uncommitted);
    db->are_segments_open = false;
    for (enum series series = 0; series < SERIES_COUNT; series++)
        db->open[series].end = db->committed_end[series];
    return false;
}

bool history_db_close_segment(struct history_db *db, enum series series, struct error *error)
{
    struct open_segment *open = &db->open[series];
    int64_t key = get_series_base(series) + open->first;
    sqlite3_stmt *segment =
        DATABASE_PREPARE(db->database, "INSERT INTO volumes VALUES (?1, ?2, ?3, ?4, ?1 + ?2 + ?3 + ?4)", SQL_INT(key),
                         SQL_INT(open->end), SQL_INT(open->skip_index.times.min), SQL_INT(open->skip_index.times.max));
    AUTO_BUFFER bytes = {};
    skip_index_encode(&bytes, &open->skip_index);
    sqlite3_stmt *skip_index = DATABASE_PREPARE(db->database, "INSERT INTO summaries VALUES (?1, ?3, ?2)", SQL_INT(key),
                                                SQL_INT(compute_row_checksum(key, open->end, buffer_span(&bytes))),
                                                SQL_BLOB(buffer_span(&bytes)));
    bool is_closed = database_run(db->database, segment, error) && database_run(db->database, skip_index, error);
    skip_index_free(&open->skip_index);
    open->first = open->end;
    open->size = 0;
    return is_closed;
}

bool history_db_insert_chunk(struct history_db *db, int64_t key, int64_t stored_ms, struct span compressed,
                             struct error *error)
{
    return DATABASE_EXECUTE(db->database, error, "INSERT OR REPLACE INTO chunks VALUES (?1, ?2, ?3, ?4)", SQL_INT(key),
                            SQL_INT(stored_ms), SQL_BLOB(compressed),
                            SQL_INT(compute_row_checksum(key, stored_ms, compressed)));
}

bool history_db_extend_segment(struct history_db *db, enum series series, const struct chunk *chunk,
                               struct error *error)
{
    struct open_segment *open = &db->open[series];
    chunk_summarize(series, buffer_span(&chunk->bytes), &open->skip_index);
    open->end += (int64_t)chunk->count;
    open->size += chunk->bytes.size;
    bool is_full = open->size >= FULL_SEGMENT_SIZE || skip_index_is_full(&open->skip_index);
    return !is_full || history_db_close_segment(db, series, error);
}

bool history_db_append(struct history_db *db, enum series series, const struct chunk *chunk, int64_t now_ms,
                       struct error *error)
{
    int64_t key = get_series_base(series) + db->open[series].end;
    AUTO_BUFFER compressed = {};
    compression_add(&compressed, buffer_span(&chunk->bytes));
    wire_add_number(&db->uncommitted, (uint64_t)key);
    wire_add_number(&db->uncommitted, (uint64_t)now_ms);
    wire_add_bytes(&db->uncommitted, buffer_span(&compressed));
    bool is_appended = begin_transaction(db, error) &&
                       history_db_insert_chunk(db, key, now_ms, buffer_span(&compressed), error) &&
                       history_db_extend_segment(db, series, chunk, error);
    return is_appended || history_db_roll_back(db);
}

bool history_db_commit(struct history_db *db, struct span bookmark, struct error *error)
{
    int64_t events_end = history_db_get_end(db, SERIES_EVENTS), records_end = history_db_get_end(db, SERIES_RECORDS);
    sqlite3_stmt *update = DATABASE_PREPARE(
        db->database, "UPDATE progress SET events_end = ?1, records_end = ?2, bookmark = ?3, checksum = ?4",
        SQL_INT(events_end), SQL_INT(records_end), SQL_BLOB(bookmark),
        SQL_INT(compute_row_checksum(events_end, records_end, bookmark)));
    bool is_ok = begin_transaction(db, error) && database_run(db->database, update, error);
    if (!database_end(db->database, is_ok, error))
        return history_db_roll_back(db);
    db->committed_end[SERIES_EVENTS] = events_end;
    db->committed_end[SERIES_RECORDS] = records_end;
    buffer_free(&db->uncommitted);
    return true;
}

void history_db_read_bookmark(struct history_db *db, struct buffer *out)
{
    sqlite3_stmt *query = database_get_statement(db->database, "SELECT bookmark FROM progress");
    while (history_db_step(db, query))
        buffer_add(out, database_get_column(query, 0));
}

int64_t history_db_get_end(const struct history_db *db, enum series series)
{
    return db->open[series].end;
}

int64_t history_db_get_expiry_time(const struct history_db *db)
{
    return db->expiry_now_ms;
}
