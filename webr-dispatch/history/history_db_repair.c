/* history_db_repair.c: rebuilds a damaged history from its readable chunks. Recomputes segments and skip indexes. */
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/sqlite/salvage.h"
#include "webr-dispatch/history/history_db_internal.h"

/* The delay after a failed repair, since each attempt reads the whole file. */
constexpr int64_t RETRY_DELAY_MS = MINUTE_MS;

struct history_repair {
    struct history_db *target;
    int64_t first[SERIES_COUNT], end[SERIES_COUNT]; /* item numbers; 0 if unknown */
    int64_t missing_count[SERIES_COUNT];
    int64_t expiry_now_ms;
    struct buffer bookmark;
    bool has_bookmark, has_failed;
    struct chunk chunk;
    struct error *error;
};

static bool is_valid_key(int64_t key)
{
    return key >= 0 && key < SERIES_COUNT * SERIES_SPAN && key % SERIES_SPAN < SERIES_SPAN / 2;
}

static void copy_chunk(struct history_repair *repair, int64_t key, int64_t stored_ms, struct span compressed)
{
    if (!repair->has_failed && is_valid_key(key) && history_db_expand_chunk(compressed, &repair->chunk.bytes) > 0)
        repair->has_failed = !history_db_insert_chunk(repair->target, key, stored_ms, compressed, repair->error);
}

static bool has_valid_sum(const struct salvaged_row *row, size_t checksum_column, int64_t key)
{
    uint64_t sum = (uint64_t)key;
    for (size_t i = 0; i < checksum_column; i++)
        sum += (uint64_t)row->integers[i];
    return sum == (uint64_t)row->integers[checksum_column];
}

/* A row's column types identify its table. An older row lacks the last column, the checksum. */
static void visit_row(void *context, const struct salvaged_row *row)
{
    struct history_repair *repair = context;
    const int64_t *values = row->integers;
    if (strcmp(row->types, "nib") == 0 ||
        (strcmp(row->types, "nibi") == 0 && values[3] == compute_row_checksum(row->rowid, values[1], row->bytes[2]))) {
        copy_chunk(repair, row->rowid, values[1], row->bytes[2]);
    } else if (strcmp(row->types, "niiii") == 0 && is_valid_key(row->rowid) && has_valid_sum(row, 4, row->rowid)) {
        repair->end[row->rowid / SERIES_SPAN] = MAX(repair->end[row->rowid / SERIES_SPAN], values[1]);
    } else if (strcmp(row->types, "iiii") == 0 && has_valid_sum(row, 3, 0)) {
        for (enum series series = 0; series < SERIES_COUNT; series++)
            repair->first[series] = MAX(repair->first[series], values[series]);
        repair->expiry_now_ms = MAX(repair->expiry_now_ms, values[2]);
    } else if (strcmp(row->types, "iib") == 0 ||
               (strcmp(row->types, "iibi") == 0 &&
                values[3] == compute_row_checksum(values[0], values[1], row->bytes[2]))) {
        for (enum series series = 0; series < SERIES_COUNT; series++)
            repair->end[series] = MAX(repair->end[series], values[series]);
        buffer_set(&repair->bookmark, row->bytes[2]);
        repair->has_bookmark = true;
    }
}

static void copy_uncommitted_chunks(struct history_repair *repair, struct span uncommitted)
{
    for (struct wire_reader reader = {uncommitted, false}; reader.rest.size > 0;) {
        int64_t key = (int64_t)wire_read_number(&reader), stored_ms = wire_read_time(&reader);
        copy_chunk(repair, key, stored_ms, wire_read_bytes(&reader));
    }
}

/* Records the numbers from the series' end up to `end` as a gap segment. */
static bool add_gap(struct history_repair *repair, enum series series, int64_t end)
{
    struct open_segment *open = &repair->target->open[series];
    if (end <= open->end)
        return true;
    if (open->size > 0 && !history_db_close_segment(repair->target, series, repair->error))
        return false;
    repair->missing_count[series] += end - open->end;
    open->end = end;
    open->skip_index.times = GAP_TIMES;
    return history_db_close_segment(repair->target, series, repair->error);
}

static bool rebuild_segments(struct history_repair *repair, enum series series)
{
    struct history_db *target = repair->target;
    struct open_segment *open = &target->open[series];
    int64_t base = get_series_base(series), top = base + SERIES_SPAN, first = repair->first[series];
    if (first == 0)
        first = history_db_fetch_number(
            target,
            history_db_prepare(target, "SELECT min(key) - ?1 FROM chunks WHERE key >= ?1 AND key < ?2", base, top));
    open->first = open->end = target->first[series] = MAX(first, 1);
    /* Salvage may have recovered trimmed chunks from free pages. */
    bool is_ok = database_run(
        target->database,
        history_db_prepare(target, "DELETE FROM chunks WHERE key >= ?1 AND key < ?2", base, base + open->first),
        repair->error);
    sqlite3_stmt *chunks =
        history_db_prepare(target, "SELECT " CHUNK_COLUMNS " FROM chunks WHERE key >= ?1 AND key < ?2", base, top);
    while (is_ok && history_db_step(target, chunks)) {
        repair->chunk.count = history_db_read_chunk(target, chunks, &repair->chunk.bytes);
        is_ok = repair->chunk.count > 0 && add_gap(repair, series, sqlite3_column_int64(chunks, 0) - base) &&
                history_db_extend_segment(target, series, &repair->chunk, repair->error);
    }
    sqlite3_reset(chunks);
    return !history_db_take_failure(target, repair->error) && is_ok && add_gap(repair, series, repair->end[series]);
}

static bool write_replacement(struct history_repair *repair, const struct history_db *damaged, const char *path)
{
    struct history_db *target = repair->target = history_db_load(path);
    /* SQLite's journal is off, since it would double the disk space needed. The file is used only if it is complete. */
    bool is_ok = !history_db_take_failure(target, repair->error) &&
                 DATABASE_EXECUTE(target->database, repair->error, "PRAGMA journal_mode = OFF") &&
                 database_begin(target->database, repair->error) &&
                 salvage_read_rows(damaged->path, visit_row, repair, repair->error);
    if (is_ok)
        copy_uncommitted_chunks(repair, buffer_span(&damaged->uncommitted));
    is_ok = is_ok && !repair->has_failed && rebuild_segments(repair, SERIES_EVENTS) &&
            rebuild_segments(repair, SERIES_RECORDS) &&
            history_db_save_retention(target, target->first, repair->expiry_now_ms, repair->error) &&
            history_db_commit(target, buffer_span(&repair->bookmark), repair->error);
    history_db_close(target);
    return is_ok;
}

/* Returns the quarantine path of the damaged file, which the caller frees, or NULL. */
static char *replace_file(struct history_repair *repair, struct history_db *db)
{
    char *temporary_path = memory_format("%s.repair", db->path), *quarantine_path = nullptr;
    database_delete(temporary_path);
    if (write_replacement(repair, db, temporary_path))
        quarantine_path = database_quarantine(db->path, repair->error);
    if (quarantine_path && rename(temporary_path, db->path) != 0) {
        error_set(repair->error, "cannot rename %s to %s: %m", temporary_path, db->path);
        free(quarantine_path);
        quarantine_path = nullptr;
    }
    database_delete(temporary_path);
    free(temporary_path);
    return quarantine_path;
}

static bool reload_database(struct history_db *db, struct error *error)
{
    struct history_db *loaded = history_db_load(db->path);
    bool is_loaded = !history_db_take_failure(loaded, error);
    if (is_loaded) {
        struct history_db previous = *db;
        *db = *loaded;
        *loaded = previous;
    }
    history_db_close(loaded);
    return is_loaded;
}

bool history_db_repair(struct history_db *db)
{
    if (!history_db_is_damaged(db))
        return false;
    bool is_due = clock_get_steady_ms() >= db->repair_after_ms;
    if (is_due)
        history_db_roll_back(db);
    struct error error;
    struct history_repair repair = {.error = &error, .expiry_now_ms = db->expiry_now_ms};
    memcpy(repair.first, db->first, sizeof repair.first);
    memcpy(repair.end, db->committed_end, sizeof repair.end);
    AUTO_FREE char *quarantine_path = is_due ? replace_file(&repair, db) : nullptr;
    bool is_repaired = quarantine_path && reload_database(db, &error);
    if (is_repaired) {
        bool is_exact = repair.has_bookmark && repair.first[SERIES_EVENTS] > 0;
        error_set(
            &db->damage_report,
            "%s was damaged and has been rebuilt: %s%jd events and %jd records are missing%s; the damaged file is %s",
            db->path, is_exact ? "" : "at least ", (intmax_t)repair.missing_count[SERIES_EVENTS],
            (intmax_t)repair.missing_count[SERIES_RECORDS], repair.has_bookmark ? "" : ", as is the saved status",
            quarantine_path);
    } else if (is_due) {
        if (db->repair_after_ms == 0)
            error_set(&db->damage_report, "%s is damaged and cannot be rebuilt: %s", db->path, error.text);
        db->repair_after_ms = clock_get_steady_ms() + RETRY_DELAY_MS;
    }
    buffer_free(&db->uncommitted);
    buffer_free(&repair.bookmark);
    buffer_free(&repair.chunk.bytes);
    return is_repaired;
}

bool history_db_take_damage_report(struct history_db *db, struct error *report)
{
    if (!db->damage_report.text[0])
        return false;
    *report = db->damage_report;
    db->damage_report.text[0] = '\0';
    return true;
}

struct history_db *history_db_open(const char *path, struct error *error)
{
    struct history_db *db = history_db_load(path);
    if (!history_db_take_failure(db, error) || history_db_repair(db))
        return db;
    if (error)
        (void)history_db_take_damage_report(db, error);
    history_db_close(db);
    return nullptr;
}
