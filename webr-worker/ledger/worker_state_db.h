/* worker_state_db.h: notes.db, a small key-value store that persists across restarts. Reads come from memory, and an
 * entry that cannot be written to disk stays in effect until the process exits. */
#pragma once

#include "common/core/journal/journal.h"
#include "common/lib/base/error.h"
#include "common/lib/base/map.h"

/* Stored: never renumber. */
enum worker_state_kind : int32_t {
    STATE_ATTEMPTS = 0,       /* by webhook-id, while a delivery is being retried */
    STATE_STREAK = 1,         /* by route: consecutive dead letters caused by endpoint faults */
    STATE_SUBSCRIPTIONS = 2,  /* by destination: its current and previous subscriptions */
    STATE_VALIDATED = 3,      /* by subscription: the digest of the validated URL */
    STATE_JOURNAL_OFFSET = 4, /* empty name */
    STATE_EXPIRY_TIME = 10,   /* empty name; see expiry_clock.h */
    STATE_MEMBER_DELAY = 11,  /* by subscription: the retry delay of a QUEUE group's member that has failed */
    STATE_SIDE_QUEUES = 12,   /* by destination: its side queues that may have deliveries */
    STATE_KIND_COUNT
};

struct worker_state_db;

/* A damaged file is quarantined, and its intact entries are kept. */
[[nodiscard]] struct worker_state_db *worker_state_open(const char *directory, struct error *error);
/* Accepts NULL. */
void worker_state_close(struct worker_state_db *db);
/* Reports damage to `journal` from now on, and immediately if worker_state_open found some. */
void worker_state_set_journal(struct worker_state_db *db, struct journal *journal);

/* Returns an absent span if there is no such entry. The result is valid until that entry changes. */
struct span worker_state_get(const struct worker_state_db *db, enum worker_state_kind kind, struct span name);
/* An empty `value` removes the entry. Setting an unchanged value costs no I/O. */
void worker_state_set(struct worker_state_db *db, enum worker_state_kind kind, struct span name, struct span value);

/* Removes the bytes of replaced and removed notes from the files. A failure's text may quote an event's body. */
void notes_scrub(struct worker_state_db *db);

/* For numeric values. A missing entry means 0. */
uint64_t worker_state_get_number(const struct worker_state_db *db, enum worker_state_kind kind, struct span name);
void worker_state_set_number(struct worker_state_db *db, enum worker_state_kind kind, struct span name,
                             uint64_t number);

/* Advances `cursor` to the next entry of `kind`. The cursor's key is the entry's name. */
bool worker_state_next(const struct worker_state_db *db, enum worker_state_kind kind, struct map_cursor *cursor);
