#include "common/core/config/subscriptions.h"

#include <inttypes.h>

#include "common/core/config/entries.h"
#include "common/core/event/pattern.h"
#include "common/core/filter/filter.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"

enum { GROUP_HASH_BYTES = 8 };

struct subscription_candidate {
    struct model_builder *builder;
    const struct parsed_subscription *parsed;
    struct subscription *subscription;
    const struct event_type *event; /* set only for a QUEUE or SYNC event */
    const char *group_name;         /* EVENT@HASH, if `event` is set */
};

static const struct node *get_node(const struct subscription_candidate *candidate, const char *key)
{
    return node_get_member_or_map(candidate->parsed->entry.node, key);
}

static bool fail_at_key(const struct subscription_candidate *candidate, const char *key, const char *message)
{
    return node_fail(get_node(candidate, key), &candidate->builder->error, "%s", message);
}

static bool assign_name(struct subscription_candidate *candidate)
{
    struct model_builder *builder = candidate->builder;
    struct subscription *subscription = candidate->subscription;
    struct config_entry entry = candidate->parsed->entry;
    if (!entry.identity.name)
        entry.identity.name = entry.registration ? model_storage_format(builder->storage, "%" PRId64, entry.identity.id)
                                                 : subscription->events.items[0];
    subscription->label =
        model_storage_format(builder->storage, "%s/%s", subscription->subscriber->identity.name, entry.identity.name);
    const struct subscription *other = model_find_subscription(builder->model, span_of(subscription->label));
    return other ? model_builder_fail_duplicate(builder, &entry, "this subscriber's subscription", &other->identity)
                 : model_builder_assign_id(builder, &entry, subscription->label, &subscription->identity);
}

static const char *get_schema_conflict(enum schema input, enum schema delivery)
{
    if (delivery == SCHEMA_NONE)
        return nullptr;
    if (input == SCHEMA_NONE)
        return "the event is not an Event Grid topic; give it an input_schema, or remove this";
    if (input == SCHEMA_CLOUD_EVENTS && delivery != SCHEMA_CLOUD_EVENTS)
        return "CloudEvents cannot be converted to another schema; use CloudEventSchemaV1_0";
    if (input == SCHEMA_EVENT_GRID && delivery == SCHEMA_CUSTOM)
        return "the topic's input is not custom; use EventGridSchema or CloudEventSchemaV1_0";
    return nullptr;
}

static bool resolve_events(struct subscription_candidate *candidate)
{
    struct subscription *subscription = candidate->subscription;
    for (size_t i = 0; i < subscription->events.count; i++) {
        const char *pattern = subscription->events.items[i];
        if (!model_builder_check_event(candidate->builder, node_get_item(get_node(candidate, "event"), i), pattern))
            return false;
        if (pattern_has_wildcard(span_of(pattern)))
            continue;
        const struct event_type *event = model_find_event_type(candidate->builder->model, span_of(pattern));
        const char *problem =
            get_schema_conflict(event ? event->input_schema : SCHEMA_NONE, subscription->delivery_schema);
        if (problem)
            return fail_at_key(candidate, "delivery_schema", problem);
        if (!event || event->kind == EVENT_TOPIC)
            continue;
        if (subscription->events.count > 1)
            return fail_at_key(candidate, "event",
                               "a QUEUE or SYNC event cannot be in a list; give it its own subscription");
        candidate->event = event;
        subscription->kind = event->kind;
    }
    return true;
}

static bool resolve_publishers(const struct subscription_candidate *candidate)
{
    struct model_builder *builder = candidate->builder;
    const struct model *model = builder->model;
    struct string_list *publishers = &candidate->subscription->publishers;
    const char **names = arena_new(&builder->storage->arena, publishers->count * sizeof *names);
    for (size_t i = 0; i < publishers->count; i++) {
        const struct publisher *publisher = model_find_publisher(model, span_of(publishers->items[i]));
        names[i] = publisher ? publisher->identity.name : publishers->items[i];
        if (publisher || map_get(&builder->gerrits, span_of(names[i])))
            continue;
        struct spelling_suggestion suggestion = {.written = names[i]};
        for (size_t j = 0; j < model->publisher_count; j++)
            spelling_suggestion_add_candidate(&suggestion, model->publishers[j].identity.name);
        for (size_t j = 0; j < model->gerrit_count; j++)
            spelling_suggestion_add_candidate(&suggestion, model->gerrits[j].name);
        return model_builder_fail_unknown(builder, node_get_item(get_node(candidate, "publisher"), i), "publisher",
                                          &suggestion);
    }
    publishers->items = names;
    return true;
}

static bool compile_filters_and_script(const struct subscription_candidate *candidate)
{
    struct model_builder *builder = candidate->builder;
    const struct parsed_subscription *parsed = candidate->parsed;
    struct subscription *subscription = candidate->subscription;
    if (parsed->success_filter && (subscription->target != TARGET_HTTP || subscription->kind == EVENT_SYNC))
        return fail_at_key(
            candidate, "success_filter",
            "it tests the reply of a webhook, so it needs an http or https url and an event that is not SYNC");
    return model_builder_compile_filter(builder, get_node(candidate, "success_filter"), LANGUAGE_FILTER,
                                        parsed->success_filter, &subscription->success_filter) &&
           model_builder_compile_filter(builder, get_node(candidate, "filter"), LANGUAGE_FILTER, parsed->filter,
                                        &subscription->filter) &&
           model_builder_compile_filter(builder, get_node(candidate, "eventgrid_filter"), LANGUAGE_GRID_FILTER,
                                        parsed->grid_filter, &subscription->grid_filter) &&
           model_builder_compile_script(builder, model_builder_get_script_node(&parsed->entry), subscription->label,
                                        parsed->script, &subscription->script);
}

static bool resolve_orchestration(const struct subscription_candidate *candidate)
{
    struct model_builder *builder = candidate->builder;
    const char *name = candidate->subscription->address.url + strlen("orch://");
    candidate->subscription->orchestration = map_get(&builder->orchestrations, span_of(name));
    if (candidate->subscription->orchestration)
        return true;
    struct spelling_suggestion suggestion = {.written = name};
    for (size_t i = 0; i < builder->model->script_count; i++)
        spelling_suggestion_add_candidate(&suggestion, builder->scripts[i].identity.name);
    return model_builder_fail_unknown(builder, get_node(candidate, "url"), "script", &suggestion);
}

/* Returns TOPIC/NAME as in the pull URL. It cannot collide with a pull queue's name, which has no slash. */
static struct span make_pull_path(const struct subscription_candidate *candidate, size_t event_index)
{
    AUTO_BUFFER path = {};
    buffer_add_lower_case(&path, span_of(candidate->subscription->events.items[event_index]));
    buffer_add_byte(&path, '/');
    buffer_add_lower_case(&path, span_of(candidate->subscription->identity.name));
    return span_of(arena_copy(&candidate->builder->storage->arena, buffer_span(&path)));
}

static bool resolve_pull(const struct subscription_candidate *candidate)
{
    struct model_builder *builder = candidate->builder;
    struct subscription *subscription = candidate->subscription;
    if (!subscription->subscriber->keys.count)
        return fail_at_key(candidate, "url",
                           "pull:// is served under the subscriber's own key; give the subscriber a key");
    subscription->queue = model_storage_format(builder->storage, "webr.pull.%s.%s",
                                               subscription->subscriber->identity.name, subscription->identity.name);
    const struct subscription *other = map_get(&builder->pull_names, span_of(subscription->queue));
    for (size_t i = 0; !other && i < subscription->events.count; i++) {
        if (pattern_has_wildcard(span_of(subscription->events.items[i])))
            return fail_at_key(candidate, "event",
                               "events are pulled from a topic by its name; name each, with no pattern");
        other = map_get(&builder->pull_names, make_pull_path(candidate, i));
    }
    return !other || node_fail(get_node(candidate, "name"), &builder->error,
                               "%s is already pulled under this name; give this one another", other->label);
}

static bool resolve_target(const struct subscription_candidate *candidate)
{
    const struct subscription *subscription = candidate->subscription;
    if (subscription->batch_max_events && subscription->kind != EVENT_TOPIC)
        return fail_at_key(candidate, "batch", "QUEUE and SYNC events cannot be batched; remove this");
    if (subscription->must_validate && subscription->kind != EVENT_TOPIC)
        return fail_at_key(candidate, "validate", "only subscriptions to TOPIC events are validated; remove this");
    if (subscription->target == TARGET_HTTP)
        return true;
    if (subscription->target == TARGET_RESPONSE_SCRIPT)
        return subscription->kind == EVENT_SYNC ||
               fail_at_key(candidate, "url", "webr:// answers SYNC events only; name an event with type: sync");
    if (subscription->kind != EVENT_TOPIC)
        return fail_at_key(candidate, "url",
                           "orch://, queue:// and pull:// take TOPIC events only; use an http(s) URL");
    if (subscription->target == TARGET_ORCHESTRATION)
        return resolve_orchestration(candidate);
    return subscription->target != TARGET_PULL || resolve_pull(candidate);
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

char *subscription_format_group_name(const struct subscription *subscription, const char *event_name)
{
    size_t count = subscription->publishers.count;
    const char **sorted = memory_new((count + 1) * sizeof *sorted);
    memcpy((void *)sorted, (const void *)subscription->publishers.items, count * sizeof *sorted);
    qsort((void *)sorted, count, sizeof *sorted, compare_strings);
    AUTO_BUFFER publishers = {};
    for (size_t i = 0; i < count; i++)
        buffer_format(&publishers, "%s/", sorted[i]);
    struct span fields[] = {
        span_of(subscription->filter ? filter_get_canonical_id(subscription->filter) : ""),
        span_of(subscription->header_filter ? subscription->header_filter : ""),
        span_of(subscription->grid_filter ? filter_get_canonical_id(subscription->grid_filter) : ""),
        buffer_span(&publishers)};
    struct sha256 digest = crypto_sha256_fields(fields, COUNT_OF(fields));
    char hash[2 * GROUP_HASH_BYTES + 1] = "";
    crypto_write_hex(hash, span_head(sha256_span(&digest), GROUP_HASH_BYTES));
    free((void *)sorted);
    return memory_format("%s@%s", event_name, hash);
}

static const char *make_group_name(const struct subscription_candidate *candidate)
{
    AUTO_FREE char *name = subscription_format_group_name(candidate->subscription, candidate->event->identity.name);
    return model_storage_format(candidate->builder->storage, "%s", name);
}

static bool is_filtered(const struct subscription *subscription)
{
    return subscription->filter || subscription->header_filter || subscription->grid_filter ||
           subscription->publishers.count;
}

static bool check_sync_conflicts(const struct subscription_candidate *candidate)
{
    struct model_builder *builder = candidate->builder;
    const struct subscription *other = map_get(&builder->sync_filters, span_of(candidate->event->identity.name));
    if (other && (!is_filtered(other) || !is_filtered(candidate->subscription)))
        return node_fail(get_node(candidate, "event"), &builder->error,
                         "conflicts with %s: one subscription answers a SYNC event, so one without a filter must be "
                         "the only one; give each a filter",
                         other->label);
    other = map_get(&builder->sync_filters, span_of(candidate->group_name));
    return !other || node_fail(get_node(candidate, "filter"), &builder->error,
                               "conflicts with %s, which has an equal filter: one subscription answers a SYNC event; "
                               "make the filters differ",
                               other->label);
}

static void inherit_headers(const struct subscription_candidate *candidate)
{
    struct model_builder *builder = candidate->builder;
    struct subscription *subscription = candidate->subscription;
    const struct parsed_subscriber *subscriber =
        map_get(&builder->parsed_subscribers, span_of(subscription->subscriber->identity.name));
    AUTO_BUFFER headers = {};
    struct header header;
    for (struct span rest = subscriber->headers; headers_next(&rest, &header);)
        if (!headers_get(subscription->headers, header.name).data)
            headers_add(&headers, header.name, header.value);
    buffer_add(&headers, subscription->headers);
    subscription->headers = arena_copy_span(&builder->storage->arena, buffer_span(&headers));
}

static void commit_subscription(const struct subscription_candidate *candidate)
{
    struct model_builder *builder = candidate->builder;
    struct subscription *subscription = candidate->subscription;
    model_builder_reserve_id(builder, &subscription->identity);
    inherit_headers(candidate);
    map_put(&builder->storage->subscriptions, span_of(subscription->label), subscription);
    if (subscription->kind == EVENT_SYNC) {
        map_put(&builder->sync_filters, span_of(candidate->event->identity.name), subscription);
        map_put(&builder->sync_filters, span_of(candidate->group_name), subscription);
    } else if (subscription->kind == EVENT_QUEUE) {
        struct destination *group = map_get(&builder->storage->destinations, span_of(candidate->group_name));
        group =
            group ? group : model_builder_add_destination(builder, (struct destination){.name = candidate->group_name});
        group->member_count++;
        group->concurrency += subscription->subscriber->destination->concurrency;
        subscription->group = group;
    } else if (subscription->target == TARGET_PULL) {
        map_put(&builder->pull_names, span_of(subscription->queue), subscription);
        for (size_t i = 0; i < subscription->events.count; i++)
            map_put(&builder->pull_names, make_pull_path(candidate, i), subscription);
    }
    builder->model->subscription_count++;
}

bool subscriptions_add(struct model_builder *builder, const struct config_entry *entry)
{
    const struct parsed_subscription *parsed = (const struct parsed_subscription *)entry;
    struct subscription *subscription = &builder->unsorted[builder->model->subscription_count];
    struct subscription_candidate candidate = {builder, parsed, .subscription = subscription};
    struct subscriber *subscriber =
        entries_find_subscriber(builder, get_node(&candidate, "subscriber"), parsed->subscriber);
    if (!subscriber)
        return false;
    *subscription = parsed->subscription;
    subscription->subscriber = subscriber;
    subscription->is_active &= subscriber->is_active;
    if (!assign_name(&candidate) || !resolve_events(&candidate) || !resolve_publishers(&candidate) ||
        !resolve_target(&candidate) || !compile_filters_and_script(&candidate))
        return false;
    candidate.group_name = candidate.event ? make_group_name(&candidate) : nullptr;
    if (candidate.event && subscription->kind == EVENT_SYNC && !check_sync_conflicts(&candidate))
        return false;
    commit_subscription(&candidate);
    subscriber->subscription_count++;
    return true;
}

static void join_group(struct model_builder *builder, const struct subscription *subscription)
{
    struct destination *group = &builder->destinations[subscription->group - builder->destinations];
    if (!group->members) {
        group->members = arena_new(&builder->storage->arena, group->member_count * sizeof(void *));
        group->member_count = 0;
    }
    ((const struct subscription **)group->members)[group->member_count++] = subscription;
}

void subscriptions_sort_by_subscriber(struct model_builder *builder)
{
    struct model *model = builder->model;
    struct subscription *sorted = arena_new(&builder->storage->arena, model->subscription_count * sizeof *sorted);
    model->subscriptions = sorted;
    for (size_t i = 0, start = 0; i < model->subscriber_count; i++) {
        builder->subscribers[i].subscriptions = sorted + start;
        start += builder->subscribers[i].subscription_count;
        builder->subscribers[i].subscription_count = 0;
    }
    for (size_t i = 0; i < model->subscription_count; i++) {
        struct subscriber *subscriber = &builder->subscribers[builder->unsorted[i].subscriber - builder->subscribers];
        struct subscription *slot = sorted + (subscriber->subscriptions - sorted) + subscriber->subscription_count++;
        *slot = builder->unsorted[i];
        map_put(&builder->storage->subscriptions, span_of(slot->label), slot);
    }
    for (size_t i = 0; i < model->subscription_count; i++)
        if (sorted[i].group)
            join_group(builder, &sorted[i]);
}
