/* clock.h: Wall-clock time, for storage and display, and steady (monotonic) time, for deadlines. */
#pragma once

#include <stdint.h>

#include "common/lib/base/buffer.h"

constexpr int64_t SECOND_MS = 1000;
constexpr int64_t MINUTE_MS = 60 * SECOND_MS;
constexpr int64_t HOUR_MS = 60 * MINUTE_MS;
constexpr int64_t DAY_MS = 24 * HOUR_MS;

int64_t clock_get_wall_ms(void);
/* Steady time also advances while the machine is suspended. */
int64_t clock_get_steady_ms(void);
/* Appends 2027-01-02T03:04:05.678Z. */
void clock_format(struct buffer *out, int64_t wall_ms);
