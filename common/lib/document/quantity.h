/* quantity.h: Parses and formats human-readable durations, sizes and rates. Units are case-insensitive. */
#pragma once

#include "common/lib/base/buffer.h"

/* 250ms, 1.5s, 5 min, 1h30m, 7 days; a bare number is seconds. */
bool quantity_read_duration(const char *text, int64_t *ms);
/* 512, 64KiB, 8 MB, 1G; kB, MB and GB are powers of 1000. */
bool quantity_read_size(const char *text, int64_t *bytes);
/* 10, 0.5, 600/min, 5/10s; a bare number is per second. */
bool quantity_read_rate(const char *text, double *per_second);

/* Each appends the number in the largest unit that divides it. */
void quantity_add_duration(struct buffer *out, int64_t ms);
void quantity_add_size(struct buffer *out, int64_t bytes);
