#include "webr-dispatch/registration/registry_writer.h"

#include "common/core/broker/topology.h"
#include "common/core/event/pack.h"
#include "common/lib/amqp/confirmed_publisher.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"
#include "common/lib/metrics/metrics.h"

enum { CHANGE_TIMEOUT_MS = 10000 };

enum registry_write_stage {
    STAGE_IDLE,
    STAGE_CATCHING_UP, /* before a rejection is final, and after a write conflict */
    STAGE_WRITING,
    STAGE_FENCING,
};

/* Allocated in its call's arena. */
struct pending_change {
    TAILQ_ENTRY(pending_change) link;
    struct admin_call *call;
    change_planner *planner;
    int64_t deadline_ms;
};

/* The context of a route's calls. */
struct route_binding {
    struct registry_writer *writer;
    change_planner *planner;
};

struct registry_writer {
    struct daemon *daemon;
    const struct key_usage *key_usage;
    struct arena bindings;
    struct confirmed_publisher *record_publisher, *fence_publisher;
    TAILQ_HEAD(, pending_change) queue;
    /* The remaining members belong to the change at the head of `queue`. */
    enum registry_write_stage stage;
    struct change_set changes;
    struct timer *start_timer, *timeout_timer;
};

static void send_response(struct admin_call *call, struct change_set *changes)
{
    if (changes->status < 400 && changes->version)
        headers_add(&call->headers, SPAN("ETag"), span_of(change_set_format(changes, "\"%s\"", changes->version)));
    if (changes->status >= 400)
        admin_call_fail(call, changes->status, "%s", changes->error.text);
    else if (changes->content_type)
        admin_call_reply_as(call, changes->status, changes->content_type,
                            span_of(json_object_get_string(changes->reply)));
    else
        admin_call_reply(call, changes->status, json_dom_format(changes->reply));
}

static void finish_change(struct registry_writer *writer)
{
    struct pending_change *pending = TAILQ_FIRST(&writer->queue);
    TAILQ_REMOVE(&writer->queue, pending, link);
    if (writer->record_publisher)
        confirmed_publisher_cancel(writer->record_publisher, writer);
    confirmed_publisher_cancel(writer->fence_publisher, writer);
    live_config_await_record(writer->daemon->live_config, 0, nullptr, nullptr);
    timer_stop(writer->timeout_timer);
    writer->stage = STAGE_IDLE;
    timer_start(writer->start_timer, 0);
    send_response(pending->call, &writer->changes);
    change_set_free(&writer->changes);
}

static void fail_change(struct registry_writer *writer, const char *cause)
{
    change_set_fail(&writer->changes, 503, "%s", cause);
    finish_change(writer);
}

static void on_fenced(void *context, bool is_confirmed)
{
    if (is_confirmed)
        finish_change(context);
}

/* Only a failure matters here: success is detected by reading the record back. */
static void on_written(void *context, bool is_confirmed)
{
    if (!is_confirmed)
        fail_change(context, "the change exceeds the broker's message size limit, so nothing was changed");
}

static void attempt_change(struct registry_writer *writer, bool is_current);

static void on_caught_up(void *context, bool is_current)
{
    struct registry_writer *writer = context;
    if (is_current && clock_get_steady_ms() < TAILQ_FIRST(&writer->queue)->deadline_ms)
        attempt_change(writer, true);
    else
        fail_change(writer, "timed out waiting for the broker, so nothing was changed; try again later");
}

static void catch_up(struct registry_writer *writer)
{
    writer->stage = STAGE_CATCHING_UP;
    timer_stop(writer->timeout_timer);
    live_config_await_current(writer->daemon->live_config, on_caught_up, writer);
}

/* A fence is an empty pack. The active dispatcher routes nothing after it until its own model has this version. */
static void send_fence(struct registry_writer *writer)
{
    AUTO_BUFFER pack = {};
    pack_start(&pack, live_config_get_model(writer->daemon->live_config)->registry_version);
    writer->stage = STAGE_FENCING;
    timer_start(writer->timeout_timer, CHANGE_TIMEOUT_MS);
    confirmed_publisher_send(writer->fence_publisher,
                             &(struct message){.content_type = SPAN(PACK_CONTENT_TYPE), .body = buffer_span(&pack)},
                             on_fenced, writer);
}

static void on_read_back(void *context, bool is_applied)
{
    struct registry_writer *writer = context;
    const struct admin_call *call = TAILQ_FIRST(&writer->queue)->call;
    confirmed_publisher_cancel(writer->record_publisher, writer);
    if (is_applied) {
        log_info("%s changed the registrations: %.*s %.*s", call->user, SPAN_PRINT(call->request->method),
                 SPAN_PRINT(call->request->path));
        send_fence(writer);
    } else {
        catch_up(writer);
    }
}

static void write_change(struct registry_writer *writer)
{
    const struct change_set *changes = &writer->changes;
    struct registry_change change = {crypto_get_random_number(), changes->snapshot->model->registry_version,
                                     changes->now_ms, changes->edits, changes->edit_count};
    AUTO_BUFFER record = {};
    registry_encode_change(&record, &change);
    /* Created lazily: RabbitMQ 3.10 drops a consumer's connection if another channel is creating its stream. */
    if (!writer->record_publisher)
        writer->record_publisher =
            confirmed_publisher_create(writer->daemon->loop, writer->daemon->writer, &topology_registry);
    writer->stage = STAGE_WRITING;
    timer_start(writer->timeout_timer, CHANGE_TIMEOUT_MS);
    live_config_await_record(writer->daemon->live_config, change.token, on_read_back, writer);
    confirmed_publisher_send(writer->record_publisher, &(struct message){.body = buffer_span(&record)}, on_written,
                             writer);
}

static void init_change_set(struct change_set *changes, const struct registry_writer *writer,
                            const struct admin_call *call)
{
    const struct live_config *live_config = writer->daemon->live_config;
    change_set_free(changes);
    change_set_init(changes, live_config_get_file(live_config), live_config_get_snapshot(live_config),
                    clock_get_wall_ms());
    changes->registry_secret = live_config_get_secret(live_config);
    changes->key_usage = writer->key_usage;
    changes->is_viewer = call->is_viewer;
    for (enum registration_kind kind = 0; kind < REGISTRATION_KIND_COUNT; kind++)
        changes->last_ids[kind] =
            registry_get_last_id(replica_get_registry(live_config_get_replica(live_config)), kind);
}

/* A write detects a stale snapshot by itself. Any other outcome first requires a snapshot known to be current. */
static void attempt_change(struct registry_writer *writer, bool is_current)
{
    struct pending_change *pending = TAILQ_FIRST(&writer->queue);
    struct change_set *changes = &writer->changes;
    init_change_set(changes, writer, pending->call);
    bool is_valid = pending->planner(pending->call, changes) && change_set_validate(changes);
    if (is_valid && changes->edit_count > 0 && broker_connection_is_blocked(writer->daemon->writer))
        fail_change(writer, "an alarm blocks the broker, so nothing was changed; try again later");
    else if (is_valid && changes->edit_count > 0 && (is_current || broker_connection_is_alive(writer->daemon->writer)))
        write_change(writer);
    else if (!is_current)
        catch_up(writer);
    else if (is_valid)
        send_fence(writer); /* the earlier call that made this change may not have sent its fence */
    else
        finish_change(writer);
}

static void on_start(void *context)
{
    struct registry_writer *writer = context;
    const struct pending_change *pending = TAILQ_FIRST(&writer->queue);
    if (!pending || writer->stage != STAGE_IDLE)
        return;
    if (clock_get_steady_ms() < pending->deadline_ms)
        attempt_change(writer, false);
    else
        fail_change(writer, "timed out waiting for earlier changes, so nothing was changed; try again later");
}

static void on_timeout(void *context)
{
    struct registry_writer *writer = context;
    fail_change(writer,
                writer->stage == STAGE_FENCING
                    ? "the change was made, but the broker has not confirmed that the next event will see it"
                    : "the broker has not confirmed the change, which may still take effect; check before retrying");
}

struct registry_writer *registry_writer_create(struct daemon *daemon, const struct key_usage *key_usage)
{
    replica_enable_writing(live_config_get_replica(daemon->live_config));
    struct registry_writer *writer = memory_new(sizeof *writer);
    writer->daemon = daemon;
    writer->key_usage = key_usage;
    TAILQ_INIT(&writer->queue);
    writer->start_timer = timer_new(daemon->loop, on_start, writer);
    writer->timeout_timer = timer_new(daemon->loop, on_timeout, writer);
    writer->fence_publisher = confirmed_publisher_create(daemon->loop, daemon->writer, &topology_dispatch);
    return writer;
}

void registry_writer_destroy(struct registry_writer *writer)
{
    if (!writer)
        return;
    live_config_await_record(writer->daemon->live_config, 0, nullptr, nullptr);
    confirmed_publisher_destroy(writer->record_publisher);
    confirmed_publisher_destroy(writer->fence_publisher);
    timer_free(writer->start_timer);
    timer_free(writer->timeout_timer);
    change_set_free(&writer->changes);
    arena_free(&writer->bindings);
    free(writer);
}

void registry_writer_add_metrics(const struct registry_writer *writer, struct buffer *out)
{
    const struct config_snapshot *snapshot = live_config_get_snapshot(writer->daemon->live_config);
    size_t rejected_count = 0;
    for (size_t kind = 0; kind < REGISTRATION_KIND_COUNT; kind++)
        rejected_count += snapshot->rejections[kind].count;
    metrics_add(out, "webr_registry_version", "The version of the registrations in use.",
                (double)snapshot->model->registry_version);
    metrics_add(out, "webr_registrations_left_out", "Registrations that do not fit the configuration file.",
                (double)rejected_count);
}

static void enqueue_change(struct admin_call *call)
{
    const struct route_binding *binding = call->context;
    const char *body = call->route->body_schema;
    if (body && strcmp(body, TEXT_BODY_SCHEMA) != 0 && !admin_call_parse_body(call))
        return;
    struct pending_change *pending = arena_new(&call->arena, sizeof *pending);
    *pending = (struct pending_change){
        .call = call, .planner = binding->planner, .deadline_ms = clock_get_steady_ms() + CHANGE_TIMEOUT_MS};
    TAILQ_INSERT_TAIL(&binding->writer->queue, pending, link);
    timer_ensure_started(binding->writer->start_timer, 0);
}

static void serve_read(void *context, bool)
{
    struct admin_call *call = context;
    const struct route_binding *binding = call->context;
    struct change_set changes = {};
    init_change_set(&changes, binding->writer, call);
    binding->planner(call, &changes);
    send_response(call, &changes);
    change_set_free(&changes);
}

static void read_when_current(struct admin_call *call)
{
    const struct daemon *daemon = ((const struct route_binding *)call->context)->writer->daemon;
    if (broker_connection_is_alive(daemon->reader))
        live_config_await_current(daemon->live_config, serve_read, call);
    else
        serve_read(call, false);
}

void registry_writer_add_route(struct registry_writer *writer, struct admin_listener *listener,
                               const struct registration_route *definition, enum api_dialect dialect, const void *data)
{
    struct route_binding *binding = arena_new(&writer->bindings, sizeof *binding);
    *binding = (struct route_binding){writer, definition->planner};
    bool is_read = strcmp(definition->method, "GET") == 0;
    struct api_route route = {.method = definition->method,
                              .path = definition->path,
                              .access = is_read ? ACCESS_VIEWER : ACCESS_ADMIN,
                              .dialect = dialect,
                              .handle = is_read ? read_when_current : enqueue_change,
                              .summary = definition->summary,
                              .body_schema = definition->body_schema,
                              .data = data};
    admin_listener_add_routes(listener, (struct api_route[]){route, {}}, binding);
}
