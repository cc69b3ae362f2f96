/* rate_limit.h: Spaces each subscriber's requests by its rate_limit. No I/O and no clock. A zeroed struct is valid. */
#pragma once

#include "common/core/config/routing.h"
#include "common/lib/base/map.h"

struct rate_limiter {
    struct map next_request_ms; /* by subscriber name */
};

void rate_limit_free(struct rate_limiter *limiter);
/* Returns the time until `subscriber` may be sent a request; 0 means now. */
int64_t rate_limit_get_delay_ms(const struct rate_limiter *limiter, const struct subscriber *subscriber,
                                int64_t now_ms);
void rate_limit_count_request(struct rate_limiter *limiter, const struct subscriber *subscriber, int64_t now_ms);
