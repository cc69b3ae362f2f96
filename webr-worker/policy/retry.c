#include "webr-worker/policy/retry.h"

#include <limits.h>
#include <sys/param.h>

#include "common/core/delivery/retry_limits.h"
#include "common/lib/base/backoff.h"
#include "common/lib/base/clock.h"

/* Jitter subtracts up to a fifth, so the first delay is between 1 s and 1.25 s. */
static constexpr struct backoff default_backoff = {.first_ms = 1250, .max_ms = 5 * MINUTE_MS};

enum { MAX_FAULT_COUNT = 10, MAX_TRANSIENT_REJECTIONS = 5 };

void retry_count_attempt(struct retry_history *history, const struct outcome *outcome)
{
    if (history->attempts == INT_MAX - 1)
        return;
    history->attempts++;
    history->fault_count += outcome->kind != OUTCOME_UNAVAILABLE;
}

int64_t retry_get_delay_ms(const struct retry_policy *policy, int failure_count, uint64_t random)
{
    size_t index = failure_count > 0 ? (size_t)failure_count - 1 : 0;
    if (policy->delay_count > 0)
        return policy->delays_ms[MIN(index, policy->delay_count - 1)];
    int64_t max_delay_ms = backoff_get_delay_ms(default_backoff, failure_count);
    return max_delay_ms - (int64_t)(random % (uint64_t)(max_delay_ms / 5 + 1));
}

/* Whether the kind of failure rules out another attempt. */
static bool is_final_failure(const struct retry_input *input)
{
    const struct outcome *outcome = input->outcome;
    int max_attempts = input->policy->max_attempts;
    if (outcome->kind == OUTCOME_BROKEN)
        return true;
    bool has_tried_all_members = (size_t)input->history.fault_count >= input->endpoint_count;
    if (outcome->kind == OUTCOME_REJECTED && outcome_is_transient_rejection(outcome))
        return max_attempts == 0 && input->history.fault_count >= MAX_TRANSIENT_REJECTIONS && has_tried_all_members;
    if (outcome->kind == OUTCOME_REJECTED)
        return !outcome_is_endpoint_fault(outcome) || has_tried_all_members;
    return outcome->kind == OUTCOME_FAULTY && max_attempts == 0 && input->history.fault_count >= MAX_FAULT_COUNT;
}

struct retry_decision retry_get_decision(const struct retry_input *input)
{
    const struct retry_policy *policy = input->policy;
    bool must_hold = policy->hold_after > 0 && input->consecutive_dead_letters >= policy->hold_after &&
                     outcome_is_endpoint_fault(input->outcome);
    struct retry_limits limits = retry_limits_check(policy, input->history.attempts, input->age_ms);
    if (limits.is_expired || (!must_hold && (limits.is_exhausted || is_final_failure(input))))
        return (struct retry_decision){RETRY_DEAD_LETTER, 0};
    int64_t delay_ms = retry_get_delay_ms(policy, input->history.attempts, input->random);
    delay_ms = MAX(delay_ms, input->outcome->retry_after_ms);
    /* End the delay when the ttl expires, so that the delivery is dead-lettered on time. */
    if (policy->ttl_ms > 0 && delay_ms > policy->ttl_ms - input->age_ms)
        delay_ms = policy->ttl_ms - input->age_ms;
    return (struct retry_decision){must_hold ? RETRY_HOLD : RETRY_LATER, delay_ms};
}
