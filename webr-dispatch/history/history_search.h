/* history_search.h: finds the events in the history that match a set of criteria. */
#pragma once

#include "common/core/filter/filter.h"
#include "webr-dispatch/history/history_db.h"

/* A member that is absent or NULL does not restrict the search. All members are borrowed. */
struct search_criteria {
    struct span id, digest, publisher, destination;
    struct span pattern; /* for the event's name */
    struct span text;    /* to find in the body or the preview */
    const struct filter *filter;
    struct extent times, sequences;
    bool matches_whole_numbers, is_unmatched;
    enum record_kind outcome; /* if not 0, a hint that events without a record of this kind may be skipped */
};

#define SEARCH_CRITERIA_NONE ((struct search_criteria){.times = EXTENT_ALL, .sequences = EXTENT_ALL})

struct history_search {
    struct search_criteria criteria;
    bool is_backward;
    int64_t position;
    bool keeps_secrets; /* the events are for delivery, so their headers are not redacted */
    /* Returns false to stop after `stored`, which is valid only during the call. */
    bool (*found)(void *context, int64_t number, const struct stored_event *stored);
    void *context;
};

/* Returns the same as history_db_scan. */
bool history_search_run(struct history_search *search, struct history_db *db, int64_t deadline_ms);
