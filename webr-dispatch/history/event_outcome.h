/* event_outcome.h: the outcomes of one event and of its deliveries, derived from the journal's records. No I/O. */
#pragma once

#include "common/lib/base/arena.h"
#include "common/lib/base/fifo.h"
#include "webr-dispatch/history/chunk.h"

/* Ordered from best to worst. */
enum delivery_state {
    DELIVERY_STATE_UNMATCHED,
    DELIVERY_STATE_DUPLICATE,
    DELIVERY_STATE_DROPPED,
    DELIVERY_STATE_DELIVERED,
    DELIVERY_STATE_UNKNOWN, /* no longer waiting, but the history lacks its outcome */
    DELIVERY_STATE_WAITING,
    DELIVERY_STATE_RETRYING,
    DELIVERY_STATE_DEAD,
    DELIVERY_STATE_COUNT
};

const char *delivery_state_get_name(enum delivery_state state);

struct delivery_outcome {
    struct span route, destination;
    uint64_t generation;
    enum delivery_state state;
    bool is_superseded;           /* by a replay */
    int refused_call_count;       /* in the last run of its scripts */
    FIFO(struct record) attempts; /* the latest few hundred attempts and script traces; only if `is_detailed` */
};

/* Owns its bytes. */
struct event_outcome {
    int64_t number;
    struct event event; /* has headers and a body only if `is_detailed` */
    size_t size;        /* of the body */
    struct span preview;
    size_t match_count;
    bool is_detailed;
    struct span selected_destination; /* absent selects all destinations */
    FIFO(struct delivery_outcome) deliveries;
    struct arena arena;
};

struct event_outcome *event_outcome_create(int64_t number, const struct stored_event *stored, bool is_detailed);
/* Accepts NULL. */
void event_outcome_destroy(struct event_outcome *outcome);

/* Applies a record about this event. Call in journal order. A duplicate record counts once. */
void event_outcome_apply_record(struct event_outcome *outcome, const struct record *record);
/* Makes event_outcome_get_state ignore the deliveries to other destinations. */
void event_outcome_select_destination(struct event_outcome *outcome, struct span destination);
/* The worst state of the event's deliveries. */
enum delivery_state event_outcome_get_state(const struct event_outcome *outcome);
int event_outcome_count_refused_calls(const struct event_outcome *outcome);
