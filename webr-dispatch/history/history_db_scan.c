/* history_db_scan.c: scans a series of the history, segment by segment. Each SQL query is reset before any callback. */
#include "common/lib/base/clock.h"
#include "common/lib/base/vector.h"
#include "webr-dispatch/history/history_db_internal.h"

#include <sys/param.h>

#define IS_DAMAGED "volumes.checksum IS NOT key + end + least_ms + most_ms"
#define SELECT_SEGMENT                                                                                                 \
    "SELECT key, end, least_ms, most_ms, summary, summaries.checksum, " IS_DAMAGED                                     \
    " FROM volumes LEFT JOIN summaries USING (key) WHERE "

struct scan_cursor {
    struct history_db *db;
    struct history_scan *scan;
    int64_t base;
    int64_t first, end; /* item numbers of the current segment */
    struct skip_index skip_index;
    struct buffer chunk;
    VECTOR(struct span) items;
};

static bool is_past_deadline(const struct history_scan *scan)
{
    return scan->deadline_ms && clock_get_steady_ms() > scan->deadline_ms;
}

static const struct skip_index *select_open_segment(struct scan_cursor *cursor)
{
    const struct open_segment *open = &cursor->db->open[cursor->scan->series];
    cursor->first = open->first;
    cursor->end = open->end;
    return &open->skip_index;
}

static bool read_skip_index(struct scan_cursor *cursor, sqlite3_stmt *query)
{
    int64_t key = sqlite3_column_int64(query, 0);
    struct span bytes = database_get_column(query, 4);
    return (!sqlite3_column_int(query, 6) &&
            history_db_matches_checksum(query, 5, compute_row_checksum(key, sqlite3_column_int64(query, 1), bytes)) &&
            skip_index_decode(&cursor->skip_index, bytes)) ||
           history_db_mark_damaged(cursor->db, "the summary of item", key - cursor->base);
}

/* Selects the nearest segment from the scan's position on that overlaps its times. Returns its skip index, or NULL. */
static const struct skip_index *select_closed_segment(struct scan_cursor *cursor)
{
    const struct history_scan *scan = cursor->scan;
    sqlite3_stmt *query = DATABASE_PREPARE(
        cursor->db->database,
        scan->is_backward ? SELECT_SEGMENT
            "key BETWEEN ?1 AND ?1 + ?2 AND (most_ms >= ?3 AND least_ms <= ?4 OR " IS_DAMAGED
            ") ORDER BY key DESC LIMIT 1"
                          : SELECT_SEGMENT
            "key BETWEEN coalesce((SELECT max(key) FROM volumes WHERE key BETWEEN ?1 AND ?1 + ?2), ?1) AND ?5 "
            "AND (end > ?2 AND most_ms >= ?3 AND least_ms <= ?4 OR " IS_DAMAGED ") ORDER BY key LIMIT 1",
        SQL_INT(cursor->base), SQL_INT(scan->position), SQL_INT(scan->times.min), SQL_INT(scan->times.max),
        SQL_INT(cursor->base + SERIES_SPAN - 1));
    bool is_found = history_db_step(cursor->db, query) && read_skip_index(cursor, query);
    if (is_found) {
        cursor->first = sqlite3_column_int64(query, 0) - cursor->base;
        cursor->end = sqlite3_column_int64(query, 1);
        cursor->skip_index.times = (struct extent){sqlite3_column_int64(query, 2), sqlite3_column_int64(query, 3)};
    }
    sqlite3_reset(query);
    return is_found ? &cursor->skip_index : nullptr;
}

static const struct skip_index *select_segment(struct scan_cursor *cursor)
{
    const struct history_scan *scan = cursor->scan;
    const struct open_segment *open = &cursor->db->open[scan->series];
    if (cursor->db->has_failed || scan->position < 1 || scan->position >= open->end)
        return nullptr;
    if (scan->position >= open->first)
        return select_open_segment(cursor);
    const struct skip_index *skip_index = select_closed_segment(cursor);
    return skip_index || scan->is_backward || cursor->db->has_failed ? skip_index : select_open_segment(cursor);
}

/* Copies the chunk that contains the scan's position. Returns its first item number, or 0 on failure. */
static int64_t load_chunk(struct scan_cursor *cursor)
{
    int64_t position = cursor->scan->position, first = 0, count = 0;
    sqlite3_stmt *query = history_db_prepare(
        cursor->db, "SELECT " CHUNK_COLUMNS " FROM chunks WHERE key BETWEEN ?1 AND ?2 ORDER BY key DESC LIMIT 1",
        cursor->base, cursor->base + position);
    if (history_db_step(cursor->db, query)) {
        first = sqlite3_column_int64(query, 0) - cursor->base;
        count = (int64_t)history_db_read_chunk(cursor->db, query, &cursor->chunk);
    }
    sqlite3_reset(query);
    if (count > 0 && first <= position && position < first + count)
        return first;
    history_db_mark_damaged(cursor->db, "the chunk of item", position);
    return 0;
}

/* Visits the chunk's items from the scan's position. Returns their count, or -1 if `visit` stopped the scan. */
static int64_t visit_chunk(struct scan_cursor *cursor, int64_t first)
{
    struct history_scan *scan = cursor->scan;
    cursor->items.count = 0;
    for (struct span rest = buffer_span(&cursor->chunk), item; chunk_read_next_item(&rest, &item);)
        vector_push(&cursor->items, item);
    const struct span *items = cursor->items.items;
    int64_t end = first + (int64_t)(cursor->items.count), count = 0;
    for (; scan->position >= first && scan->position < end; count++) {
        int64_t number = scan->position;
        scan->position += scan->is_backward ? -1 : 1;
        if (!scan->visit(scan->context, number, items[number - first]))
            return -1;
    }
    return count;
}

/* Returns false if `visit` stopped the scan or the deadline passed. */
static bool visit_segment(struct scan_cursor *cursor)
{
    struct history_scan *scan = cursor->scan;
    int64_t start = cursor->db->first[scan->series];
    start = MAX(start, cursor->first);
    if (!scan->is_backward && scan->position < start)
        scan->position = start;
    scan->position = scan->position >= cursor->end ? cursor->end - 1 : scan->position;
    while (!cursor->db->has_failed && scan->position >= start && scan->position < cursor->end) {
        int64_t first = load_chunk(cursor), count = first ? visit_chunk(cursor, first) : 0;
        if (count == 0)
            break;
        if (count < 0 || is_past_deadline(scan))
            return false;
    }
    return true;
}

static bool should_read_segment(const struct scan_cursor *cursor, const struct skip_index *skip_index)
{
    const struct history_scan *scan = cursor->scan;
    return cursor->first < cursor->end && skip_index->times.max != GAP_TIMES.max &&
           skip_index->times.max >= scan->times.min && skip_index->times.min <= scan->times.max &&
           (!scan->may_match || scan->may_match(scan->context, skip_index));
}

bool history_db_scan(struct history_db *db, struct history_scan *scan)
{
    struct scan_cursor cursor = {.db = db, .scan = scan, .base = get_series_base(scan->series)};
    if (!history_db_reopen_segments(db))
        return true;
    int64_t end = history_db_get_end(db, scan->series);
    if (scan->position >= end)
        scan->position = scan->is_backward ? end - 1 : end;
    else if (scan->position < 1 && !scan->is_backward)
        scan->position = 1;
    const struct skip_index *skip_index;
    while ((skip_index = select_segment(&cursor)) &&
           (!should_read_segment(&cursor, skip_index) || visit_segment(&cursor))) {
        scan->position = scan->is_backward ? cursor.first - 1 : cursor.end;
        if (is_past_deadline(scan))
            break;
    }
    skip_index_free(&cursor.skip_index);
    buffer_free(&cursor.chunk);
    vector_free(&cursor.items);
    return !skip_index || db->has_failed || scan->position < 1 || scan->position >= end;
}
