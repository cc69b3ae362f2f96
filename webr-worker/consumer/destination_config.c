#include "webr-worker/consumer/destination_config.h"

#include "common/core/filter/filter.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"

/* A STATE_SUBSCRIPTIONS value is a header list: each subscription's label, with the destination's kind as its value. */
#define GROUP "group"
#define SUBSCRIBER "subscriber"

void destination_config_free(struct destination_config *config)
{
    model_release(config->model);
    free(config->members);
}

static void add_member(struct destination_config *config, const struct subscription *member)
{
    config->members = memory_resize(config->members, (config->member_count + 1) * sizeof(struct subscription *));
    config->members[config->member_count++] = member;
}

static void save_subscriptions(const struct destination_config *config, struct worker_state_db *state_db,
                               struct span destination)
{
    AUTO_BUFFER stored = {};
    struct map current_labels = {};
    struct span kind = config->is_group ? SPAN(GROUP) : SPAN(SUBSCRIBER);
    for (size_t i = 0; i < config->member_count; i++) {
        headers_add(&stored, span_of(config->members[i]->label), kind);
        map_put(&current_labels, span_of(config->members[i]->label), &current_labels);
    }
    /* A group's deliveries name no subscription, so only its latest members matter. */
    struct span previous =
        config->is_group ? SPAN_ABSENT : worker_state_get(state_db, STATE_SUBSCRIPTIONS, destination);
    for (struct header member; headers_next(&previous, &member);)
        if (!map_get(&current_labels, member.name))
            headers_add(&stored, member.name, kind);
    worker_state_set(state_db, STATE_SUBSCRIPTIONS, destination, buffer_span(&stored));
    map_free(&current_labels, nullptr);
}

static void load_from_model(struct destination_config *config, const struct destination *destination)
{
    const struct subscriber *subscriber = destination->subscriber;
    config->is_group = !subscriber;
    config->is_paused = subscriber && subscriber->is_paused;
    config->is_ordered = destination->is_ordered;
    config->order_by = destination->order_by;
    config->concurrency = (size_t)destination->concurrency;
    for (size_t i = 0; subscriber && i < subscriber->subscription_count; i++)
        add_member(config, &subscriber->subscriptions[i]);
    for (size_t i = 0; !subscriber && i < destination->member_count; i++)
        add_member(config, destination->members[i]);
}

static void load_from_state(struct destination_config *config, struct span stored)
{
    for (struct header member; headers_next(&stored, &member);) {
        const struct subscription *subscription = model_find_subscription(config->model, member.name);
        config->is_group = span_equals(member.value, SPAN(GROUP));
        /* A job that was routed as a QUEUE event still goes to one member after the event has become a TOPIC. */
        if (config->is_group && subscription && subscription->kind != EVENT_SYNC) {
            add_member(config, subscription);
            config->concurrency += (size_t)subscription->subscriber->destination->concurrency;
        }
    }
    config->is_retired = true;
    config->is_ordered = !config->is_group;
}

struct destination_config destination_config_load(struct worker_context *worker, struct span destination)
{
    struct destination_config config = {.model = model_retain(worker_context_get_model(worker))};
    const struct destination *found = model_find_destination(config.model, destination);
    if (found) {
        load_from_model(&config, found);
        save_subscriptions(&config, worker->state_db, destination);
    } else {
        load_from_state(&config, worker_state_get(worker->state_db, STATE_SUBSCRIPTIONS, destination));
    }
    config.concurrency += config.concurrency == 0;
    return config;
}

bool destination_config_has_same_lanes(const struct destination_config *config, const struct destination_config *other)
{
    if (config->is_ordered != other->is_ordered || !config->order_by || !other->order_by)
        return config->is_ordered == other->is_ordered && config->order_by == other->order_by;
    return strcmp(filter_get_canonical_id(config->order_by), filter_get_canonical_id(other->order_by)) == 0;
}

bool destination_config_had_route(const struct worker_context *worker, struct span destination, struct span route)
{
    return headers_get(worker_state_get(worker->state_db, STATE_SUBSCRIPTIONS, destination), route).data != nullptr;
}
