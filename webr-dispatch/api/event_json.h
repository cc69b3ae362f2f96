/* event_json.h: the JSON members that describe an event, and the outcomes of its deliveries. */
#pragma once

#include "webr-dispatch/history/event_outcome.h"

/* Adds the members that an event has both in a listing and in its trace. */
void event_json_add_members(struct buffer *out, const struct event_outcome *outcome);
/* Adds the member `body`, or `body_base64` if `body` is not UTF-8. */
void event_json_add_body(struct buffer *out, struct span body);
/* `record->kind` must be a delivery outcome, up to RECORD_DUPLICATE. */
void event_json_add_outcome(struct buffer *out, const struct record *record);
