/* history.h: stores and searches consumed events and journal records without blocking the event loop. Items commit
 * within a second, or dropped with a logged error if the disk is full or slow. Damage is repaired and reported. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "webr-dispatch/history/history_db.h"

struct history;

/* The bookmark is the owner's state, committed in the same transaction as the items that produced it. */
struct history_bookmark {
    void (*restore)(void *context, struct span bytes); /* called within history_create */
    void (*save)(void *context, struct buffer *out);
    /* When the commit of the latest `save` has ended, also if it failed. */
    void (*committed)(void *context, uint64_t commit_number);
    void *context;
};

/* Always succeeds: if the file cannot be opened, no history is stored. */
struct history *history_create(const struct daemon *daemon, const struct history_settings *settings,
                               const struct history_bookmark *bookmark);
/* Commits, and completes every query. */
void history_destroy(struct history *history);
void history_configure(struct history *history, const struct history_settings *settings);

void history_add_event(struct history *history, const struct event *event, const struct route_match *matches,
                       size_t count);
/* Stores only records about a delivery or an incident, but any record schedules a commit of the bookmark. */
void history_add_record(struct history *history, const struct record *record);

/* Returns the number of the commit that will hold the bookmark and every item so far, or 0 if there will be none. */
uint64_t history_request_commit(struct history *history, bool is_urgent);
/* Commits, then runs history_db_erase. Keep `event_id` until the asynchronous `done`. `failure` is NULL on success. */
void history_erase(struct history *history, struct span event_id, void (*done)(void *context, const char *failure),
                   void *context);
/* Why no history is being stored, or NULL. */
const char *history_get_disabled_reason(const struct history *history);

struct history_status {
    struct history_db_size size;
    uint64_t dropped_items;
};

struct history_status history_get_status(const struct history *history);

struct history_query {
    /* Runs on the history's thread, and sees every item added before the query. Should return by `deadline_ms` (steady
     * time). If it returns false, it is called again after the writes queued meanwhile. */
    bool (*work)(void *context, struct history_db *db, int64_t deadline_ms);
    /* Runs on the loop. `is_complete` is false if a read failed, or the history is being destroyed. */
    void (*done)(void *context, bool is_complete);
    void *context;
};

/* Within `done` of an incomplete query: the read error, or NULL if the history is being destroyed. */
const char *history_get_failure(const struct history *history);
/* Call only if history_get_disabled_reason has returned NULL at some time, so that the file is open. */
void history_run_query(struct history *history, const struct history_query *query);
