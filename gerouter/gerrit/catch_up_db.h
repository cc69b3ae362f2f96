/* catch_up_db.h: a bridge's SQLite file of seen_events changes and live events awaiting a catch-up. It is written ahead
 * of the outbox, whose bookmark says how much is committed. If damaged or deleted, readable rows are salvaged. */
#pragma once

#include "gerouter/gerrit/seen_events.h"
#include "gerouter/outbox/damage.h"

struct catch_up_db;

/* Changes and waiting events each have ascending serials. The mark holds the last serials reflected in the outbox. */
struct catch_up_db_mark {
    int64_t changes, released;
    int64_t last_waiting; /* only to count lost events if the file is damaged */
};

/* Restores `seen` as of `mark`. `on_damage` is called after each rebuild; a `lost_from_ms` of 0 means unknown. */
[[nodiscard]] struct catch_up_db *catch_up_db_open(const char *directory, struct catch_up_db_mark mark,
                                                   struct seen_events *seen,
                                                   void (*on_damage)(void *context, struct damage damage),
                                                   void *context, struct error *error);
/* Accepts NULL. */
void catch_up_db_close(struct catch_up_db *db);
struct catch_up_db_mark catch_up_db_get_mark(const struct catch_up_db *db);

/* Stores the changes and horizon of `seen`, with the `waiting` events, if any. Changes stored with waiting events are
 * committed immediately, regardless of the mark. */
[[nodiscard]] bool catch_up_db_write(struct catch_up_db *db, const struct seen_events *seen, struct span waiting,
                                     struct error *error);
/* Encode an event onto a `waiting` list, and decode the next from one. Only the text, key and number are kept. */
void catch_up_db_add_waiting(struct buffer *waiting, const struct gerrit_event *event);
bool catch_up_db_next_waiting(struct span *waiting, struct gerrit_event *event);

uint64_t catch_up_db_get_waiting_size(const struct catch_up_db *db);
/* Dequeues the first waiting event if it was created before `before_s`. `event` is valid until the next call. */
bool catch_up_db_release(struct catch_up_db *db, int64_t before_s, struct gerrit_event *event);
/* Deletes the events released up to `mark`, which must be durable in the outbox. */
void catch_up_db_prune(struct catch_up_db *db, struct catch_up_db_mark mark);
