/* expiry_clock.h: the time by which stored data expires. No I/O and no clock. It follows steady time, and adopts a wall
 * clock step or downtime only once stable for EXPIRY_CLOCK_CONFIRMATION_MS, so data may expire late but never early. */
#pragma once

#include "common/lib/base/clock.h"

constexpr int64_t EXPIRY_CLOCK_CONFIRMATION_MS = HOUR_MS;

struct expiry_clock {
    int64_t trusted_offset_ms;   /* trusted wall time minus steady time */
    int64_t candidate_offset_ms; /* observed wall time minus steady time */
    int64_t candidate_since_ms;  /* steady time */
};

/* `saved_ms` is the last expiry_clock_get_trusted_time() stored with the data. That of expiry_clock_get_now(), or the
 * data's newest timestamp, is a less exact substitute. It is 0 if there is no data. */
void expiry_clock_init(struct expiry_clock *clock, int64_t saved_ms, int64_t wall_ms, int64_t steady_ms);
/* Ignores unconfirmed steps of the wall clock, in either direction. */
int64_t expiry_clock_get_trusted_time(const struct expiry_clock *clock, int64_t steady_ms);
/* The time to subtract a retention period from: the earlier of the trusted time and `wall_ms`. */
int64_t expiry_clock_get_now(struct expiry_clock *clock, int64_t wall_ms, int64_t steady_ms);
/* The time to store with new data: the later of the two, so data written during a step back does not expire early. */
int64_t expiry_clock_get_timestamp(struct expiry_clock *clock, int64_t wall_ms, int64_t steady_ms);
