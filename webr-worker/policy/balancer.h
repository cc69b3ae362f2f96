/* balancer.h: Chooses the member of a QUEUE group that gets a job: the least busy healthy member, round-robin on ties.
 * A member that fails waits for a retry delay, then gets one job at a time until it succeeds. No I/O and no clock. */
#pragma once

#include "common/core/delivery/outcome.h"
#include "webr-worker/policy/rate_limit.h"

/* A zeroed struct is ready to use. */
struct balancer {
    struct map members; /* by label */
    uint64_t attempt_number;
};

void balancer_free(struct balancer *balancer);

struct balancer_choice {
    const struct subscription *member; /* or NULL */
    int64_t delay_ms;                  /* if `member` is NULL: time until a member's delay ends, or 0 if none will */
};

/* Skips members that are inactive, paused, in a retry delay, rate-limited or at their subscriber's concurrency. */
struct balancer_choice balancer_choose_member(struct balancer *balancer, const struct subscription *const *members,
                                              size_t count, const struct rate_limiter *rate_limiter, int64_t now_ms);
void balancer_begin_attempt(struct balancer *balancer, const struct subscription *member);
void balancer_end_attempt(struct balancer *balancer, const struct subscription *member, const struct outcome *outcome,
                          int64_t now_ms);

struct member_delay {
    int failure_count;
    int64_t deadline_ms;
};

/* The caller may modify the result. */
struct member_delay *balancer_get_delay(struct balancer *balancer, const struct subscription *member);
void balancer_clear_delays(struct balancer *balancer);
