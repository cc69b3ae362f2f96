/* login_throttle.h: Rate-limits password guesses per client (an IPv4 address or IPv6 /64). No I/O and no clock. */
#pragma once

#include "common/lib/base/map.h"

/* After BURST failures, one more attempt is allowed per interval. */
enum { LOGIN_THROTTLE_BURST = 10, LOGIN_THROTTLE_INTERVAL_MS = 3000 };

/* A zeroed throttle is ready. */
struct login_throttle {
    struct map expires_ms; /* by client: when all its failures will have expired */
    int64_t last_cleanup_ms;
};

void login_throttle_free(struct login_throttle *throttle);
/* Whether this client may attempt a login now. */
bool login_throttle_allows(const struct login_throttle *throttle, const char *address, int64_t now_ms);
void login_throttle_count_failure(struct login_throttle *throttle, const char *address, int64_t now_ms);
