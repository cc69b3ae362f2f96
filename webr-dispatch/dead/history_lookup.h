/* history_lookup.h: finds the events of a batch of dead letters in the history. Runs on the history's thread. */
#pragma once

#include "webr-dispatch/history/history_db.h"

enum lookup_state { LOOKUP_PENDING, LOOKUP_FOUND, LOOKUP_ABSENT, LOOKUP_DONE /* set by the caller */ };

struct lookup_item {
    struct span event_id;
    int64_t accepted_ms;
    enum lookup_state state;
    struct buffer event; /* with LOOKUP_FOUND, in the format of event_encode; the caller frees it */
};

struct history_lookup {
    struct lookup_item *items;
    size_t item_count;
    size_t found_size; /* bytes of the events that the last run found */
};

/* Resolves at least one pending item, and stops at the deadline or after a few megabytes. */
void history_lookup_run(struct history_lookup *lookup, struct history_db *db, int64_t deadline_ms);
