#include "common/lib/base/backoff.h"

#include <assert.h>
#include <sys/param.h>

int64_t backoff_get_next_ms(struct backoff backoff, int64_t previous_ms)
{
    assert(backoff.first_ms > 0 && previous_ms >= 0);
    return MIN(MAX(2 * previous_ms, backoff.first_ms), backoff.max_ms);
}

int64_t backoff_get_delay_ms(struct backoff backoff, int failure_count)
{
    int64_t delay_ms = backoff_get_next_ms(backoff, 0);
    for (int i = 1; i < failure_count && delay_ms < backoff.max_ms; i++)
        delay_ms = backoff_get_next_ms(backoff, delay_ms);
    return delay_ms;
}
