#include "gerouter/http/sync_client.h"

#include <sys/param.h>

#include "common/core/broker/connect.h"
#include "common/core/broker/topology.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/list.h"
#include "common/lib/base/map.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"

#define REPLY_QUEUE "amq.rabbitmq.reply-to"

enum {
    CONNECTION_WAIT_MS = 1000, /* for a connection that is still opening */
    GRACE_MS = 250,            /* for the worker's own timeout report, which has more detail */
};

struct sync_client_call {
    TAILQ_ENTRY(sync_client_call) link;
    struct sync_client *client;
    struct occurrence_id correlation;
    struct buffer request; /* empty once sent */
    int64_t deadline_ms;
    struct timer *timer;
    sync_client_callback *done;
    void *context;
};

struct sync_client {
    struct daemon *daemon;
    struct broker_connection *connection;
    struct channel *channel;
    bool uses_spare;
    struct event_position last_position;
    TAILQ_HEAD(, sync_client_call) calls;
    struct map calls_by_correlation;
};

static bool is_sent(const struct sync_client_call *call)
{
    return call->request.size == 0;
}

static void destroy_call(void *context)
{
    struct sync_client_call *call = context;
    timer_free(call->timer);
    buffer_free(&call->request);
    free(call);
}

static void finish_call(struct sync_client_call *call, const struct sync_response *answer)
{
    TAILQ_REMOVE(&call->client->calls, call, link);
    map_remove(&call->client->calls_by_correlation, occurrence_id_span(&call->correlation));
    call->done(call->context, answer);
    destroy_call(call);
}

static void fail_call(struct sync_client_call *call, int status, const char *cause)
{
    finish_call(call, &(struct sync_response){.status = status, .is_failure = true, .body = span_of(cause)});
}

static void fail_sent_calls(struct sync_client *client, const char *cause)
{
    TAILQ_FOREACH_SAFE (call, &client->calls, link) {
        if (is_sent(call))
            fail_call(call, 503, cause);
    }
}

static void on_timer(void *context)
{
    struct sync_client_call *call = context;
    if (is_sent(call) && !broker_connection_is_blocked(call->client->connection))
        fail_call(call, SYNC_TIMED_OUT, "no worker answered in time; is webr-worker running?");
    else
        fail_call(call, 503, "the broker is unavailable or blocked, and a SYNC event is never stored");
}

static void send_call(struct sync_client_call *call)
{
    struct sync_client *client = call->client;
    int64_t left_ms = call->deadline_ms - clock_get_steady_ms();
    struct message message = {.routing_key = client->uses_spare ? SPAN(TOPOLOGY_SYNC_SPARE) : SPAN(TOPOLOGY_SYNC),
                              .reply_to = SPAN(REPLY_QUEUE),
                              .correlation_id = occurrence_id_span(&call->correlation),
                              .body = buffer_span(&call->request),
                              .expiration_ms = left_ms,
                              .is_transient = true,
                              .is_mandatory = true};
    if (left_ms <= 0 || broker_connection_is_blocked(client->connection) ||
        !channel_publish(client->channel, &message, nullptr, nullptr))
        return;
    broker_connection_flush(client->connection);
    buffer_free(&call->request);
    timer_start(call->timer, left_ms + GRACE_MS);
}

static void on_prepare(void *context, struct channel *channel)
{
    static const struct queue spare = {.name = TOPOLOGY_SYNC_SPARE, .kind = QUEUE_EXISTING};
    const struct sync_client *client = context;
    channel_declare_queue(channel, client->uses_spare ? &spare : &topology_sync);
    channel_consume(channel, REPLY_QUEUE, 0);
}

/* Deducts the time spent waiting for the connection from the request's timeout_ms. */
static void update_request_timeout(struct sync_client_call *call)
{
    struct sync_request request;
    struct buffer updated = {};
    sync_request_decode(buffer_span(&call->request), &request);
    request.timeout_ms = call->deadline_ms - clock_get_steady_ms();
    if (request.timeout_ms <= 0)
        return;
    sync_request_encode(&updated, &request);
    buffer_free(&call->request);
    call->request = updated;
}

static void on_ready(void *context)
{
    struct sync_client *client = context;
    struct sync_client_call *call;
    TAILQ_FOREACH (call, &client->calls, link) {
        if (is_sent(call))
            continue;
        update_request_timeout(call);
        send_call(call);
    }
}

static void on_message(void *context, const struct message *message)
{
    const struct sync_client *client = context;
    struct sync_client_call *call = map_get(&client->calls_by_correlation, message->correlation_id);
    struct sync_response answer;
    if (call && sync_response_decode(message->body, &answer))
        finish_call(call, &answer);
    else if (call)
        fail_call(call, SYNC_SCRIPT_FAILED, "the worker's answer cannot be read; is it of another release?");
}

static void on_lost(void *context, int code, const char *)
{
    struct sync_client *client = context;
    client->uses_spare = code == CHANNEL_NOT_FOUND && !client->uses_spare;
    fail_sent_calls(client, "the broker connection, or its queue " TOPOLOGY_SYNC ", was lost before the answer came");
}

/* RabbitMQ 4 does not respond for a minute about a queue whose node is down. */
static void on_slow(void *context)
{
    struct sync_client *client = context;
    if (broker_connection_is_blocked(client->connection))
        return;
    client->uses_spare = !client->uses_spare;
    channel_restart(client->channel);
}

struct sync_client *sync_client_create(struct daemon *daemon)
{
    static const struct channel_handlers handlers = {.prepare = on_prepare,
                                                     .ready = on_ready,
                                                     .message = on_message,
                                                     .lost = on_lost,
                                                     .slow = on_slow,
                                                     .is_unconfirmed = true};
    struct sync_client *client = memory_new(sizeof *client);
    client->daemon = daemon;
    client->last_position =
        (struct event_position){crypto_get_random_number() | 1, (uint64_t)clock_get_wall_ms() * 1000};
    TAILQ_INIT(&client->calls);
    client->connection =
        connect_to_broker(daemon->loop, &live_config_get_model(daemon->live_config)->brokers[0], "sync");
    client->channel = channel_create(client->connection, &handlers, client);
    return client;
}

void sync_client_destroy(struct sync_client *client)
{
    channel_destroy(client->channel);
    broker_connection_destroy(client->connection);
    map_free(&client->calls_by_correlation, destroy_call);
    free(client);
}

void sync_client_send(struct sync_client *client, const struct event *event, sync_client_callback *done, void *context)
{
    const struct model *model = live_config_get_model(client->daemon->live_config);
    int64_t timeout_ms = model->settings.ingest.sync_timeout_ms;
    client->last_position.sequence++;
    struct sync_client_call *call = memory_new(sizeof *call);
    *call = (struct sync_client_call){.client = client,
                                      .correlation = occurrence_id_from_position(client->last_position),
                                      .deadline_ms = clock_get_steady_ms() + timeout_ms,
                                      .timer = timer_new(client->daemon->loop, on_timer, call),
                                      .done = done,
                                      .context = context};
    struct sync_request request = {timeout_ms, model->registry_version, *event};
    request.event.position = client->last_position;
    if (!event->is_keyed)
        request.event.id = occurrence_id_span(&call->correlation);
    sync_request_encode(&call->request, &request);
    TAILQ_INSERT_TAIL(&client->calls, call, link);
    map_put(&client->calls_by_correlation, occurrence_id_span(&call->correlation), call);
    timer_start(call->timer, MIN(timeout_ms, CONNECTION_WAIT_MS));
    send_call(call);
}
