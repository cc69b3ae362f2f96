#include "common/core/journal/manifest.h"

enum { HAS_ROUTE = 1, HAS_FILTERS = 2, HAS_KEY = 4, HAS_CALLBACK = 8, HAS_UNIQUE_KEY = 16 };

void manifest_add(struct buffer *manifest, struct manifest_cursor *cursor, const struct delivery *delivery)
{
    const struct delivery *previous = &cursor->delivery;
    const struct event *event = &delivery->event;
    unsigned flags = (span_equals(delivery->route, previous->route) ? 0 : HAS_ROUTE) |
                     (span_equals(delivery->deferred_filters, previous->deferred_filters) ? 0 : HAS_FILTERS) |
                     (event->is_keyed ? HAS_KEY : 0) | (event->is_key_unique ? HAS_UNIQUE_KEY : 0) |
                     (event->callback_url.size > 0 ? HAS_CALLBACK : 0);
    wire_add_number(manifest, flags);
    wire_add_number(manifest, delivery->number.value ^ previous->number.value);
    wire_add_number(manifest, delivery->replay_generation ^ previous->replay_generation);
    wire_add_number(manifest, event->position.source ^ previous->event.position.source);
    wire_add_number(manifest, event->position.sequence ^ previous->event.position.sequence);
    wire_add_number(manifest, (uint64_t)(event->accepted_ms ^ previous->event.accepted_ms));
    if (flags & HAS_ROUTE)
        wire_add_bytes(manifest, delivery->route);
    if (flags & HAS_FILTERS)
        wire_add_bytes(manifest, delivery->deferred_filters);
    if (flags & HAS_KEY)
        wire_add_bytes(manifest, event->id);
    if (flags & HAS_CALLBACK)
        wire_add_bytes(manifest, event->callback_url);
    cursor->delivery = *delivery;
}

bool manifest_read(struct wire_reader *manifest, uint64_t epoch, struct manifest_cursor *cursor)
{
    struct delivery *delivery = &cursor->delivery;
    struct event *event = &delivery->event;
    uint64_t flags = wire_read_number(manifest);
    delivery->number = (struct delivery_number){epoch, delivery->number.value ^ wire_read_number(manifest)};
    delivery->replay_generation ^= wire_read_number(manifest);
    event->position.source ^= wire_read_number(manifest);
    event->position.sequence ^= wire_read_number(manifest);
    event->accepted_ms ^= wire_read_time(manifest);
    /* Imply nothing about any other event's sequence number. */
    delivery->previous_sequence = event->position.sequence - (event->position.sequence > 0);
    if (flags & HAS_ROUTE)
        delivery->route = wire_read_bytes(manifest);
    if (flags & HAS_FILTERS)
        delivery->deferred_filters = wire_read_bytes(manifest);
    event->is_keyed = flags & HAS_KEY;
    event->is_key_unique = flags & HAS_UNIQUE_KEY;
    cursor->id = occurrence_id_from_position(event->position);
    event->id = event->is_keyed ? wire_read_bytes(manifest) : occurrence_id_span(&cursor->id);
    event->callback_url = flags & HAS_CALLBACK ? wire_read_bytes(manifest) : SPAN_ABSENT;
    return !manifest->has_failed;
}
