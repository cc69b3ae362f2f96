/* event_trace_api.c: one event's trace: its contents, its deliveries, and why the other subscriptions did not match. */
#include "common/core/journal/script_trace.h"
#include "common/lib/base/memory.h"
#include "webr-dispatch/api/event_json.h"
#include "webr-dispatch/api/event_lookup.h"
#include "webr-dispatch/api/operations_api.h"

static void add_script_trace(struct buffer *out, struct span script_trace)
{
    struct script_trace_entry entry;
    json_write_raw(out, "calls", "[");
    for (struct wire_reader reader = {script_trace, false}; script_trace_read_entry(&reader, &entry);) {
        if (entry.endpoint.size == 0)
            continue;
        json_write_raw(out, nullptr, "{");
        json_write_text(out, "endpoint", entry.endpoint);
        json_write_text(out, "method", entry.method);
        json_write_text(out, "path", entry.text);
        json_write_number_or_null(out, "status", entry.status);
        json_write_close(out, "}");
    }
    json_write_close(out, "]");
    json_write_raw(out, "log", "[");
    for (struct wire_reader reader = {script_trace, false}; script_trace_read_entry(&reader, &entry);)
        if (entry.endpoint.size == 0)
            json_write_text(out, nullptr, entry.text);
    json_write_close(out, "]");
}

static bool add_delivery(struct buffer *out, struct operations *ops, const struct event_outcome *outcome,
                         const struct delivery_outcome *delivery, struct error *error)
{
    struct occurrence_id storage = delivery_get_webhook_id(outcome->event.id, delivery->route, delivery->generation);
    struct span id = occurrence_id_span(&storage), member = SPAN_ABSENT;
    json_write_raw(out, nullptr, "{");
    json_write_text(out, "subscription", delivery->route);
    json_write_text(out, "subscriber", delivery->destination);
    json_write_text(out, "webhook_id", id);
    json_write_bool(out, "replay", delivery->generation != 0);
    json_write_text(out, "state", span_of(delivery_state_get_name(delivery->state)));
    AUTO_BUFFER event_id = {};
    bool is_read = dead_index_find_event(ops->dead_index, id, &event_id, error);
    json_write_text_or_null(out, "dead_letter", event_id.size > 0 ? id : SPAN_ABSENT);
    json_write_number(out, "refused_calls", delivery->refused_call_count);
    json_write_raw(out, "attempts", "[");
    struct span script_trace = SPAN("");
    const struct record *record;
    for (size_t i = 0; (record = fifo_at(&delivery->attempts, i)); i++) {
        if (record->kind == RECORD_SCRIPT_TRACE) {
            script_trace = record->detail;
            continue;
        }
        json_write_raw(out, nullptr, "{");
        event_json_add_outcome(out, record);
        add_script_trace(out, script_trace);
        script_trace = SPAN("");
        json_write_close(out, "}");
        member = record->member.size > 0 ? record->member : member;
    }
    json_write_close(out, "]");
    json_write_text_or_null(out, "member", member);
    json_write_close(out, "}");
    return is_read;
}

static void add_unmatched(struct buffer *out, struct operations *ops, const struct event_outcome *outcome)
{
    const struct model *model = operations_get_model(ops);
    struct map routes = {};
    struct delivery_outcome *delivery;
    for (size_t i = 0; (delivery = fifo_at(&outcome->deliveries, i)); i++)
        map_put(&routes, delivery->route, delivery);
    AUTO_BUFFER explanation = {};
    for (size_t i = 0; i < model->subscription_count && outcome->event.callback_url.size == 0; i++) {
        const struct subscription *subscription = &model->subscriptions[i];
        if (map_get(&routes, span_of(subscription->group ? subscription->group->name : subscription->label)))
            continue;
        buffer_clear(&explanation);
        bool matches_now = router_explain(operations_get_router(ops), subscription, &outcome->event, &explanation);
        if (matches_now)
            buffer_add_text(&explanation,
                            "it would match now, but was missing, inactive or different when the event came");
        json_write_raw(out, nullptr, "{");
        json_write_text(out, "subscription", span_of(subscription->label));
        json_write_text(out, "why", buffer_span(&explanation));
        json_write_bool(out, "matches_now", matches_now);
        json_write_bool(out, "for_other_events",
                        span_starts_with(buffer_span(&explanation), SPAN("it is for the event ")));
        json_write_close(out, "}");
    }
    map_free(&routes, nullptr);
}

static void add_related_events(struct buffer *out, const struct event_trace *trace)
{
    json_write_raw(out, "repeats", "[");
    for (size_t i = 0; i < trace->repeats.count; i++)
        json_write_time(out, nullptr, *fifo_at(&trace->repeats, i));
    json_write_close(out, "]");
    json_write_raw(out, "others", "[");
    for (size_t i = 0; i < trace->others.count; i++)
        json_write_text(out, nullptr, occurrence_id_span(fifo_at(&trace->others, i)));
    json_write_close(out, "]");
}

static void send_trace(struct admin_call *call, struct event_trace *trace)
{
    const struct event_outcome *outcome = trace->outcome;
    struct buffer out = {};
    json_write_raw(&out, nullptr, "{");
    event_json_add_members(&out, outcome);
    json_write_text(&out, "content_type", outcome->event.content_type);
    json_write_headers(&out, "headers", outcome->event.headers);
    event_json_add_body(&out, outcome->event.body);
    add_related_events(&out, trace);
    json_write_raw(&out, "deliveries", "[");
    struct error error;
    for (size_t i = 0; i < outcome->deliveries.count; i++) {
        if (!add_delivery(&out, call->context, outcome, fifo_at(&outcome->deliveries, i), &error)) {
            buffer_free(&out);
            admin_call_fail(call, 503, "%s", error.text);
            return;
        }
    }
    json_write_close(&out, "]");
    json_write_raw(&out, "unmatched", "[");
    add_unmatched(&out, call->context, outcome);
    json_write_close(&out, "]}");
    operations_reply(call, &out);
}

static void find_event(struct admin_call *call)
{
    event_lookup_start(call, span_of(call->parameters[0]), send_trace);
}

const struct api_route event_trace_api_routes[] = {
    {"GET", "/api/v1/history/{id}", ACCESS_VIEWER, DIALECT_NATIVE, find_event,
     .summary = "One event's trace, by its id, digest, number or a webhook-id",
     .prepare = operations_refresh_dead_letters},
    {},
};
