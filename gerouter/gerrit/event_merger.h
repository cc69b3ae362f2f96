/* event_merger.h: merges a Gerrit's live events and recovered rows into its outbox, deduplicated and in order. While
 * the merger is holding, live events wait on disk. It also stores the bridge's position in the outbox's bookmark. */
#pragma once

#include "gerouter/gerrit/submission_builder.h"

struct event_merger;

struct gerrit_position {
    int64_t first_s;       /* earlier events are ignored; 0 until the stream has first opened */
    int64_t resume_s;      /* a catch-up starts here */
    int64_t last_alive_ms; /* when the stream was last known to be complete; a gap starts here */
    bool has_read;         /* whether an event with a timestamp was ever read */
};

struct event_merger_counts {
    uint64_t events, recovered, left_out;
};

/* `gerrit` and `app_id` must stay valid until replaced. */
[[nodiscard]] struct event_merger *event_merger_create(struct outbox *outbox, const struct gerrit *gerrit,
                                                       const char *app_id, struct error *error);
/* Accepts NULL. */
void event_merger_destroy(struct event_merger *merger);
void event_merger_set_gerrit(struct event_merger *merger, const struct gerrit *gerrit, const char *app_id);
void event_merger_set_version(struct event_merger *merger, struct span version);

/* The caller may modify the position; event_merger_save stores it. */
struct gerrit_position *event_merger_get_position(struct event_merger *merger);
const struct event_merger_counts *event_merger_get_counts(const struct event_merger *merger);
/* Must follow each call below before returning to the event loop. Keeps the state to catch up from `needed_s`. */
void event_merger_save(struct event_merger *merger, int64_t needed_s);

void event_merger_set_holding(struct event_merger *merger, bool is_holding);
void event_merger_add_line(struct event_merger *merger, struct gerrit_event *line);
void event_merger_start_page(struct event_merger *merger);
/* Returns whether `row` was new. Release older waiting events first. */
bool event_merger_add_row(struct event_merger *merger, struct gerrit_event *row);
/* Submits the first waiting event if it was created before `before_s`. Returns its size, or 0. */
size_t event_merger_release(struct event_merger *merger, int64_t before_s);
uint64_t event_merger_get_waiting_size(const struct event_merger *merger);
/* Whether the disk is full and the in-memory overflow has reached its limit, so reading must pause. */
bool event_merger_is_full(const struct event_merger *merger);

/* Call every few minutes: deletes from disk the events released before the previous call. */
void event_merger_prune(struct event_merger *merger);
