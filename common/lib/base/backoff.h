/* backoff.h: Exponential back-off: a delay that doubles with each failure, up to a maximum. No clock and no jitter. */
#pragma once

#include <stdint.h>

struct backoff {
    int64_t first_ms, max_ms;
};

/* Returns the delay that follows `previous_ms`, which is 0 before the first failure. */
int64_t backoff_get_next_ms(struct backoff backoff, int64_t previous_ms);
/* Returns the delay after `failure_count` consecutive failures; `first_ms` if that is at most 1. */
int64_t backoff_get_delay_ms(struct backoff backoff, int failure_count);
