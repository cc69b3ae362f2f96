/* dead_letter_api.c: lists, replays and discards dead letters. */
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "webr-dispatch/api/operations_api.h"
#include "webr-dispatch/history/preview.h"
#include "webr-dispatch/tasks/dead_letter_task.h"

enum { MAX_BYTES_READ = 32 << 20 };
/* How long a request waits for an index that is being rebuilt. */
enum { REBUILD_TIMEOUT_MS = 8000, REBUILD_POLL_MS = 100 };

struct dead_letter_page {
    size_t remaining_count, bytes_read;
    struct buffer out, last_rank;
    bool has_more;
};

static bool add_dead_letter(void *context, const struct listed_dead_letter *listed)
{
    struct dead_letter_page *page = context;
    const struct dead_letter *letter = &listed->letter;
    const struct event *event = &letter->delivery.event;
    struct buffer *out = &page->out;
    page->has_more = page->remaining_count == 0 || page->bytes_read > MAX_BYTES_READ;
    if (page->has_more)
        return false;
    json_write_raw(out, nullptr, "{");
    json_write_text(out, "id", occurrence_id_span(&listed->id));
    json_write_text(out, "event_id", event->id);
    json_write_text(out, "event", event->name);
    json_write_text_or_null(out, "subscriber", letter->destination);
    json_write_text_or_null(out, "subscription", letter->delivery.route);
    json_write_time(out, "accepted", event->accepted_ms);
    AUTO_BUFFER preview = {};
    json_write_text_or_null(out, "preview", preview_format(event, &preview));
    json_write_text(out, "state", span_of(listed->is_replaying ? "replaying" : "dead"));
    json_write_text(out, "deadLetterReason", letter->reason);
    json_write_number(out, "deliveryAttempts", letter->attempts);
    json_write_text_or_null(out, "lastDeliveryOutcome", letter->last_outcome);
    json_write_time(out, "publishTime", event->accepted_ms);
    json_write_time(out, "lastDeliveryAttemptTime", letter->last_attempt_ms);
    json_write_close(out, "}");
    buffer_set(&page->last_rank, listed->rank);
    page->remaining_count--;
    page->bytes_read += event->body.size;
    return true;
}

static struct dead_letter_selection read_selection(struct api_args *args)
{
    struct extent times = api_args_get_times(args, "since", "until");
    return (struct dead_letter_selection){.destination = api_args_get_text(args, "subscriber"),
                                          .since_ms = times.min,
                                          .until_ms = times.max > 0 ? times.max : 1};
}

/* This function and start_dead_letter_task return false, without responding, if the index cannot be read. */
static bool list_dead_letters(struct admin_call *call, struct error *error)
{
    struct operations *ops = call->context;
    struct api_args args = {.call = call};
    struct dead_letter_selection selection = read_selection(&args);
    struct dead_letter_page page = {.remaining_count = api_args_get_limit(&args)};
    if (!api_args_validate(&args))
        return true;
    int64_t total = dead_index_count(ops->dead_index, &selection);
    json_write_raw(&page.out, nullptr, "{");
    json_write_number(&page.out, "total", total);
    json_write_raw(&page.out, "items", "[");
    selection.after = api_args_get_text(&args, "cursor");
    bool is_read = dead_index_visit(ops->dead_index, &selection, add_dead_letter, &page, error) &&
                   (total != DEAD_INDEX_UNKNOWN || error_set(error, "cannot count the dead letters in dead.db"));
    json_write_close(&page.out, "]");
    json_write_text_or_null(&page.out, "next", page.has_more ? buffer_span(&page.last_rank) : SPAN_ABSENT);
    json_write_close(&page.out, "}");
    buffer_free(&page.last_rank);
    if (is_read)
        operations_reply(call, &page.out);
    else
        buffer_free(&page.out);
    return is_read;
}

struct dead_letter_id_check {
    struct operations *ops; /* NULL unless the action is a replay */
    struct map found;
    struct error error;
};

static bool check_dead_letter(void *context, const struct listed_dead_letter *listed)
{
    struct dead_letter_id_check *check = context;
    map_put(&check->found, occurrence_id_span(&listed->id), check);
    map_put(&check->found, listed->letter.delivery.event.id, check);
    return !check->ops || dead_letter_task_get_target(check->ops, listed, &check->error) != REPLAY_TARGET_NONE;
}

/* Returns 200 if every id exists and allows `action`, or 503 with `error` set if the index cannot be read. For any
 * other status, the response has been sent. */
static int check_ids(struct admin_call *call, enum dead_letter_action action, json_object *ids, struct error *error)
{
    struct operations *ops = call->context;
    struct dead_letter_id_check check = {.ops = action == DEAD_LETTER_ACTION_REPLAY ? ops : nullptr};
    bool is_read = dead_index_visit(ops->dead_index, &(struct dead_letter_selection){.ids = json_dom_format(ids)},
                                    check_dead_letter, &check, error);
    int status = !is_read ? 503 : check.error.text[0] ? 409 : 200;
    for (size_t i = 0; status == 200 && i < json_dom_count(ids); i++) {
        struct span id = span_of(json_object_get_string(json_dom_get_item(ids, i)));
        if (!map_get(&check.found, id)) {
            error_set(&check.error, "there is no dead letter \"%.*s\"", SPAN_PRINT(id));
            status = 404;
        }
    }
    map_free(&check.found, nullptr);
    if (status != 200 && is_read)
        admin_call_fail(call, status, "%s", check.error.text);
    return status;
}

/* Responds with 404 for an unknown name. A removed subscriber that still has dead letters counts as known. */
static bool require_subscriber(struct admin_call *call, struct span name)
{
    struct operations *ops = call->context;
    bool is_known = !name.data || model_find_destination(operations_get_model(ops), name) ||
                    dead_index_count_by_destination(ops->dead_index, name) != 0;
    if (!is_known)
        admin_call_fail(call, 404, "there is no subscriber \"%.*s\"", SPAN_PRINT(name));
    return is_known;
}

static bool start_dead_letter_task(struct admin_call *call, struct error *error)
{
    enum dead_letter_action action = span_ends_with(span_of(call->route->path), SPAN("replay"))
                                         ? DEAD_LETTER_ACTION_REPLAY
                                         : DEAD_LETTER_ACTION_DISCARD;
    struct api_args args;
    if (!api_args_from_body(&args, call, "ids, all, subscriber, since, until, dry_run"))
        return true;
    struct dead_letter_selection selection = read_selection(&args);
    bool is_dry_run = api_args_get_bool(&args, "dry_run");
    json_object *ids = json_dom_get_member(args.body, "ids");
    if (ids && !json_object_is_type(ids, json_type_array))
        api_args_reject(&args, "ids must be a list");
    if (ids && json_dom_count(ids) == 0)
        ids = nullptr;
    if (api_args_get_bool(&args, "all") == (ids != nullptr))
        api_args_reject(&args, "give either ids, or all: true");
    if (!api_args_validate(&args) || !require_subscriber(call, selection.destination) ||
        (!is_dry_run && !operations_require_broker(call)))
        return true;
    int status = ids ? check_ids(call, action, ids, error) : 200;
    if (status != 200)
        return status != 503;
    selection.ids = ids ? json_dom_format(ids) : SPAN_ABSENT;
    const struct task *task = dead_letter_task_start(call->context, action, &selection, is_dry_run);
    if (task)
        operations_reply_with_task(call, task);
    return task || error_set(error, "cannot count the dead letters in dead.db");
}

struct pending_call {
    struct admin_call *call;
    int64_t deadline_ms;
};

static void try_handle_call(void *context, bool)
{
    struct pending_call *pending = context;
    struct admin_call *call = pending->call;
    struct operations *ops = call->context;
    struct error error;
    if (dead_index_check_complete(ops->dead_index, &error) &&
        (strcmp(call->route->method, "GET") == 0 ? list_dead_letters : start_dead_letter_task)(call, &error))
        return;
    if (clock_get_steady_ms() < pending->deadline_ms && broker_connection_is_alive(ops->daemon->reader) &&
        !ops->is_draining)
        waiters_add(ops->waiters, REFRESH_DEAD_LETTERS, REBUILD_POLL_MS, try_handle_call, pending);
    else
        admin_call_fail(call, 503, "%s", error.text);
}

static void handle_call(struct admin_call *call)
{
    struct pending_call *pending = arena_new(&call->arena, sizeof *pending);
    *pending = (struct pending_call){call, clock_get_steady_ms() + REBUILD_TIMEOUT_MS};
    try_handle_call(pending, false);
}

#define SELECTION_SCHEMA                                                                                               \
    "{\"type\":\"object\",\"properties\":{\"ids\":{\"type\":\"array\",\"items\":{\"type\":\"string\"}},"               \
    "\"all\":{\"type\":\"boolean\"},\"subscriber\":{\"type\":\"string\"}," TIME_RANGE_SCHEMA "}}"

const struct api_route dead_letter_api_routes[] = {
    {"GET", "/api/v1/dead", ACCESS_VIEWER, DIALECT_NATIVE, handle_call,
     .summary = "Dead letters, in their original order", .query = "subscriber, since, until, limit, cursor",
     .prepare = operations_refresh_dead_letters},
    {"POST", "/api/v1/dead/replay", ACCESS_ADMIN, DIALECT_NATIVE, handle_call,
     .summary = "Start a task that queues dead letters again", .body_schema = SELECTION_SCHEMA,
     .prepare = operations_refresh_dead_letters},
    /* A discard needs to know which queues have a worker. */
    {"POST", "/api/v1/dead/discard", ACCESS_ADMIN, DIALECT_NATIVE, handle_call,
     .summary = "Start a task that removes dead letters", .body_schema = SELECTION_SCHEMA,
     .prepare = operations_refresh_status},
    {},
};
