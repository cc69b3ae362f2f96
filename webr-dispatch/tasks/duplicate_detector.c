#include "webr-dispatch/tasks/duplicate_detector.h"

#include "common/core/event/pack.h"
#include "common/lib/base/memory.h"

void duplicate_detector_free(struct duplicate_detector *detector)
{
    map_free(&detector->current, free);
    map_free(&detector->previous, free);
    *detector = (struct duplicate_detector){};
}

static bool has_recent_key(const struct map *keys, struct span id, int64_t accepted_ms)
{
    const int64_t *first_ms = map_get(keys, id);
    return first_ms && llabs(accepted_ms - *first_ms) <= KEY_LIFETIME_MS;
}

bool duplicate_detector_add(struct duplicate_detector *detector, const struct event *event, struct span route)
{
    if (!event->is_keyed)
        return true;
    struct occurrence_id id_storage = delivery_get_webhook_id(event->id, route, 0);
    struct span id = occurrence_id_span(&id_storage);
    if (has_recent_key(&detector->current, id, event->accepted_ms) ||
        has_recent_key(&detector->previous, id, event->accepted_ms))
        return false;
    if (llabs(event->accepted_ms - detector->current_since_ms) > KEY_LIFETIME_MS) {
        map_free(&detector->previous, free);
        *detector = (struct duplicate_detector){.previous = detector->current, .current_since_ms = event->accepted_ms};
    }
    int64_t *first_ms = memory_new(sizeof *first_ms);
    *first_ms = event->accepted_ms;
    free(map_remove(&detector->current, id));
    map_put(&detector->current, id, first_ms);
    return true;
}
