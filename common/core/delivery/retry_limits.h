/* retry_limits.h: Applies `ttl` and `max_attempts` to pushed and pulled deliveries alike. No I/O and no clock. */
#pragma once

#include "common/core/config/routing.h"

struct retry_limits {
    bool is_expired;   /* `ttl` is reached */
    bool is_exhausted; /* `max_attempts` is reached */
};

/* `attempt_count` counts finished attempts. `age_ms` counts from acceptance, and is 0 for a replay: an operator who
 * replays an old event expects an attempt. */
static inline struct retry_limits retry_limits_check(const struct retry_policy *policy, int64_t attempt_count,
                                                     int64_t age_ms)
{
    return (struct retry_limits){.is_expired = policy->ttl_ms > 0 && age_ms >= policy->ttl_ms,
                                 .is_exhausted = policy->max_attempts > 0 && attempt_count >= policy->max_attempts};
}
