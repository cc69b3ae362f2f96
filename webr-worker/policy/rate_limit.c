#include "webr-worker/policy/rate_limit.h"

#include <math.h>

#include "common/lib/base/memory.h"

/* Timers fire late. A request that is at most this late does not delay the following ones. */
enum { SLACK_MS = 5 };

void rate_limit_free(struct rate_limiter *limiter)
{
    map_free(&limiter->next_request_ms, free);
}

int64_t rate_limit_get_delay_ms(const struct rate_limiter *limiter, const struct subscriber *subscriber, int64_t now_ms)
{
    if (subscriber->rate_limit <= 0)
        return 0;
    const double *next_ms = map_get(&limiter->next_request_ms, span_of(subscriber->identity.name));
    return next_ms && *next_ms > (double)now_ms ? (int64_t)ceil(*next_ms) - now_ms : 0;
}

void rate_limit_count_request(struct rate_limiter *limiter, const struct subscriber *subscriber, int64_t now_ms)
{
    if (subscriber->rate_limit <= 0)
        return;
    double *next_ms = map_get_or_create(&limiter->next_request_ms, span_of(subscriber->identity.name), sizeof *next_ms);
    *next_ms = (*next_ms + SLACK_MS >= (double)now_ms ? *next_ms : (double)now_ms) + 1000 / subscriber->rate_limit;
}
