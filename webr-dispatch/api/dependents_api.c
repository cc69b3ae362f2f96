/* dependents_api.c: the subscriptions that a change to an endpoint or an event type would affect. */
#include "common/core/event/pattern.h"
#include "common/core/script/script.h"
#include "common/lib/base/memory.h"
#include "webr-dispatch/api/operations_api.h"

/* These two functions return how `subscription` depends on the endpoint or event, or NULL. */

static const char *get_endpoint_dependency(const struct subscription *subscription, const char *endpoint)
{
    bool is_referenced =
        (subscription->script && script_references_endpoint(subscription->script, endpoint)) ||
        (subscription->orchestration && script_references_endpoint(subscription->orchestration, endpoint));
    return is_referenced ? "script" : nullptr;
}

static const char *get_event_dependency(const struct subscription *subscription, struct span event)
{
    const char *dependency = nullptr;
    for (size_t i = 0; i < subscription->events.count; i++) {
        struct span pattern = span_of(subscription->events.items[i]);
        if (!pattern_matches(pattern, event))
            continue;
        if (!pattern_has_wildcard(pattern))
            return "name";
        dependency = "pattern";
    }
    return dependency;
}

static void list_dependents(struct admin_call *call)
{
    const struct model *model = operations_get_model(call->context);
    struct api_args args = {.call = call};
    struct span endpoint = api_args_get_text(&args, "endpoint"), event = api_args_get_text(&args, "event");
    if (!endpoint.data == !event.data)
        api_args_reject(&args, "give exactly one of endpoint and event");
    if (!api_args_validate(&args))
        return;
    struct buffer out = {};
    json_write_raw(&out, nullptr, "{\"items\":[");
    for (size_t i = 0; i < model->subscription_count; i++) {
        const struct subscription *subscription = &model->subscriptions[i];
        const char *dependency = endpoint.data ? get_endpoint_dependency(subscription, endpoint.data)
                                               : get_event_dependency(subscription, event);
        if (!dependency)
            continue;
        json_write_raw(&out, nullptr, "{");
        json_write_text(&out, "subscription", span_of(subscription->label));
        json_write_text(&out, "by", span_of(dependency));
        json_write_close(&out, "}");
    }
    json_write_close(&out, "]}");
    operations_reply(call, &out);
}

const struct api_route dependents_api_routes[] = {
    {"GET", "/api/v1/dependents", ACCESS_VIEWER, DIALECT_NATIVE, list_dependents,
     .summary = "The subscriptions whose scripts call an endpoint, or whose `event` covers an event",
     .query = "endpoint, event"},
    {},
};
