#include "webr-dispatch/accounting/rerouted.h"

#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"

constexpr int64_t PRUNE_INTERVAL_MS = MINUTE_MS;

struct repeat {
    const struct destination_status *status;
    struct delivery_number number;
};

struct rerouted {
    struct map event_ids, old_event_ids; /* sets; each pruning drops the old, so an id stays for a whole interval */
    struct map repeats;                  /* by webhook-id */
    struct timer *prune_timer;
};

static struct occurrence_id get_webhook_id(const struct delivery *delivery)
{
    return delivery_get_webhook_id(delivery->event.id, delivery->route, delivery->replay_generation);
}

static struct repeat *find_repeat(const struct rerouted *rerouted, const struct delivery *delivery)
{
    if (rerouted->repeats.count == 0)
        return nullptr;
    struct occurrence_id id = get_webhook_id(delivery);
    return map_get(&rerouted->repeats, occurrence_id_span(&id));
}

/* NULL if the repeat's number is closed. */
static const struct epoch_account *find_open_account(const struct repeat *repeat)
{
    const struct epoch_account *account = map_get(&repeat->status->accounts, MAP_KEY(repeat->number.epoch));
    return account && ranges_contain(&account->open, repeat->number.value) ? account : nullptr;
}

static void prune_entries(void *context)
{
    struct rerouted *rerouted = context;
    map_free(&rerouted->old_event_ids, nullptr);
    rerouted->old_event_ids = rerouted->event_ids;
    rerouted->event_ids = (struct map){};
    MAP_FOREACH (const struct repeat, repeat, &rerouted->repeats)
        if (!find_open_account(repeat))
            free(map_remove(&rerouted->repeats, MAP_KEY_OF(repeat)));
    if (rerouted->old_event_ids.count > 0 || rerouted->repeats.count > 0)
        timer_start(rerouted->prune_timer, PRUNE_INTERVAL_MS);
}

struct rerouted *rerouted_create(uv_loop_t *loop)
{
    struct rerouted *rerouted = memory_new(sizeof *rerouted);
    rerouted->prune_timer = timer_new(loop, prune_entries, rerouted);
    return rerouted;
}

void rerouted_destroy(struct rerouted *rerouted)
{
    map_free(&rerouted->event_ids, nullptr);
    map_free(&rerouted->old_event_ids, nullptr);
    map_free(&rerouted->repeats, free);
    timer_free(rerouted->prune_timer);
    free(rerouted);
}

void rerouted_add_event(struct rerouted *rerouted, struct span event_id)
{
    map_put(&rerouted->event_ids, event_id, rerouted);
    timer_ensure_started(rerouted->prune_timer, PRUNE_INTERVAL_MS);
}

void rerouted_record_queued(struct rerouted *rerouted, struct destination_status *status,
                            const struct delivery *deliveries, size_t count)
{
    if (rerouted->event_ids.count == 0 && rerouted->old_event_ids.count == 0)
        return;
    for (const struct delivery *delivery = deliveries; delivery < deliveries + count; delivery++) {
        if (!map_get(&rerouted->event_ids, delivery->event.id) &&
            !map_get(&rerouted->old_event_ids, delivery->event.id))
            continue;
        struct repeat *repeat = memory_new(sizeof *repeat);
        *repeat = (struct repeat){status, delivery->number};
        struct occurrence_id id = get_webhook_id(delivery);
        free(map_put(&rerouted->repeats, occurrence_id_span(&id), repeat));
    }
}

void rerouted_record_moved(struct rerouted *rerouted, struct delivery_number old_number, const struct delivery *moved)
{
    struct repeat *repeat = find_repeat(rerouted, moved);
    if (repeat && span_equals(MAP_KEY(repeat->number), MAP_KEY(old_number)))
        repeat->number = moved->number;
}

bool rerouted_has_waiting_repeat(const struct rerouted *rerouted, const struct delivery *delivery)
{
    const struct repeat *repeat = find_repeat(rerouted, delivery);
    if (!repeat || span_equals(MAP_KEY(repeat->number), MAP_KEY(delivery->number)))
        return false;
    const struct epoch_account *account = find_open_account(repeat);
    return account && !ranges_contain(&account->missing, repeat->number.value);
}
