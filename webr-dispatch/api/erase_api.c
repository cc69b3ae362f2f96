/* erase_api.c: erases one event, and reports what still holds a copy. */
#include "common/lib/base/memory.h"
#include "common/lib/json/writer.h"
#include "common/lib/log/log.h"
#include "webr-dispatch/api/event_lookup.h"
#include "webr-dispatch/api/operations_api.h"
#include "webr-dispatch/recorder/eraser.h"

struct erase_call {
    struct admin_call *call;
    struct event_outcome *outcome;
    size_t deleted_file_count;
};

static void add_copy_location(struct buffer *out, const char *kind, struct span subscriber, const char *detail)
{
    json_write_raw(out, nullptr, "{");
    json_write_text(out, "kind", span_of(kind));
    json_write_text_or_null(out, "subscriber", subscriber);
    json_write_text(out, "detail", span_of(detail));
    json_write_close(out, "}");
}

static bool add_dead_letter(void *context, const struct listed_dead_letter *listed)
{
    AUTO_FREE char *detail = memory_format("the dead letter %.*s has a copy; discard it, then erase again",
                                           SPAN_PRINT(occurrence_id_span(&listed->id)));
    add_copy_location(context, "dead_letter", listed->letter.destination, detail);
    return true;
}

/* A dead letter may be listed before its outcome has reached the history. */
static bool is_in_backlog(struct operations *ops, const struct event_outcome *outcome,
                          const struct delivery_outcome *delivery)
{
    struct occurrence_id id = delivery_get_webhook_id(outcome->event.id, delivery->route, delivery->generation);
    AUTO_BUFFER letter_event_id = {};
    struct error error;
    bool is_dead = dead_index_find_event(ops->dead_index, occurrence_id_span(&id), &letter_event_id, &error) &&
                   letter_event_id.size > 0;
    return (delivery->state == DELIVERY_STATE_WAITING || delivery->state == DELIVERY_STATE_RETRYING) && !is_dead;
}

static void add_copies(struct buffer *out, struct operations *ops, const struct event_outcome *outcome)
{
    const struct delivery_outcome *delivery;
    for (size_t i = 0; (delivery = fifo_at(&outcome->deliveries, i)); i++)
        if (is_in_backlog(ops, outcome, delivery))
            add_copy_location(out, "backlog", delivery->destination,
                              "the event is not yet delivered, and will be sent whole; erase again afterwards");
    AUTO_BUFFER ids = {};
    json_write_raw(&ids, nullptr, "[");
    json_write_text(&ids, nullptr, outcome->event.id);
    json_write_close(&ids, "]");
    struct error error;
    if (!dead_index_check_complete(ops->dead_index, &error) ||
        !dead_index_visit(ops->dead_index, &(struct dead_letter_selection){.ids = buffer_span(&ids)}, add_dead_letter,
                          out, &error))
        add_copy_location(out, "unknown", SPAN_ABSENT, error.text);
}

static void on_announced(void *context, bool is_confirmed)
{
    const struct erase_call *erase = context;
    struct buffer out = {};
    json_write_raw(&out, nullptr, "{");
    json_write_text(&out, "id", erase->outcome->event.id);
    json_write_number(&out, "deleted_files", (int64_t)erase->deleted_file_count);
    json_write_raw(&out, "copies", "[");
    add_copies(&out, erase->call->context, erase->outcome);
    json_write_close(&out, "]");
    json_write_raw(&out, "unverified", "[");
    add_copy_location(&out, "dispatchers", SPAN_ABSENT,
                      is_confirmed
                          ? "other dispatchers, if any, erase their copies when they read the journal; one that stays "
                            "down for more than 25 hours does not"
                          : "the broker has not confirmed the request to other dispatchers; erase again");
    add_copy_location(
        &out, "queues", SPAN_ABSENT,
        "a pull:// or queue:// queue, or a queue bound to an exchange, holds the event until it is consumed");
    add_copy_location(
        &out, "broker", SPAN_ABSENT,
        "RabbitMQ keeps delivered messages in its files until it reclaims them, and the journal keeps the start "
        "of each endpoint's reply and what scripts logged for at least 25 hours");
    add_copy_location(&out, "logs", SPAN_ABSENT,
                      "the worker's log keeps what a script or an endpoint's error reply quoted");
    add_copy_location(
        &out, "outbox", SPAN_ABSENT,
        "gerouter removes forwarded events from its files once its outbox is empty; an event that it set aside "
        "stays in set-aside/");
    add_copy_location(&out, "quarantine", SPAN_ABSENT,
                      "gerouter's and the worker's *.damaged-* files, if any, stay until you delete them");
    json_write_close(&out, "]}");
    event_outcome_destroy(erase->outcome);
    operations_reply(erase->call, &out);
}

static void on_erased(void *context, const char *failure, size_t deleted_file_count)
{
    struct erase_call *erase = context;
    const struct operations *ops = erase->call->context;
    if (failure) {
        event_outcome_destroy(erase->outcome);
        admin_call_fail(erase->call, 503, "cannot erase the event: %s", failure);
        return;
    }
    erase->deleted_file_count = deleted_file_count;
    journal_write(ops->daemon->journal, &(struct record){.kind = RECORD_ERASED,
                                                         .occurrence_id = erase->outcome->event.id,
                                                         .accepted_ms = erase->outcome->event.accepted_ms});
    journal_commit(ops->daemon->journal, on_announced, erase);
}

static void on_found(struct admin_call *call, struct event_trace *trace)
{
    const struct operations *ops = call->context;
    struct erase_call *erase = arena_new(&call->arena, sizeof *erase);
    *erase = (struct erase_call){.call = call, .outcome = trace->outcome};
    trace->outcome = nullptr;
    const struct event *event = &erase->outcome->event;
    log_info("%s erases event %.*s", call->user, SPAN_PRINT(event->id));
    eraser_start(&(struct erase_request){ops->history, ops->dead_index, ops->daemon->directory, event->id,
                                         event->accepted_ms, on_erased, erase});
}

static void find_event(struct admin_call *call)
{
    event_lookup_start(call, span_of(call->parameters[0]), on_found);
}

const struct api_route erase_api_routes[] = {
    {"DELETE", "/api/v1/history/{id}", ACCESS_ADMIN, DIALECT_NATIVE, find_event,
     .summary = "Remove one event's body and headers", .prepare = operations_refresh_dead_letters},
    {},
};
