#include "webr-worker/policy/balancer.h"

#include <sys/param.h>

#include "common/lib/base/memory.h"
#include "webr-worker/policy/retry.h"

/* Caps the default back-off, so that a recovered member is detected within this time. */
enum { MAX_DEFAULT_RETRY_DELAY_MS = 10000 };

struct member_state {
    int in_flight;
    struct member_delay delay;
    uint64_t last_attempt_number;
};

void balancer_free(struct balancer *balancer)
{
    map_free(&balancer->members, free);
}

static struct member_state *get_member_state(struct balancer *balancer, const struct subscription *member)
{
    return map_get_or_create(&balancer->members, span_of(member->label), sizeof(struct member_state));
}

struct balancer_choice balancer_choose_member(struct balancer *balancer, const struct subscription *const *members,
                                              size_t count, const struct rate_limiter *rate_limiter, int64_t now_ms)
{
    struct balancer_choice choice = {};
    const struct member_state *best = nullptr;
    for (size_t i = 0; i < count; i++) {
        const struct subscriber *subscriber = members[i]->subscriber;
        const struct member_state *state = get_member_state(balancer, members[i]);
        int capacity = state->delay.failure_count > 0 ? 1 : subscriber->destination->concurrency;
        if (!members[i]->is_active || subscriber->is_paused || state->in_flight >= capacity)
            continue;
        int64_t delay_ms = rate_limit_get_delay_ms(rate_limiter, subscriber, now_ms);
        delay_ms = state->delay.deadline_ms - now_ms > delay_ms ? state->delay.deadline_ms - now_ms : delay_ms;
        if (delay_ms > 0) {
            choice.delay_ms = choice.delay_ms == 0 || delay_ms < choice.delay_ms ? delay_ms : choice.delay_ms;
        } else if (!best || state->in_flight < best->in_flight ||
                   (state->in_flight == best->in_flight && state->last_attempt_number < best->last_attempt_number)) {
            best = state;
            choice.member = members[i];
        }
    }
    return choice;
}

void balancer_begin_attempt(struct balancer *balancer, const struct subscription *member)
{
    struct member_state *state = get_member_state(balancer, member);
    state->in_flight++;
    state->last_attempt_number = ++balancer->attempt_number;
}

void balancer_end_attempt(struct balancer *balancer, const struct subscription *member, const struct outcome *outcome,
                          int64_t now_ms)
{
    struct member_state *state = get_member_state(balancer, member);
    state->in_flight--;
    if (!outcome_is_retryable(outcome) && !outcome_is_endpoint_fault(outcome)) {
        state->delay.failure_count =
            outcome->status || outcome->kind == OUTCOME_DELIVERED ? 0 : state->delay.failure_count;
        return;
    }
    /* Concurrent requests that fail together count as one failure. */
    state->delay.failure_count += state->delay.deadline_ms <= now_ms;
    int64_t delay_ms = retry_get_delay_ms(&member->retry, state->delay.failure_count, balancer->attempt_number);
    if (member->retry.delay_count == 0 && delay_ms > MAX_DEFAULT_RETRY_DELAY_MS)
        delay_ms = MAX_DEFAULT_RETRY_DELAY_MS;
    state->delay.deadline_ms = now_ms + MAX(delay_ms, outcome->retry_after_ms);
}

struct member_delay *balancer_get_delay(struct balancer *balancer, const struct subscription *member)
{
    return &get_member_state(balancer, member)->delay;
}

void balancer_clear_delays(struct balancer *balancer)
{
    MAP_FOREACH (struct member_state, state, &balancer->members)
        state->delay.deadline_ms = 0;
}
