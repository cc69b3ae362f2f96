#include "webr-dispatch/dead/history_lookup.h"

#include "common/lib/base/clock.h"
#include "webr-dispatch/history/history_search.h"

/* Events that were accepted within one window share a scan. */
enum { WINDOW_MS = 1000, MAX_FOUND_SIZE = 8 << 20 };

static bool visit_event(void *context, int64_t, const struct stored_event *stored)
{
    struct history_lookup *lookup = context;
    for (size_t i = 0; i < lookup->item_count && lookup->found_size < MAX_FOUND_SIZE; i++) {
        struct lookup_item *item = &lookup->items[i];
        if (item->state != LOOKUP_PENDING || item->accepted_ms != stored->event.accepted_ms ||
            !span_equals(item->event_id, stored->event.id))
            continue;
        item->state = LOOKUP_FOUND;
        event_encode(&item->event, &stored->event);
        lookup->found_size += item->event.size;
    }
    return lookup->found_size < MAX_FOUND_SIZE;
}

static void scan_window(struct history_lookup *lookup, struct history_db *db, int64_t start_ms)
{
    struct history_search search = {
        .criteria = SEARCH_CRITERIA_NONE, .keeps_secrets = true, .found = visit_event, .context = lookup};
    search.criteria.times = (struct extent){start_ms, start_ms + WINDOW_MS};
    history_search_run(&search, db, 0);
    for (size_t i = 0; i < lookup->item_count && lookup->found_size < MAX_FOUND_SIZE; i++) {
        struct lookup_item *item = &lookup->items[i];
        if (item->state == LOOKUP_PENDING && extent_contains(search.criteria.times, item->accepted_ms))
            item->state = LOOKUP_ABSENT;
    }
}

void history_lookup_run(struct history_lookup *lookup, struct history_db *db, int64_t deadline_ms)
{
    lookup->found_size = 0;
    for (size_t i = 0; i < lookup->item_count; i++) {
        if (lookup->items[i].state != LOOKUP_PENDING)
            continue;
        scan_window(lookup, db, lookup->items[i].accepted_ms);
        if (lookup->found_size >= MAX_FOUND_SIZE || clock_get_steady_ms() >= deadline_ms)
            break;
    }
}
