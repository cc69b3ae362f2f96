/* event_trace.h: joins the history's events with the journal's records about them. */
#pragma once

#include "webr-dispatch/history/event_outcome.h"
#include "webr-dispatch/history/history_search.h"

typedef FIFO(struct event_outcome *) event_outcome_fifo;

/* `outcomes` holds pointers to struct event_outcome. Applies to each the records of its own occurrence of its event. */
void event_trace_join_records(struct history_db *db, const event_outcome_fifo *outcomes);

/* Everything that the history has about one event. */
struct event_trace {
    struct event_outcome
        *outcome; /* of the first occurrence, with the records of all occurrences; NULL if there is no such event */
    FIFO(int64_t) repeats;             /* times when the event was accepted again under the same key */
    FIFO(struct occurrence_id) others; /* a few other events with the same digest */
};

/* `name` is an occurrence id, a digest (selecting its latest event), an event number, or a recent webhook-id. */
void event_trace_find(struct event_trace *trace, struct history_db *db, struct span name);
/* Accepts a zeroed trace. */
void event_trace_free(struct event_trace *trace);
