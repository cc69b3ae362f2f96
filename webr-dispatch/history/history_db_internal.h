/* history_db_internal.h: the internals of struct history_db. Private to history_db*.c. */
#pragma once

#include "common/lib/base/checksum.h"
#include "common/lib/sqlite/database.h"
#include "webr-dispatch/history/history_db.h"

/* The segment that is being filled. Its skip index is only in memory, and is rebuilt from its chunks on opening. */
struct open_segment {
    int64_t first, end; /* item numbers */
    size_t size;
    struct skip_index skip_index;
};

struct history_db {
    struct database *database;
    struct open_segment open[SERIES_COUNT];
    bool are_segments_open; /* false after a rollback, until `open` has been reloaded */
    char *path;
    int64_t first[SERIES_COUNT]; /* every item number from here on is in a chunk or in a gap segment */
    int64_t committed_end[SERIES_COUNT];
    struct buffer uncommitted; /* each chunk's key, time and bytes since the last commit, for a repair */
    int64_t expiry_now_ms;
    /* For a series whose oldest chunk is dated in the future: the key and time of the next chunk that is not. */
    struct {
        int64_t key, stored_ms;
    } next_dated[SERIES_COUNT];
    bool has_failed, is_damaged;
    struct error failure, damage_report;
    int64_t repair_after_ms; /* steady time */
    uint64_t trimmed_size;   /* the bytes in use after the last trim */
};

/* A row's key is its series' base plus the number of its first item. */
constexpr int64_t SERIES_SPAN = (INT64_C(1) << 56);

static inline int64_t get_series_base(enum series series)
{
    return series * SERIES_SPAN;
}

/* Returns the statement for `sql`, with `first` and `second` bound to ?1 and ?2 if it has them. */
sqlite3_stmt *history_db_prepare(struct history_db *db, const char *sql, int64_t first, int64_t second);
/* Whether `query` has another row. A failure is recorded for history_db_take_failure. */
bool history_db_step(struct history_db *db, sqlite3_stmt *query);
/* The first value of a query's first row, or 0. */
int64_t history_db_fetch_number(struct history_db *db, sqlite3_stmt *query);
/* Records a failure that requires a repair, unless a failure is already recorded. Returns false. */
bool history_db_mark_damaged(struct history_db *db, const char *row_name, int64_t number);

struct oldest_chunk {
    int64_t key, stored_ms; /* for an empty series: the next chunk's key, and INT64_MAX */
};

struct oldest_chunk history_db_get_oldest_chunk(struct history_db *db, enum series series);
uint64_t history_db_get_used_bytes(struct history_db *db);

/* A segment with these times is a gap: its items were lost to damage, and scans skip it. */
#define GAP_TIMES ((struct extent){-1, -1})
#define CHUNK_COLUMNS "key, stored_ms, items, checksum"

/* Covers a row's blob and the two integers that belong to it. Part of the stored format. */
static inline int64_t compute_row_checksum(int64_t first, int64_t second, struct span bytes)
{
    return (int64_t)((checksum_compute(bytes) + (uint64_t)first) * UINT64_C(0x9e3779b97f4a7c15) + (uint64_t)second);
}

/* Also true for an older row that has no checksum. */
bool history_db_matches_checksum(sqlite3_stmt *query, int column, int64_t checksum);
/* Both overwrite `items` and return the item count, or 0 for a damaged chunk. `query` is on a CHUNK_COLUMNS row. */
size_t history_db_expand_chunk(struct span compressed, struct buffer *items);
size_t history_db_read_chunk(struct history_db *db, sqlite3_stmt *query, struct buffer *items);

/* Never returns NULL, and does not repair: check history_db_take_failure. */
struct history_db *history_db_load(const char *path);
bool history_db_reopen_segments(struct history_db *db);
/* Returns false. */
bool history_db_roll_back(struct history_db *db);
[[nodiscard]] bool history_db_insert_chunk(struct history_db *db, int64_t key, int64_t stored_ms,
                                           struct span compressed, struct error *error);
/* Adds an inserted chunk to the open segment, and closes the segment if it is full. */
[[nodiscard]] bool history_db_extend_segment(struct history_db *db, enum series series, const struct chunk *chunk,
                                             struct error *error);
[[nodiscard]] bool history_db_close_segment(struct history_db *db, enum series series, struct error *error);
[[nodiscard]] bool history_db_save_retention(struct history_db *db, const int64_t first[SERIES_COUNT], int64_t now_ms,
                                             struct error *error);
