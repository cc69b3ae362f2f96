#include "common/core/match/router.h"

#include "common/core/event/pattern.h"
#include "common/core/match/match_result.h"
#include "common/core/match/name_index.h"
#include "common/lib/base/arena.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/vector.h"

struct router {
    const struct model *model;
    struct filter_index_entry *entries; /* one per subscription; the router owns the header filters */
    struct name_index *name_index;
    uint64_t *group_generations; /* per destination, the last generation in which it matched */

    /* State for the current event. */
    uint64_t generation;
    const struct event *event;
    const struct event_type *type;
    struct filter_input *input;
    struct buffer envelope;
    filter_id_vector candidates;
    VECTOR(struct route_match) matches;
    struct arena strings;
};

/* The caller destroys the entry's header filter. */
static struct filter_index_entry create_entry(const struct subscription *subscription, size_t index)
{
    struct filter_index_entry entry = {index,
                                       {[FILTER] = subscription->filter, [GRID_FILTER] = subscription->grid_filter}};
    if (subscription->header_filter)
        entry.filters[HEADER_FILTER] =
            filter_compile_header(SPAN("FILTER_STRING"), span_of(subscription->header_filter));
    return entry;
}

struct router *router_create(const struct model *model)
{
    struct router *router = memory_new(sizeof *router);
    router->model = model_retain(model);
    router->entries = memory_new((model->subscription_count + 1) * sizeof *router->entries);
    for (size_t i = 0; i < model->subscription_count; i++)
        router->entries[i] = create_entry(&model->subscriptions[i], i);
    router->name_index = name_index_create(model, router->entries);
    router->group_generations = memory_new((model->destination_count + 1) * sizeof *router->group_generations);
    router->input = filter_input_create();
    return router;
}

void router_destroy(struct router *router)
{
    if (!router)
        return;
    name_index_destroy(router->name_index);
    for (size_t i = 0; i < router->model->subscription_count; i++)
        filter_destroy((struct filter *)router->entries[i].filters[HEADER_FILTER]);
    free(router->entries);
    free(router->group_generations);
    filter_input_destroy(router->input);
    buffer_free(&router->envelope);
    vector_free(&router->candidates);
    vector_free(&router->matches);
    arena_free(&router->strings);
    model_release(router->model);
    free(router);
}

static void set_event(struct router *router, const struct event *event)
{
    router->generation++;
    router->event = event;
    router->type = model_find_event_type(router->model, event->name);
    buffer_clear(&router->envelope);
    filter_input_set(router->input, event->headers, event->body);
}

static void ensure_envelope(struct router *router)
{
    if (router->envelope.size == 0)
        match_result_set_envelope(router->input, router->type, router->event, &router->envelope);
}

static bool matches_kind(const struct router *router, const struct subscription *subscription)
{
    return subscription->kind == (router->type ? router->type->kind : EVENT_TOPIC);
}

static bool matches_name(const struct subscription *subscription, struct span name)
{
    for (size_t i = 0; i < subscription->events.count; i++)
        if (pattern_matches(span_of(subscription->events.items[i]), name))
            return true;
    return false;
}

static bool matches_publisher(const struct subscription *subscription, struct span publisher)
{
    for (size_t i = 0; i < subscription->publishers.count; i++)
        if (span_equals(span_of(subscription->publishers.items[i]), publisher))
            return true;
    return subscription->publishers.count == 0;
}

static const char *serialize_deferred_filters(struct router *router, const struct filter_index_entry *entry)
{
    AUTO_BUFFER filters = {};
    match_result_serialize_filters(entry, &filters);
    return arena_copy(&router->strings, buffer_span(&filters));
}

static void match_subscription(struct router *router, size_t index)
{
    const struct subscription *subscription = &router->model->subscriptions[index];
    const struct destination *group = subscription->group;
    uint64_t *group_generation = group ? &router->group_generations[group - router->model->destinations] : nullptr;
    if (!matches_kind(router, subscription) || !matches_publisher(subscription, router->event->publisher) ||
        (group && *group_generation == router->generation))
        return;
    struct error error;
    const struct filter_index_entry *entry = &router->entries[index];
    struct match_result result = match_result_evaluate(entry, router->input, subscription->kind != EVENT_SYNC, &error);
    if (result.rejecting_filter)
        return;
    struct route_match match = {subscription, group, span_of(group ? group->name : subscription->label), nullptr,
                                nullptr};
    if (group)
        *group_generation = router->generation;
    else if (subscription->kind == EVENT_TOPIC)
        match.destination = subscription->subscriber->destination;
    if (result.is_deferred)
        match.deferred_filters = serialize_deferred_filters(router, entry);
    else if (result.has_failed)
        match.failure = arena_copy(&router->strings, span_of(error.text));
    vector_push(&router->matches, match);
}

static int compare_indexes(const void *a, const void *b)
{
    return (*(const size_t *)a > *(const size_t *)b) - (*(const size_t *)a < *(const size_t *)b);
}

/* The result is sorted and may contain duplicates. */
static size_t find_candidates(struct router *router, const size_t **found)
{
    vector_clear(&router->candidates);
    for (struct name_bucket *const *bucket = name_index_find_buckets(router->name_index, router->event->name); *bucket;
         bucket++) {
        if ((*bucket)->needs_envelope)
            ensure_envelope(router);
        filter_index_add_candidates((*bucket)->filter_index, router->input, &router->candidates);
    }
    size_t *indexes = router->candidates.items;
    size_t count = router->candidates.count, sorted_count = 1;
    while (sorted_count < count && indexes[sorted_count - 1] <= indexes[sorted_count])
        sorted_count++;
    if (sorted_count < count)
        qsort(indexes, count, sizeof *indexes, compare_indexes);
    *found = indexes;
    return count;
}

size_t router_match(struct router *router, const struct event *event, const struct route_match **matches)
{
    set_event(router, event);
    vector_clear(&router->matches);
    arena_free(&router->strings);
    const size_t *indexes;
    size_t count = find_candidates(router, &indexes);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || indexes[i] != indexes[i - 1])
            match_subscription(router, indexes[i]);
    *matches = router->matches.items;
    return router->matches.count;
}

static void add_mismatch(struct buffer *out, const char *prefix, struct string_list expected, struct span actual)
{
    buffer_add_text(out, prefix);
    for (size_t i = 0; i < expected.count; i++)
        buffer_format(out, "%s %s", i ? " or" : "", expected.items[i]);
    buffer_format(out, ", not %.*s", SPAN_PRINT(actual.size ? actual : SPAN("an unnamed one")));
}

static enum filter_result explain_filters(struct router *router, const struct filter_index_entry *entry,
                                          struct buffer *reason)
{
    static const char *const keys[] = {
        [HEADER_FILTER] = "header_filter", [FILTER] = "filter", [GRID_FILTER] = "eventgrid_filter"};
    if (entry->filters[GRID_FILTER])
        ensure_envelope(router);
    struct error error;
    struct match_result result = match_result_evaluate(entry, router->input, false, &error);
    if (result.has_failed)
        buffer_format(reason, "its filter fails: %s", error.text);
    for (size_t i = 0; result.rejecting_filter && i < FILTERS_PER_ENTRY; i++) {
        if (entry->filters[i] == result.rejecting_filter) {
            buffer_format(reason, "%s: ", keys[i]);
            filter_explain(result.rejecting_filter, router->input, reason);
        }
    }
    return result.rejecting_filter ? FILTER_FALSE : result.has_failed ? FILTER_FAILED : FILTER_TRUE;
}

static enum filter_result explain_entry(struct router *router, const struct subscription *subscription,
                                        const struct filter_index_entry *entry, const struct event *event,
                                        struct buffer *reason)
{
    set_event(router, event);
    if (!matches_name(subscription, event->name))
        add_mismatch(reason, "it is for the event", subscription->events, event->name);
    else if (!matches_kind(router, subscription))
        buffer_add_text(reason, "a QUEUE or SYNC event goes only to subscriptions that name it alone");
    else if (!subscription->is_active)
        buffer_add_text(reason, subscription->subscriber->is_active ? "it is inactive" : "its subscriber is inactive");
    else if (!matches_publisher(subscription, event->publisher))
        add_mismatch(reason, "it is for the publisher", subscription->publishers, event->publisher);
    else
        return explain_filters(router, entry, reason);
    return FILTER_FALSE;
}

bool router_explain(struct router *router, const struct subscription *subscription, const struct event *event,
                    struct buffer *reason)
{
    const struct filter_index_entry *entry = &router->entries[subscription - router->model->subscriptions];
    return explain_entry(router, subscription, entry, event, reason) == FILTER_TRUE;
}

enum filter_result router_test_subscription(struct router *router, const struct subscription *subscription,
                                            const struct event *event, struct buffer *reason)
{
    struct filter_index_entry entry = create_entry(subscription, 0);
    enum filter_result result = explain_entry(router, subscription, &entry, event, reason);
    filter_destroy((struct filter *)entry.filters[HEADER_FILTER]);
    return result;
}
