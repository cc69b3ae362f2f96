#include "common/lib/base/expiry_clock.h"

#include <stdlib.h>
#include <sys/param.h>

/* A smaller change of the observed offset does not restart its confirmation period. */
constexpr int64_t OFFSET_TOLERANCE_MS = SECOND_MS;

void expiry_clock_init(struct expiry_clock *clock, int64_t saved_ms, int64_t wall_ms, int64_t steady_ms)
{
    *clock = (struct expiry_clock){
        .trusted_offset_ms = (saved_ms > 0 ? saved_ms : wall_ms) - steady_ms,
        .candidate_offset_ms = wall_ms - steady_ms,
        .candidate_since_ms = steady_ms,
    };
}

int64_t expiry_clock_get_trusted_time(const struct expiry_clock *clock, int64_t steady_ms)
{
    return steady_ms + clock->trusted_offset_ms;
}

static int64_t update_trusted_time(struct expiry_clock *clock, int64_t wall_ms, int64_t steady_ms)
{
    int64_t offset_ms = wall_ms - steady_ms;
    if (llabs(offset_ms - clock->candidate_offset_ms) > OFFSET_TOLERANCE_MS) {
        clock->candidate_offset_ms = offset_ms;
        clock->candidate_since_ms = steady_ms;
    } else if (steady_ms - clock->candidate_since_ms >= EXPIRY_CLOCK_CONFIRMATION_MS) {
        clock->trusted_offset_ms = offset_ms;
    }
    return expiry_clock_get_trusted_time(clock, steady_ms);
}

int64_t expiry_clock_get_now(struct expiry_clock *clock, int64_t wall_ms, int64_t steady_ms)
{
    int64_t trusted_ms = update_trusted_time(clock, wall_ms, steady_ms);
    return MIN(trusted_ms, wall_ms);
}

int64_t expiry_clock_get_timestamp(struct expiry_clock *clock, int64_t wall_ms, int64_t steady_ms)
{
    int64_t trusted_ms = update_trusted_time(clock, wall_ms, steady_ms);
    return MAX(trusted_ms, wall_ms);
}
