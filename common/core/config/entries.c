#include "common/core/config/entries.h"

#include <inttypes.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"

enum { CALLBACK_CONCURRENCY = 16 };

static bool add_brokers(struct model_builder *builder, const struct setting_list *list)
{
    const struct parsed_broker *parsed = list->items;
    struct broker *brokers = arena_new(&builder->storage->arena, list->count * sizeof *brokers);
    builder->model->brokers = brokers;
    builder->model->broker_count = list->count;
    for (size_t i = 0; i < list->count; i++) {
        brokers[i] = parsed[i].broker;
        if (map_put(&builder->brokers, span_of(brokers[i].name), &brokers[i]))
            return model_builder_fail_duplicate(builder, &parsed[i].entry, "the broker", nullptr);
    }
    return true;
}

static const struct broker *find_broker(struct model_builder *builder, const struct parsed_gerrit *parsed)
{
    const struct model *model = builder->model;
    if (!parsed->broker)
        return model->brokers;
    const struct broker *broker = map_get(&builder->brokers, span_of(parsed->broker));
    if (broker)
        return broker;
    struct spelling_suggestion suggestion = {.written = parsed->broker};
    for (size_t i = 0; i < model->broker_count; i++)
        spelling_suggestion_add_candidate(&suggestion, model->brokers[i].name);
    model_builder_fail_unknown(builder, node_get_member_or_map(parsed->entry.node, "broker"), "broker", &suggestion);
    return nullptr;
}

bool entries_add_brokers_and_gerrits(struct model_builder *builder, const struct parsed_file *file)
{
    if (!add_brokers(builder, &file->brokers))
        return false;
    const struct parsed_gerrit *parsed = file->gerrits.items;
    struct gerrit *gerrits = arena_new(&builder->storage->arena, file->gerrits.count * sizeof *gerrits);
    builder->model->gerrits = gerrits;
    builder->model->gerrit_count = file->gerrits.count;
    for (size_t i = 0; i < file->gerrits.count; i++) {
        gerrits[i] = parsed[i].gerrit;
        gerrits[i].broker = find_broker(builder, &parsed[i]);
        if (!gerrits[i].broker)
            return false;
        if (map_put(&builder->gerrits, span_of(gerrits[i].name), &gerrits[i]))
            return model_builder_fail_duplicate(builder, &parsed[i].entry, "the Gerrit", nullptr);
    }
    return true;
}

bool entries_add_event(struct model_builder *builder, const struct config_entry *entry)
{
    const char *name = entry->identity.name;
    const struct event_type *other = model_find_event_type(builder->model, span_of(name));
    if (other)
        return model_builder_fail_duplicate(builder, entry, "the event", &other->identity);
    struct event_type *event = &builder->event_types[builder->model->event_type_count];
    *event = ((const struct parsed_event_type *)entry)->event;
    if (!model_builder_assign_id(builder, entry, name, &event->identity))
        return false;
    model_builder_reserve_id(builder, &event->identity);
    model_storage_index_event_type(builder->storage, event);
    builder->model->event_type_count++;
    return true;
}

static void add_callback_subscriber(struct model_builder *builder, const struct publisher *publisher)
{
    struct model_storage *storage = builder->storage;
    struct identity identity = publisher->identity;
    identity.name = model_storage_format(storage, CALLBACKS_PREFIX "%s", identity.name);
    identity.display_json = "{}";
    struct subscriber *subscriber = arena_new(&storage->arena, sizeof *subscriber);
    struct subscription *subscription = arena_new(&storage->arena, sizeof *subscription);
    struct destination destination = {identity.name, subscriber, .concurrency = CALLBACK_CONCURRENCY};
    *subscriber = (struct subscriber){.identity = identity,
                                      .is_active = true,
                                      .destination = model_builder_add_destination(builder, destination),
                                      .subscriptions = subscription,
                                      .subscription_count = 1};
    *subscription = (struct subscription){.identity = identity,
                                          .label = identity.name,
                                          .subscriber = subscriber,
                                          .is_active = true,
                                          .method = "POST",
                                          .allow_urls = publisher->callback_urls,
                                          .timeout_ms = 30 * SECOND_MS};
    map_put(&storage->subscribers, span_of(identity.name), subscriber);
    map_put(&storage->subscriptions, span_of(identity.name), subscription);
}

static bool check_publisher(struct model_builder *builder, const struct config_entry *entry,
                            const struct publisher *publisher)
{
    for (size_t i = 0; i < publisher->keys.count; i++) {
        /* Publishers that sign requests may share a secret, because the URL identifies the publisher. */
        const struct publisher *other = map_get(&builder->publisher_keys, span_of(publisher->keys.items[i]));
        if (other && (other->auth == AUTH_KEY || publisher->auth == AUTH_KEY))
            return node_fail(
                node_get_item(node_get_member_or_map(entry->node, "key"), i), &builder->error,
                "the publisher \"%s\" has the same key, and a key must identify one publisher; give each its own",
                other->identity.name);
    }
    for (size_t i = 0; i < publisher->events.count; i++)
        if (!model_builder_check_event(builder, node_get_item(node_get_member_or_map(entry->node, "events"), i),
                                       publisher->events.items[i]))
            return false;
    return true;
}

bool entries_add_publisher(struct model_builder *builder, const struct config_entry *entry)
{
    struct model_storage *storage = builder->storage;
    struct span name = span_of(entry->identity.name);
    const struct publisher *other = model_find_publisher(builder->model, name);
    if (other || map_get(&builder->gerrits, name))
        return model_builder_fail_duplicate(builder, entry, other ? "the publisher" : "the Gerrit",
                                            other ? &other->identity : nullptr);
    struct publisher *publisher = &builder->publishers[builder->model->publisher_count];
    *publisher = ((const struct parsed_publisher *)entry)->publisher;
    if (!model_builder_assign_id(builder, entry, name.data, &publisher->identity) ||
        !check_publisher(builder, entry, publisher))
        return false;
    struct span id = span_of(model_storage_format(storage, "%" PRId64, publisher->identity.id));
    if (model_find_publisher(builder->model, id))
        return node_fail(node_get_member_or_map(entry->node, "id"), &builder->error,
                         "another publisher has this id as its name; change one of them");
    model_builder_reserve_id(builder, &publisher->identity);
    map_put(&storage->publishers, name, publisher);
    map_put(&storage->publishers, id, publisher);
    for (size_t i = 0; i < publisher->keys.count; i++)
        map_put(&builder->publisher_keys, span_of(publisher->keys.items[i]), publisher);
    if (publisher->callback_urls.count)
        add_callback_subscriber(builder, publisher);
    builder->model->publisher_count++;
    return true;
}

void entries_declare_script(struct model_builder *builder, const struct config_entry *entry)
{
    struct span name = span_of(entry->identity.name);
    if (map_get(&builder->parsed_scripts, name))
        return;
    map_put(&builder->parsed_scripts, name, (void *)entry);
    struct span fields[] = {sha256_span(&builder->library_digest), name,
                            span_of(((const struct parsed_script *)entry)->source)};
    builder->library_digest = crypto_sha256_fields(fields, COUNT_OF(fields));
}

bool entries_add_script(struct model_builder *builder, const struct config_entry *entry)
{
    const char *name = entry->identity.name;
    const struct config_entry *first = map_get(&builder->parsed_scripts, span_of(name));
    if (first != entry)
        return model_builder_fail_duplicate(builder, entry, "the script", &first->identity);
    struct named_script *script = &builder->scripts[builder->model->script_count];
    script->source = ((const struct parsed_script *)entry)->source;
    const struct script *compiled;
    if (!model_builder_assign_id(builder, entry, name, &script->identity) ||
        !model_builder_compile_script(builder, model_builder_get_script_node(entry), name, script->source, &compiled))
        return false;
    model_builder_reserve_id(builder, &script->identity);
    map_put(&builder->orchestrations, span_of(name), (void *)compiled);
    builder->model->script_count++;
    return true;
}

bool entries_add_endpoint(struct model_builder *builder, const struct config_entry *entry)
{
    const char *name = entry->identity.name;
    const struct endpoint *other = model_find_endpoint(builder->model, span_of(name));
    if (other)
        return model_builder_fail_duplicate(builder, entry, "the endpoint", &other->identity);
    struct endpoint *endpoint = &builder->endpoints[builder->model->endpoint_count];
    *endpoint = ((const struct parsed_endpoint *)entry)->endpoint;
    if (!model_builder_assign_id(builder, entry, name, &endpoint->identity))
        return false;
    model_builder_reserve_id(builder, &endpoint->identity);
    map_put(&builder->storage->endpoints, span_of(name), endpoint);
    builder->model->endpoint_count++;
    return true;
}

bool entries_add_subscriber(struct model_builder *builder, const struct config_entry *entry)
{
    const struct parsed_subscriber *parsed = (const struct parsed_subscriber *)entry;
    const char *name = entry->identity.name;
    const struct subscriber *other = model_find_subscriber(builder->model, span_of(name));
    if (other)
        return model_builder_fail_duplicate(builder, entry, "the subscriber", &other->identity);
    struct subscriber *subscriber = &builder->subscribers[builder->model->subscriber_count];
    *subscriber = parsed->subscriber;
    bool is_ordered = !parsed->order_by || !span_equals_any_case(span_trim(span_of(parsed->order_by)), SPAN("none"));
    struct destination destination = {name, subscriber, .concurrency = parsed->concurrency, .is_ordered = is_ordered};
    if (!model_builder_assign_id(builder, entry, name, &subscriber->identity) ||
        !model_builder_compile_filter(builder, node_get_member_or_map(entry->node, "order_by"), LANGUAGE_KEY,
                                      is_ordered ? parsed->order_by : nullptr, &destination.order_by))
        return false;
    model_builder_reserve_id(builder, &subscriber->identity);
    subscriber->destination = model_builder_add_destination(builder, destination);
    map_put(&builder->storage->subscribers, span_of(name), subscriber);
    map_put(&builder->parsed_subscribers, span_of(name), (void *)parsed);
    builder->model->subscriber_count++;
    return true;
}

struct subscriber *entries_find_subscriber(struct model_builder *builder, const struct node *node, const char *name)
{
    struct subscriber *subscriber = map_get(&builder->storage->subscribers, span_of(name));
    if (subscriber)
        return subscriber;
    struct spelling_suggestion suggestion = {.written = name};
    for (size_t i = 0; i < builder->model->subscriber_count; i++)
        spelling_suggestion_add_candidate(&suggestion, builder->subscribers[i].identity.name);
    model_builder_fail_unknown(builder, node, "subscriber", &suggestion);
    return nullptr;
}

bool entries_add_pause(struct model_builder *builder, const struct config_entry *entry)
{
    struct subscriber *subscriber =
        entries_find_subscriber(builder, node_get_member_or_map(entry->node, "name"), entry->identity.name);
    if (subscriber)
        subscriber->is_paused = true;
    return subscriber != nullptr;
}
