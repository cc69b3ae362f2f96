/* retry_wait.h: a retry delay in progress, in a form that can be stored. Steps of the wall clock do not affect it,
 * unless the machine is rebooted meanwhile. */
#pragma once

#include "common/core/config/routing.h"
#include "common/lib/base/wire.h"

/* A zeroed struct is a delay that has ended. */
struct retry_wait {
    int64_t deadline_ms; /* steady time */
    int64_t duration_ms;
    uint64_t fingerprint; /* of the settings with which the attempt failed */
};

struct retry_wait retry_wait_start(const struct subscription *subscription, int64_t duration_ms);
int64_t retry_wait_get_remaining_ms(const struct retry_wait *wait);
/* False if `subscription` is NULL, or its target, scripts, headers or retry policy have changed since the start. */
bool retry_wait_applies_to(const struct retry_wait *wait, const struct subscription *subscription);

void retry_wait_encode(struct buffer *out, const struct retry_wait *wait);
struct retry_wait retry_wait_decode(struct wire_reader *reader);
