#include "webr-worker/consumer/attempt_planner.h"

#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"

/* A dispatcher may reload a new configuration some time before a worker does. */
constexpr int64_t UNKNOWN_ROUTE_GRACE_MS = MINUTE_MS;

static void set_block_reason(struct attempt_planner *planner, const char *text)
{
    free(planner->block_reason);
    planner->needs_reload = false;
    planner->block_reason = memory_copy_text(text);
}

void attempt_planner_free(struct attempt_planner *planner)
{
    balancer_free(&planner->balancer);
    map_free(&planner->grace_deadlines, free);
    free(planner->block_reason);
}

static void save_member_delay(struct attempt_planner *planner, const struct subscription *member)
{
    struct member_delay delay = *balancer_get_delay(&planner->balancer, member);
    AUTO_BUFFER value = {};
    if (delay.failure_count > 0) {
        struct retry_wait wait = retry_wait_start(member, delay.deadline_ms - clock_get_steady_ms());
        wire_add_number(&value, (uint64_t)delay.failure_count);
        retry_wait_encode(&value, &wait);
    }
    worker_state_set(planner->worker->state_db, STATE_MEMBER_DELAY, span_of(member->label), buffer_span(&value));
}

/* A member's retry delay is cleared if the member was edited, paused or deactivated. */
static void restore_member_delay(struct attempt_planner *planner, const struct subscription *member)
{
    struct wire_reader reader = {
        worker_state_get(planner->worker->state_db, STATE_MEMBER_DELAY, span_of(member->label)), false};
    int failure_count = (int)wire_read_number(&reader);
    struct retry_wait wait = retry_wait_decode(&reader);
    bool is_applicable = member->is_active && !member->subscriber->is_paused && retry_wait_applies_to(&wait, member);
    *balancer_get_delay(&planner->balancer, member) =
        (struct member_delay){failure_count, is_applicable ? wait.deadline_ms : 0};
    if (!is_applicable)
        save_member_delay(planner, member);
}

void attempt_planner_clear_delays(struct attempt_planner *planner, const struct destination_config *config)
{
    balancer_clear_delays(&planner->balancer);
    for (size_t i = 0; config->is_group && i < config->member_count; i++)
        save_member_delay(planner, config->members[i]);
}

void attempt_planner_update_model(struct attempt_planner *planner, const struct destination_config *config)
{
    for (struct map_cursor cursor = {}; map_next(&planner->grace_deadlines, &cursor);)
        if (config->is_group || model_find_subscription(config->model, cursor.key))
            free(map_remove(&planner->grace_deadlines, cursor.key));
    for (size_t i = 0; i < config->member_count; i++) {
        if (config->is_group)
            restore_member_delay(planner, config->members[i]);
        if (config->members[i]->is_active)
            endpoint_validator_block_reason(planner->validator, config->members[i]);
        if (config->members[i]->queue)
            worker_context_get_publisher(planner->worker, config->members[i]->queue);
    }
}

static int64_t handle_unknown_route(struct attempt_planner *planner, struct delivery_batch *batch, int64_t now_ms)
{
    struct span route = delivery_batch_get_first(batch)->route;
    if (destination_config_had_route(planner->worker, batch->recorder->destination, route)) {
        delivery_batch_dead_letter(batch, SPAN("its subscription was removed"));
        return 0;
    }
    int64_t *deadline_ms = map_get(&planner->grace_deadlines, route);
    if (!deadline_ms) {
        deadline_ms = memory_new(sizeof *deadline_ms);
        *deadline_ms = now_ms + UNKNOWN_ROUTE_GRACE_MS;
        map_put(&planner->grace_deadlines, route, deadline_ms);
        log_warning("%.*s: this worker's file has no such subscription; reload it within a minute, or the deliveries "
                    "become dead letters",
                    SPAN_PRINT(route));
    }
    if (now_ms < *deadline_ms) {
        struct error block_reason;
        error_set(&block_reason,
                  "the worker's file has no subscription %.*s; reload the worker, or its deliveries become dead "
                  "letters after a minute",
                  SPAN_PRINT(route));
        set_block_reason(planner, block_reason.text);
        planner->needs_reload = true;
        return *deadline_ms - now_ms;
    }
    delivery_batch_dead_letter(batch, SPAN("the worker's file has no such subscription"));
    return 0;
}

static void start_attempt(struct attempt_planner *planner, struct delivery_batch *batch,
                          const struct subscription *subscription, int64_t now_ms)
{
    delivery_batch_start_attempt(batch, subscription);
    if (batch->state != BATCH_ATTEMPTING)
        return;
    rate_limit_count_request(&planner->worker->rate_limiter, subscription->subscriber, now_ms);
    if (batch->member_count > 0)
        balancer_begin_attempt(&planner->balancer, subscription);
}

static int64_t dispatch_to_group(struct attempt_planner *planner, const struct destination_config *config,
                                 struct delivery_batch *batch, int64_t now_ms)
{
    if (config->member_count == 0) {
        delivery_batch_dead_letter(batch, SPAN("every subscription of its group was removed"));
        return 0;
    }
    AUTO_FREE const struct subscription **candidates = memory_new(config->member_count * sizeof(struct subscription *));
    size_t count = 0;
    for (size_t i = 0; i < config->member_count; i++)
        if (config->members[i]->is_active && !endpoint_validator_block_reason(planner->validator, config->members[i]))
            candidates[count++] = config->members[i];
    struct balancer_choice choice =
        balancer_choose_member(&planner->balancer, candidates, count, &planner->worker->rate_limiter, now_ms);
    if (!choice.member)
        return choice.delay_ms;
    batch->member_count = count;
    start_attempt(planner, batch, choice.member, now_ms);
    return 0;
}

int64_t attempt_planner_dispatch_batch(struct attempt_planner *planner, const struct destination_config *config,
                                       struct delivery_batch *batch)
{
    const struct delivery *first = delivery_batch_get_first(batch);
    int64_t now_ms = clock_get_steady_ms();
    if (planner->block_reason)
        set_block_reason(planner, nullptr);
    if (first->failure.size > 0) {
        delivery_batch_dead_letter(batch, first->failure);
        return 0;
    }
    if (config->is_group)
        return dispatch_to_group(planner, config, batch, now_ms);
    const struct subscription *subscription = model_find_subscription(config->model, first->route);
    if (!subscription)
        return handle_unknown_route(planner, batch, now_ms);
    if (subscription->target == TARGET_RESPONSE_SCRIPT) {
        delivery_batch_dead_letter(batch, SPAN("its subscription now answers SYNC events"));
        return 0;
    }
    const char *block_reason = endpoint_validator_block_reason(planner->validator, subscription);
    int64_t delay_ms = rate_limit_get_delay_ms(&planner->worker->rate_limiter, subscription->subscriber, now_ms);
    if (block_reason)
        set_block_reason(planner, block_reason);
    else if (delay_ms == 0)
        start_attempt(planner, batch, subscription, now_ms);
    return delay_ms;
}

void attempt_planner_end_attempt(struct attempt_planner *planner, const struct subscription *subscription,
                                 const struct outcome *outcome)
{
    if (planner->balancer.members.count == 0)
        return;
    balancer_end_attempt(&planner->balancer, subscription, outcome, clock_get_steady_ms());
    save_member_delay(planner, subscription);
}
