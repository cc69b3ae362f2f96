/* schema.h: Validates an event against an input schema, and encodes arbitrary bytes as an envelope's data. No I/O. */
#pragma once

#include "common/core/config/routing.h"
#include "common/lib/base/buffer.h"
#include "common/lib/base/error.h"

#define GRID_CLOUD_EVENT_TYPE "application/cloudevents+json; charset=utf-8"
#define GRID_CLOUD_BATCH_TYPE "application/cloudevents-batch+json; charset=utf-8"

/* Both envelopes' members, as JSON or absent. CloudEvents' source, type and time use Event Grid's names. */
struct grid_members {
    struct span id, topic, subject, event_type, event_time, data_version, metadata_version, spec_version;
    struct span data, data_base64;
};

/* Parses `element`, which must be valid JSON, in one pass. The error says why it does not fit `schema`. */
[[nodiscard]] bool grid_parse_element(enum schema schema, struct span element, struct grid_members *members,
                                      struct error *error);

struct grid_data {
    struct span content_type, bytes;
};

/* Appends `data` as a JSON value: JSON unchanged, text as a string, and other bytes as a base64 string. */
void grid_add_value(struct buffer *out, struct grid_data data);
/* Appends a CloudEvent's datacontenttype and its data or data_base64, each after a comma. */
void grid_add_cloud_data(struct buffer *out, struct grid_data data);
