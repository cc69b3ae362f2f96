#include "webr-dispatch/service.h"

#include "common/lib/base/memory.h"
#include "common/lib/metrics/metrics.h"
#include "webr-dispatch/admin/admin_listener.h"
#include "webr-dispatch/api/backup_api.h"
#include "webr-dispatch/api/operations_api.h"
#include "webr-dispatch/api/playground.h"
#include "webr-dispatch/console/console.h"
#include "webr-dispatch/registration/registration_api.h"
#include "webr-dispatch/routing/dispatcher.h"
#include "webr-dispatch/tasks/dead_letter_task.h"

struct dispatch_components {
    struct daemon *daemon;
    struct dispatcher *dispatcher;
    struct admin_listener *listener;
    struct registry_writer *registry_writer;
    struct operations *operations;
    struct playground *playground;
    int draining_count;
};

static void report_liveness(struct admin_call *call)
{
    admin_call_reply(call, 200, SPAN("{\"status\":\"ok\"}"));
}

static void report_health(struct admin_call *call)
{
    const struct dispatch_components *components = call->context;
    if (dispatcher_is_healthy(components->dispatcher))
        report_liveness(call);
    else
        admin_call_fail(call, 503, "events cannot be routed now: a broker is unreachable or blocks publishing");
}

static void write_metrics(struct admin_call *call)
{
    const struct dispatch_components *components = call->context;
    AUTO_BUFFER text = {};
    dispatcher_add_metrics(components->dispatcher, &text);
    admin_listener_add_metrics(components->listener, &text);
    registry_writer_add_metrics(components->registry_writer, &text);
    operations_add_metrics(components->operations, &text);
    admin_call_reply_as(call, 200, METRICS_CONTENT_TYPE, buffer_span(&text));
}

static void refresh_for_metrics(struct admin_call *call)
{
    const struct dispatch_components *components = call->context;
    operations_await_refresh(components->operations, REFRESH_STATUS, call);
}

static const struct api_route routes[] = {
    {"GET", "/healthz", ACCESS_ANYONE, DIALECT_NATIVE, report_health, .summary = "Whether events can be routed"},
    {"GET", "/livez", ACCESS_ANYONE, DIALECT_NATIVE, report_liveness, .summary = "Whether the process answers"},
    {"GET", "/metrics", ACCESS_VIEWER, DIALECT_NATIVE, write_metrics, .summary = "Metrics, as Prometheus's text",
     .prepare = refresh_for_metrics},
    {},
};

static const struct api_route *const operations_routes[] = {
    playground_routes,  addresses_api_routes,   dependents_api_routes, status_api_routes, daemon_api_routes,
    history_api_routes, event_trace_api_routes, journal_api_routes,    inbox_api_routes,  dead_letter_api_routes,
    control_api_routes, backup_api_routes,      erase_api_routes};

static void stop_service(void *state)
{
    AUTO_FREE struct dispatch_components *components = state;
    if (components->operations)
        backup_api_cancel(components->operations);
    operations_destroy(components->operations);
    playground_destroy(components->playground);
    registry_writer_destroy(components->registry_writer);
    dispatcher_destroy(components->dispatcher);
    admin_listener_destroy(components->listener);
}

static void *start_service(struct daemon *daemon, void *, struct error *error)
{
    struct dispatch_components *components = memory_new(sizeof *components);
    components->daemon = daemon;
    components->listener = admin_listener_create(daemon->loop, daemon->live_config, error);
    components->operations = components->listener ? operations_create(daemon, error) : nullptr;
    if (!components->operations) {
        stop_service(components);
        return nullptr;
    }
    struct dispatcher_observer observer = recorder_create_observer(components->operations->recorder);
    components->dispatcher = dispatcher_create(daemon, &observer);
    operations_attach_dispatcher(components->operations, components->dispatcher);
    dead_letter_task_start_resend_timer(components->operations);
    components->playground = playground_create(components->operations);
    for (size_t i = 0; i < COUNT_OF(operations_routes); i++)
        admin_listener_add_routes(components->listener, operations_routes[i], components->operations);
    components->registry_writer =
        registry_writer_create(daemon, recorder_get_parts(components->operations->recorder).key_usage);
    admin_listener_add_routes(components->listener, routes, components);
    native_api_add_routes(components->listener, components->registry_writer);
    key_api_add_routes(components->listener, components->registry_writer);
    webr_api_add_routes(components->listener, components->registry_writer);
    topic_api_add_routes(components->listener, components->registry_writer);
    event_subscription_api_add_routes(components->listener, components->registry_writer);
    console_add_routes(components->listener);
    return components;
}

static void on_model_changed(void *state)
{
    struct dispatch_components *components = state;
    dispatcher_apply_model(components->dispatcher);
    struct error error;
    if (!admin_listener_apply_model(components->listener, &error))
        heartbeat_fail_reload(components->daemon->heartbeat, error.text);
    operations_apply_model(components->operations);
}

static void on_component_drained(void *context)
{
    struct dispatch_components *components = context;
    if (--components->draining_count == 0)
        daemon_finish(components->daemon, 0);
}

static void drain_service(void *state)
{
    struct dispatch_components *components = state;
    components->draining_count = 2;
    operations_drain(components->operations);
    admin_listener_drain(components->listener, on_component_drained, components);
    dispatcher_drain(components->dispatcher, on_component_drained, components);
}

const struct service dispatch_service = {.directory_name = "dispatch",
                                         .needs_suite = true,
                                         .start_process = start_service,
                                         .model_changed = on_model_changed,
                                         .drain = drain_service,
                                         .stop_process = stop_service};
