/* stuck_json.h: the API's JSON representation of stuck deliveries. */
#pragma once

#include "common/core/journal/record.h"
#include "common/core/journal/stuck.h"

/* Returns the oldest stuck delivery of a RECORD_STATE. Its `event_id` is empty if there is none. */
struct stuck_delivery stuck_json_get_oldest(const struct record *state);

void stuck_json_add_list(struct buffer *out, const char *name, struct span stuck_list);
/* Adds the members `stuck`, `stuck_count` and `stuck_deliveries`. */
void stuck_json_add_state(struct buffer *out, struct record state);
