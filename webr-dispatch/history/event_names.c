#include "webr-dispatch/history/event_names.h"

#include "common/lib/base/memory.h"

void event_names_free(struct event_names *names)
{
    map_free(&names->missing_ids, nullptr);
    map_free(&names->by_id, free);
}

void event_names_request(struct event_names *names, const struct record *record)
{
    extent_extend(&names->times, record->accepted_ms, names->missing_ids.count == 0);
    map_put(&names->missing_ids, record->occurrence_id, names);
}

static bool may_have_requested_event(void *context, const struct skip_index *skip_index)
{
    const struct event_names *names = context;
    for (struct map_cursor cursor = {}; map_next(&names->missing_ids, &cursor);)
        if (skip_index_may_have(skip_index, FACET_ID, cursor.key))
            return true;
    return false;
}

static bool visit_event(void *context, int64_t, struct span item)
{
    struct event_names *names = context;
    struct stored_event stored;
    if (chunk_read_event(item, &stored) && map_remove(&names->missing_ids, stored.event.id))
        map_put(&names->by_id, stored.event.id, span_copy(stored.event.name));
    return names->missing_ids.count > 0;
}

void event_names_find(struct event_names *names, struct history_db *db, int64_t deadline_ms)
{
    history_db_scan(db, &(struct history_scan){SERIES_EVENTS, true, INT64_MAX, names->times, deadline_ms,
                                               may_have_requested_event, visit_event, names});
}

struct span event_names_get(const struct event_names *names, struct span event_id)
{
    return span_of(map_get(&names->by_id, event_id));
}
