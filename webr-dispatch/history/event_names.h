/* event_names.h: looks up the names of the events that a set of records refer to. A zeroed set is empty. */
#pragma once

#include "common/lib/base/map.h"
#include "webr-dispatch/history/history_db.h"

struct event_names {
    struct map missing_ids; /* a set: requested, and not yet found */
    struct map by_id;
    struct extent times;
};

void event_names_free(struct event_names *names);
void event_names_request(struct event_names *names, const struct record *record);
void event_names_find(struct event_names *names, struct history_db *db, int64_t deadline_ms);
/* Returns an absent span if the event was not found before the deadline. */
struct span event_names_get(const struct event_names *names, struct span event_id);
