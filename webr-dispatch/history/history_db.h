/* history_db.h: the history's SQLite file. It may block, so only one thread uses it. A row per item would cost more
 * than routing the item, so items are stored in chunks, in arrival order. About a megabyte of chunks forms a segment
 * (table `volumes`) with a skip index (table `summaries`), so a search reads few chunks. */
#pragma once

#include "webr-dispatch/history/chunk.h"

struct history_db;

/* Repairs the file if it is damaged. */
[[nodiscard]] struct history_db *history_db_open(const char *path, struct error *error);
/* Accepts NULL. Uncommitted items are lost. */
void history_db_close(struct history_db *db);

/* Whether a read has failed since the last call, in which case the results read meanwhile are incomplete. */
[[nodiscard]] bool history_db_take_failure(struct history_db *db, struct error *error);
bool history_db_is_damaged(const struct history_db *db);
/* If damage has been found, quarantines the file and replaces it with a file that has every readable item, committed or
 * not, under its original number. Returns whether the file was replaced. */
bool history_db_repair(struct history_db *db);
/* Whether a repair succeeded, or failed for the first time, since the last call. `report` says what is missing. */
[[nodiscard]] bool history_db_take_damage_report(struct history_db *db, struct error *report);

/* Scans see `chunk` immediately. After a failure here or in a commit, everything since the last commit is lost, unless
 * history_db_repair is called next and succeeds. */
[[nodiscard]] bool history_db_append(struct history_db *db, enum series series, const struct chunk *chunk,
                                     int64_t now_ms, struct error *error);
/* `bookmark` is the caller's progress state, stored in the same transaction. */
[[nodiscard]] bool history_db_commit(struct history_db *db, struct span bookmark, struct error *error);
void history_db_read_bookmark(struct history_db *db, struct buffer *out);

/* Call directly after a commit. Removes the body, headers and reply excerpts of each event with `event_id`, and
 * rewrites the file so that no free page or log retains them. Item numbers do not change. */
[[nodiscard]] bool history_db_erase(struct history_db *db, struct span event_id, struct error *error);

struct history_retention {
    int64_t oldest_ms; /* chunks stored before this time expire */
    uint64_t max_size;
    int64_t now_ms;    /* the expiry clock's trusted time, which is stored */
    int64_t latest_ms; /* if not 0, a chunk dated later expires together with the next chunk that is not */
};

/* The `now_ms` last stored, or 0. */
int64_t history_db_get_expiry_time(const struct history_db *db);

/* Call after a commit. Removes the chunks beyond the limits, and releases their disk space. Returns true if it stopped
 * at `deadline_ms` (steady time). Overruns the deadline rather than let a full file grow. */
bool history_db_trim(struct history_db *db, struct history_retention retention, int64_t deadline_ms);

struct history_db_size {
    uint64_t events, bytes;
    int64_t oldest_ms; /* when the oldest event was stored, or 0 */
};

struct history_db_size history_db_get_size(struct history_db *db);
/* The number that the next item will have. */
int64_t history_db_get_end(const struct history_db *db, enum series series);

struct history_scan {
    enum series series;
    bool is_backward;
    int64_t position;    /* the first item number to visit; updated to the number to resume from */
    struct extent times; /* segments outside this range are skipped */
    int64_t deadline_ms; /* in steady time; 0 for none */
    /* Optional: whether to read the segment with `skip_index`. May start a scan of the other series. */
    bool (*may_match)(void *context, const struct skip_index *skip_index);
    /* Returns false to stop after `item`, whose bytes are valid only during the call. */
    bool (*visit)(void *context, int64_t number, struct span item);
    void *context;
};

/* False if `visit` or the deadline stopped the scan; true at the end or on failure (history_db_take_failure). */
bool history_db_scan(struct history_db *db, struct history_scan *scan);
