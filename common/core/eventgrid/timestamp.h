/* timestamp.h: Parses times as Event Grid's clients write them. */
#pragma once

#include "common/lib/base/span.h"

/* ISO 8601, with a T or a space, to the second or finer. Without a zone it is UTC. */
bool timestamp_parse(struct span text, int64_t *wall_ms);
/* A date alone means the start of that day in UTC, or with `is_end` its last millisecond. */
[[nodiscard]] bool timestamp_parse_date(struct span text, bool is_end, int64_t *wall_ms);
/* Whether `text`, which timestamp_parse accepts, is also in RFC 3339 form, as CloudEvents readers require. */
bool timestamp_is_rfc3339(struct span text);
/* Parses "1/2/2030 3:04:05 PM" (month first), in UTC. */
bool timestamp_parse_us(struct span text, int64_t *wall_ms);
