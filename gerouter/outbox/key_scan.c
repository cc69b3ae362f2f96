#include "gerouter/outbox/key_scan.h"

/* Keys are mostly dense, so this many linear probes cover several pages without skipping a readable page. */
enum { LINEAR_PROBE_COUNT = 2048 };

constexpr int64_t MAX_DISTANCE = (INT64_C(1) << 48);

static int seek_key(sqlite3_stmt *query, int64_t after, int64_t *key)
{
    sqlite3_bind_int64(query, 1, after);
    int status = sqlite3_step(query);
    if (status == SQLITE_ROW)
        *key = sqlite3_column_int64(query, 0);
    sqlite3_reset(query);
    return status == SQLITE_ROW && (*key <= after || *key > MAX_DISTANCE) ? SQLITE_CORRUPT : status;
}

static bool is_readable(sqlite3_stmt *query, int64_t after)
{
    int status = seek_key(query, after, &(int64_t){});
    return status == SQLITE_ROW || status == SQLITE_DONE;
}

bool key_scan_find_next(sqlite3_stmt *query, int64_t *key, bool *has_skipped)
{
    int64_t unreadable = -1, distance = 0;
    for (; !is_readable(query, *key + distance); distance += distance < LINEAR_PROBE_COUNT ? 1 : distance) {
        *has_skipped = true;
        unreadable = distance;
        if (distance > MAX_DISTANCE)
            return false;
    }
    while (distance - unreadable > 1) {
        int64_t middle = unreadable + (distance - unreadable) / 2;
        *(is_readable(query, *key + middle) ? &distance : &unreadable) = middle;
    }
    return seek_key(query, *key + distance, key) == SQLITE_ROW;
}
