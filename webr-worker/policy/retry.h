/* retry.h: decides what follows a failed attempt. No I/O, no clock and no randomness of its own. */
#pragma once

#include "common/core/config/routing.h"
#include "common/core/delivery/outcome.h"

struct retry_history {
    int attempts;
    int fault_count; /* attempts that reached the endpoint and failed; excludes OUTCOME_UNAVAILABLE */
};

struct retry_input {
    const struct retry_policy *policy;
    const struct outcome *outcome;
    struct retry_history history; /* including this attempt */
    int64_t age_ms;               /* since the event was accepted */
    int consecutive_dead_letters; /* the route's consecutive dead letters caused by endpoint faults */
    size_t endpoint_count;        /* more than one in a QUEUE group */
    uint64_t random;
};

enum retry_action { RETRY_LATER, RETRY_HOLD, RETRY_DEAD_LETTER };

struct retry_decision {
    enum retry_action action;
    int64_t delay_ms; /* unused for RETRY_DEAD_LETTER */
};

void retry_count_attempt(struct retry_history *history, const struct outcome *outcome);
struct retry_decision retry_get_decision(const struct retry_input *input);
/* Returns the delay after `failure_count` failures, from the policy's delays or the default exponential back-off. */
int64_t retry_get_delay_ms(const struct retry_policy *policy, int failure_count, uint64_t random);
