/* time_argument.h: parses and formats times for the operator. No clock. */
#pragma once

#include "common/lib/base/buffer.h"

/* Accepts a duration ago (15m, 2h, 1d), ISO 8601 (UTC unless it has a zone), a date, or Unix seconds or milliseconds. A
 * date means the start of its day, or the end with `is_end`. */
bool time_argument_parse(const char *text, bool is_end, int64_t now_ms, int64_t *wall_ms);
/* Appends "5m ago", "in 20s" or "now". */
void time_argument_add_relative(struct buffer *out, int64_t wall_ms, int64_t now_ms);
