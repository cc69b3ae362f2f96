/* outbox.h: forwards one source's events to its broker in order, buffering on disk when necessary. Without
 * `stores_first`, events go straight to the broker, and those that arrive meanwhile form the next batch. If the broker
 * is unavailable, refuses or is slow, they go to disk, as do all later events until that backlog drains. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "common/lib/base/buffer.h"
#include "gerouter/outbox/damage.h"
#include "gerouter/outbox/outbox_batch.h"

struct outbox;

struct outbox_options {
    const char *name;   /* of the outbox; see outbox_paths.h */
    const char *broker; /* the broker's name; an unknown name selects the first broker */
    bool
        stores_first; /* write events to disk before sending (Gerrit), instead of only when the broker is unavailable */
};

/* Locks the outbox's directory, and starts sending its stored events. */
[[nodiscard]] struct outbox *outbox_create(struct daemon *daemon, const struct outbox_options *options,
                                           struct error *error);
/* Accepts NULL. Stores the uncommitted events; no more callbacks are called. */
void outbox_destroy(struct outbox *outbox);

/* The only permanent refusal. Compare it by address. */
extern const char outbox_refusal_too_large[];

/* `refusal` is NULL once the events are committed: confirmed by the broker, or synced to disk. */
typedef void outbox_callback(void *context, const char *refusal, uint64_t first_sequence);

/* Copies the events, and accepts or refuses them together. Calls `done` (if set) asynchronously and in submission
 * order. With `stores_first` nothing is refused: events that can be neither stored nor sent wait in memory. */
void outbox_submit(struct outbox *outbox, const struct submission *submissions, size_t count, outbox_callback *done,
                   void *context);

/* Whether the source should stop reading: the outbox is at its limit, or too much waits in memory. */
bool outbox_is_full(const struct outbox *outbox);
/* Calls `on_capacity` each time outbox_is_full becomes false. */
void outbox_set_capacity_callback(struct outbox *outbox, void (*on_capacity)(void *context), void *context);

/* Sets the source's opaque position, which is stored in one transaction with the events submitted so far. */
void outbox_set_bookmark(struct outbox *outbox, struct span bookmark);
/* The last bookmark set, in this run or an earlier run; or empty. */
struct span outbox_get_bookmark(const struct outbox *outbox);

struct outbox_status {
    uint64_t stored_count, stored_size; /* on disk */
    uint64_t sent_count;                /* confirmed by the broker in this run */
    bool is_flowing;                    /* the broker is accepting events */
    bool is_at_limit, is_disk_failing;
    bool is_empty; /* the broker has confirmed every event */
    bool is_idle;  /* nothing is in flight, or the broker is not accepting events */
};

struct outbox_status outbox_get_status(const struct outbox *outbox);
/* Takes the size limit from the new model. */
void outbox_apply_model(struct outbox *outbox);
/* Stops reading from disk, so that the outbox becomes idle with the remaining events stored. */
void outbox_stop_reading(struct outbox *outbox);
/* See outbox_publisher_flush_journal. */
void outbox_flush_journal(struct outbox *outbox);
/* Reports damage to the source's own files; see damage_report. */
void outbox_report_damage(struct outbox *outbox, const struct damage *damage);
/* The locked directory, where the source may keep its own files. */
const char *outbox_get_directory(const struct outbox *outbox);
