#include "webr-worker/worker.h"

#include "common/core/api/json_response.h"
#include "common/lib/base/memory.h"
#include "common/lib/http/route_table.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"
#include "common/lib/metrics/metrics.h"
#include "webr-worker/ledger/rebuilder.h"
#include "webr-worker/sync/sync_server.h"

struct worker {
    struct daemon *daemon;
    struct worker_context *context;
    struct rebuilder *rebuilder;
    struct consumer_set *consumers;
    struct sync_server *sync_server;
    struct http_server *listener; /* or NULL */
    struct http_route_table route_table;
    struct timer *requeue_timer;
    int undrained_count;
};

bool worker_parse_shard(const char *text, struct shard *shard)
{
    struct span count = span_of(text), index = span_split(&count, '/');
    if (!span_to_unsigned(index, &shard->index) || !span_to_unsigned(count, &shard->count) || shard->count == 0 ||
        shard->index > shard->count)
        return false;
    shard->index %= shard->count;
    return true;
}

static void respond_metrics(const struct worker *worker, struct http_request *request)
{
    AUTO_BUFFER text = {};
    metrics_add(&text, "webr_worker_broker_up", "1 while it is connected to the broker.",
                broker_connection_is_alive(worker->daemon->reader));
    metrics_add(&text, "webr_worker_large_bodies_bytes",
                "Bodies in flight, beyond the 256 KiB that each subscriber may always have.",
                (double)worker->context->budget.loaded_size);
    consumer_set_add_metrics(worker->consumers, &text);
    sync_server_add_metrics(worker->sync_server, &text);
    http_respond(request, &(struct http_response){200, METRICS_CONTENT_TYPE, .body = buffer_span(&text)});
}

static void respond_liveness(const struct worker *, struct http_request *request)
{
    http_respond(request, &(struct http_response){200, "text/plain", .body = SPAN("ok\n")});
}

static void respond_health(const struct worker *worker, struct http_request *request)
{
    bool is_connected = broker_connection_is_alive(worker->daemon->reader);
    size_t queue_count = consumer_set_count_queues(worker->consumers);
    size_t ready_count = is_connected ? consumer_set_count_ready_queues(worker->consumers) : 0;
    const char *other_cause = !is_connected                                ? "; no connection to the broker"
                              : !sync_server_is_ready(worker->sync_server) ? "; not consuming SYNC requests"
                                                                           : "";
    if (ready_count == queue_count && !*other_cause) {
        respond_liveness(worker, request);
        return;
    }
    AUTO_FREE char *text =
        memory_format("worker not ready: consuming %zu of %zu queues%s", ready_count, queue_count, other_cause);
    json_response_send_webr_error(request, 503, text);
}

static const struct worker_route {
    const char *path;
    void (*respond)(const struct worker *worker, struct http_request *request);
} routes[] = {{"/healthz", respond_health}, {"/livez", respond_liveness}, {"/metrics", respond_metrics}};

static void on_request(void *context, struct http_request *request)
{
    struct worker *worker = context;
    const struct worker_route *route = http_route_table_find(&worker->route_table, request->method, request->path).data;
    if (route)
        route->respond(worker, request);
    else
        json_response_send_webr_error(request, 404, "this listener has /healthz, /livez and /metrics");
}

static void on_refusal(void *, struct http_request *request, int status, const char *cause)
{
    json_response_send_webr_error(request, status, cause);
}

static bool update_listener(struct worker *worker, struct error *error)
{
    static const struct http_server_handlers handlers = {.request = on_request, .refuse = on_refusal};
    const struct listener_options *options =
        &live_config_get_model(worker->daemon->live_config)->settings.worker.listener;
    if (options->host && worker->listener)
        return http_server_update(worker->listener, options, error);
    http_server_destroy(worker->listener);
    worker->listener =
        options->host ? http_server_create(worker->daemon->loop, options, &handlers, worker, error) : nullptr;
    return !options->host || worker->listener;
}

/* Each consumer checks whether its held packs are still usable, as it does after a model change. */
static void requeue_damaged_packs(void *context)
{
    struct worker *worker = context;
    consumer_set_update_model(worker->consumers);
}

static void handle_spill_damage(void *context, const char *cause)
{
    struct worker *worker = context;
    AUTO_FREE char *detail = memory_format("%s; the backlog is fetched from the broker again", cause);
    journal_report_damage(worker->daemon->journal, "webr-worker", detail);
    timer_ensure_started(worker->requeue_timer, 0);
}

static void stop_worker(void *state)
{
    AUTO_FREE struct worker *worker = state;
    http_server_destroy(worker->listener);
    http_route_table_free(&worker->route_table);
    sync_server_destroy(worker->sync_server);
    consumer_set_destroy(worker->consumers);
    timer_free(worker->requeue_timer);
    rebuilder_destroy(worker->rebuilder);
    worker_context_destroy(worker->context);
}

static void *start_worker(struct daemon *daemon, void *arguments, struct error *error)
{
    struct worker *worker = memory_new(sizeof *worker);
    *worker = (struct worker){.daemon = daemon, .context = worker_context_create(daemon, error)};
    if (!worker->context || !update_listener(worker, error)) {
        stop_worker(worker);
        return nullptr;
    }
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        http_route_table_add(&worker->route_table, nullptr, routes[i].path, &routes[i]);
    worker->requeue_timer = timer_new(daemon->loop, requeue_damaged_packs, worker);
    worker->context->budget.damaged = handle_spill_damage;
    worker->context->budget.damage_context = worker;
    worker_state_set_journal(worker->context->state_db, daemon->journal);
    worker->rebuilder = rebuilder_create(daemon, worker->context->ledger);
    worker->consumers = consumer_set_create(worker->context, *(const struct shard *)arguments);
    worker->sync_server = sync_server_create(worker->context);
    return worker;
}

static void on_model_changed(void *state)
{
    struct worker *worker = state;
    struct error error;
    worker_context_update_model(worker->context);
    consumer_set_update_model(worker->consumers);
    sync_server_update_model(worker->sync_server);
    if (!update_listener(worker, &error)) {
        log_error("cannot apply worker.listen; keeping the previous listener: %s", error.text);
        heartbeat_fail_reload(worker->daemon->heartbeat, error.text);
    }
}

static void on_part_drained(void *context)
{
    struct worker *worker = context;
    if (--worker->undrained_count == 0)
        daemon_finish(worker->daemon, 0);
}

static void drain_worker(void *state)
{
    struct worker *worker = state;
    worker->undrained_count = 2;
    consumer_set_drain(worker->consumers, on_part_drained, worker);
    sync_server_drain(worker->sync_server, on_part_drained, worker);
}

static void fill_report(void *state, struct service_report *report)
{
    struct worker *worker = state;
    const char *failure = ledger_get_failure(worker->context->ledger);
    if (failure)
        report_add_problem(report, "ledger_failing", "the ledger cannot be written, so deliveries will wait: %s",
                           failure);
}

const struct service worker_service = {
    "worker", true, start_worker, on_model_changed, drain_worker, stop_worker, .fill_report = fill_report};
