#include "webr-worker/sync/sync_server.h"

#include <sys/param.h>

#include "common/core/broker/connect.h"
#include "common/core/broker/topology.h"
#include "common/core/match/router.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/list.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"
#include "common/lib/metrics/metrics.h"
#include "webr-worker/sync/sync_call.h"

enum { TICK_INTERVAL_MS = 100 };

struct pending_sync_request {
    struct sync_server *server;
    struct buffer storage;
    struct span reply_to, correlation_id;
    struct sync_request request;
    int64_t deadline_ms;    /* steady time */
    struct sync_call *call; /* NULL while the request waits for a newer model */
    struct timer *deadline_timer;
    LIST_ENTRY(pending_sync_request) entries;
};

struct sync_server {
    struct worker_context *worker;
    struct broker_connection *connection;
    struct channel *requests, *spare_requests, *responses;
    struct router *router;
    LIST_HEAD(, pending_sync_request) pending_requests;
    struct buffer encoded;
    struct timer *tick_timer;
    int64_t last_tick_ms, previous_tick_ms; /* steady time */
    uint64_t response_count, failed_count;
    void (*drained)(void *context);
    void *drain_context;
};

static void free_pending_request(struct pending_sync_request *pending)
{
    sync_call_cancel(pending->call);
    timer_free(pending->deadline_timer);
    buffer_free(&pending->storage);
    free(pending);
}

static void on_response(void *context, const struct sync_response *answer)
{
    struct pending_sync_request *pending = context;
    struct sync_server *server = pending->server;
    buffer_clear(&server->encoded);
    sync_response_encode(&server->encoded, answer);
    struct message message = {.routing_key = pending->reply_to,
                              .correlation_id = pending->correlation_id,
                              .body = buffer_span(&server->encoded),
                              .is_transient = true};
    channel_publish(server->responses, &message, nullptr, nullptr);
    broker_connection_flush(server->connection);
    server->response_count++;
    server->failed_count += answer->is_failure;
    if (answer->is_failure)
        log_warning("the SYNC event %.*s is answered with %d: %.*s", SPAN_PRINT(pending->request.event.name),
                    answer->status, SPAN_PRINT(answer->body));
    LIST_REMOVE(pending, entries);
    free_pending_request(pending);
    if (server->drained && LIST_EMPTY(&server->pending_requests))
        server->drained(server->drain_context);
}

static void reject_request(struct pending_sync_request *pending, int status, const char *cause)
{
    on_response(pending, &(struct sync_response){.status = status, .is_failure = true, .body = span_of(cause)});
}

static void on_deadline(void *context)
{
    reject_request(context, SYNC_TIMED_OUT, "there was no answer within sync_timeout");
}

static void route_request(struct pending_sync_request *pending)
{
    struct sync_server *server = pending->server;
    const struct event *event = &pending->request.event;
    if (!live_config_has_version(server->worker->daemon->live_config, pending->request.registry_version))
        return;
    const struct route_match *matches;
    size_t count = router_match(server->router, event, &matches);
    if (count > 1)
        log_error("the SYNC event %.*s matches both %s and %s; the first answers. Make their filters exclusive",
                  SPAN_PRINT(event->name), matches[0].subscription->label, matches[1].subscription->label);
    if (clock_get_steady_ms() >= pending->deadline_ms)
        on_deadline(pending);
    else if (count == 0 || matches[0].subscription->kind != EVENT_SYNC)
        reject_request(pending, SYNC_NO_MATCH, "no active subscription matches this event");
    else if (matches[0].failure)
        reject_request(pending, SYNC_SCRIPT_FAILED, matches[0].failure);
    else
        sync_call_start(&pending->call, server->worker, matches[0].subscription, &pending->request,
                        pending->deadline_ms, on_response, pending);
}

static void record_tick(void *context)
{
    struct sync_server *server = context;
    server->previous_tick_ms = server->last_tick_ms;
    server->last_tick_ms = clock_get_steady_ms();
    timer_start(server->tick_timer, TICK_INTERVAL_MS);
}

/* The broker expires a request that is still queued, but not one in the socket buffer of a suspended process. So the
 * timeout of a request that is read just after a stall of the event loop counts from the start of that stall. */
static int64_t estimate_arrival_ms(const struct sync_server *server, int64_t now_ms)
{
    return MIN(now_ms, server->previous_tick_ms + TICK_INTERVAL_MS + TICK_INTERVAL_MS);
}

static void on_message(void *context, const struct message *message)
{
    struct sync_server *server = context;
    struct pending_sync_request *pending = memory_new(sizeof *pending);
    pending->server = server;
    wire_add_bytes(&pending->storage, message->reply_to);
    wire_add_bytes(&pending->storage, message->correlation_id);
    buffer_add(&pending->storage, message->body);
    struct wire_reader copy = {buffer_span(&pending->storage), false};
    pending->reply_to = wire_read_bytes(&copy);
    pending->correlation_id = wire_read_bytes(&copy);
    LIST_INSERT_HEAD(&server->pending_requests, pending, entries);
    if (!sync_request_decode(copy.rest, &pending->request)) {
        reject_request(pending, SYNC_SCRIPT_FAILED,
                       "the worker cannot read the request; run one release of all the programs");
        return;
    }
    pending->deadline_timer = timer_new(server->worker->daemon->loop, on_deadline, pending);
    int64_t now_ms = clock_get_steady_ms();
    pending->deadline_ms = estimate_arrival_ms(server, now_ms) + pending->request.timeout_ms;
    timer_start(pending->deadline_timer, pending->deadline_ms - now_ms);
    route_request(pending);
}

static void on_prepare_requests(void *, struct channel *channel)
{
    channel_declare_queue(channel, &topology_sync);
    /* Consumes without acknowledgements, so a request whose worker crashes is never run again. */
    channel_consume(channel, TOPOLOGY_SYNC, 0);
}

static void on_prepare_spare(void *, struct channel *channel)
{
    channel_declare_queue(channel, &(struct queue){.name = TOPOLOGY_SYNC_SPARE, .kind = QUEUE_AUTO_DELETE});
    channel_consume(channel, TOPOLOGY_SYNC_SPARE, 0);
}

static void consume_spare_queue(void *context)
{
    static const struct channel_handlers handlers = {.prepare = on_prepare_spare, .message = on_message};
    struct sync_server *server = context;
    if (!server->spare_requests)
        server->spare_requests = channel_create(server->connection, &handlers, server);
}

static void on_requests_lost(void *context, int code, const char *)
{
    if (code == CHANNEL_NOT_FOUND)
        consume_spare_queue(context);
}

static void close_spare_queue(void *context)
{
    struct sync_server *server = context;
    channel_destroy(server->spare_requests);
    server->spare_requests = nullptr;
}

/* Requests are consumed only once the response channel is ready. */
static void on_responses_ready(void *context)
{
    static const struct channel_handlers handlers = {.prepare = on_prepare_requests,
                                                     .ready = close_spare_queue,
                                                     .message = on_message,
                                                     .lost = on_requests_lost,
                                                     .slow = consume_spare_queue};
    struct sync_server *server = context;
    if (!server->requests && !server->drained)
        server->requests = channel_create(server->connection, &handlers, server);
}

static bool has_sync_event(const struct model *model)
{
    for (size_t i = 0; i < model->event_type_count; i++)
        if (model->event_types[i].kind == EVENT_SYNC)
            return true;
    return false;
}

void sync_server_update_model(struct sync_server *server)
{
    static const struct channel_handlers handlers = {.ready = on_responses_ready, .is_unconfirmed = true};
    const struct model *model = worker_context_get_model(server->worker);
    if (!server->connection && !has_sync_event(model))
        return;
    if (!server->connection) {
        server->connection = connect_to_broker(server->worker->daemon->loop, &model->brokers[0], "SYNC");
        server->responses = channel_create(server->connection, &handlers, server);
        server->tick_timer = timer_new(server->worker->daemon->loop, record_tick, server);
        server->last_tick_ms = clock_get_steady_ms();
        record_tick(server);
    }
    router_destroy(server->router);
    server->router = router_create(model);
    LIST_FOREACH_SAFE (pending, &server->pending_requests, entries) {
        if (!pending->call)
            route_request(pending);
    }
}

struct sync_server *sync_server_create(struct worker_context *worker)
{
    struct sync_server *server = memory_new(sizeof *server);
    server->worker = worker;
    sync_server_update_model(server);
    return server;
}

void sync_server_destroy(struct sync_server *server)
{
    if (!server)
        return;
    LIST_FOREACH_SAFE (pending, &server->pending_requests, entries)
        free_pending_request(pending);
    close_spare_queue(server);
    channel_destroy(server->requests);
    channel_destroy(server->responses);
    broker_connection_destroy(server->connection);
    router_destroy(server->router);
    timer_free(server->tick_timer);
    buffer_free(&server->encoded);
    free(server);
}

void sync_server_drain(struct sync_server *server, void (*drained)(void *context), void *context)
{
    channel_destroy(server->requests);
    server->requests = nullptr;
    close_spare_queue(server);
    server->drained = drained;
    server->drain_context = context;
    if (LIST_EMPTY(&server->pending_requests))
        drained(context);
}

bool sync_server_is_ready(const struct sync_server *server)
{
    const struct channel *requests = server->spare_requests ? server->spare_requests : server->requests;
    return !server->connection || (requests && channel_is_ready(requests));
}

void sync_server_add_metrics(const struct sync_server *server, struct buffer *out)
{
    metrics_add(out, "webr_worker_sync_answers_total", "SYNC requests answered.", (double)server->response_count);
    metrics_add(out, "webr_worker_sync_failures_total", "SYNC requests that no subscription answered.",
                (double)server->failed_count);
}
