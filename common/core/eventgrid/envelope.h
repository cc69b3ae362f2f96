/* envelope.h: Writes an event as an Event Grid or CloudEvents envelope, preserving the publisher's bytes. Missing
 * members are derived from the event's id and acceptance time, so every attempt is identical. The result is always
 * valid JSON: an event that does not fit its topic's schema becomes the data of a new envelope. No I/O. */
#pragma once

#include "common/core/event/event.h"
#include "common/core/eventgrid/schema.h"

/* Appends what filters read: the CloudEvent on a CloudEvents topic, and otherwise the EventGridSchema form. */
void grid_add_envelope(const struct event_type *type, const struct event *event, struct buffer *out);

/* Returns the delivery schema for a subscription that asks for `requested`, which may be SCHEMA_NONE. Any result but
 * SCHEMA_EVENT_GRID and SCHEMA_CLOUD_EVENTS means the event's own bytes. Here and below, `type` may be NULL. */
enum schema grid_get_delivery_schema(const struct event_type *type, enum schema requested);

struct grid_conversion {
    const struct event_type *type;
    const struct event *event;
    enum schema schema;           /* SCHEMA_EVENT_GRID or SCHEMA_CLOUD_EVENTS, from grid_get_delivery_schema */
    const struct grid_data *data; /* replaces the event's data; may be NULL */
};

void grid_convert(const struct grid_conversion *conversion, struct buffer *out);
