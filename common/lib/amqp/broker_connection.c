#include "common/lib/amqp/broker_connection.h"

#include <assert.h>

#include "common/lib/amqp/connection_internal.h"
#include "common/lib/amqp/login.h"
#include "common/lib/amqp/transport.h"
#include "common/lib/base/arena.h"
#include "common/lib/base/backoff.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/error.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"

enum { CLOSE_TIMEOUT_MS = 1000, POOL_PAGE_SIZE = 4096, MAX_SETUP_SLOTS = 8 };

static constexpr struct backoff reconnect_backoff = {.first_ms = 50, .max_ms = 2000};

enum broker_connection_state {
    CONNECTION_RETRY_WAIT,
    CONNECTION_CONNECTING,
    CONNECTION_OPEN,
    CONNECTION_FAILED,  /* torn down from the timer, so that no caller's state is freed during a call */
    CONNECTION_CLOSING, /* destroyed; awaiting close-ok, which follows the last acknowledgements */
};

struct channel_slot {
    const struct channel_slot_handlers *handlers;
    void *context;
};

struct broker_connection {
    uv_loop_t *loop;
    struct arena arena;
    struct connection_options options;
    char *name;
    size_t node_index;
    enum broker_connection_state state;
    struct transport *transport;
    struct timer *timer;
    struct tuning tuning;
    amqp_pool_t pool;
    struct channel_slot *channels; /* by channel number */
    TAILQ_HEAD(, connection_waiter) waiters;
    size_t setup_slot_count;
    struct connection_shared_state shared_state;
    int64_t last_received_ms, retry_ms;
    bool is_blocked, is_paused, ignores_suspension;
    struct error problem;
    char *logged_problem;
};

static const struct broker_node *get_current_node(const struct broker_connection *connection)
{
    return &connection->options.nodes[connection->node_index % connection->options.node_count];
}

/* The broker times out after two or more heartbeat intervals, and this client sends three heartbeats per interval. */
static int64_t get_heartbeat_deadline_ms(const struct broker_connection *connection)
{
    return connection->last_received_ms + connection->options.heartbeat_s * SECOND_MS * 3 / 2;
}

static bool has_heartbeat_expired(const struct broker_connection *connection, int64_t now_ms)
{
    return !connection->is_paused && now_ms > get_heartbeat_deadline_ms(connection);
}

static void fail_connection(void *context, const char *problem)
{
    struct broker_connection *connection = context;
    if (connection->state == CONNECTION_FAILED)
        return;
    error_set(&connection->problem, "%s", problem);
    if (connection->state == CONNECTION_OPEN)
        log_warning("%s: lost %s: %s; reconnecting", connection->name, get_current_node(connection)->display_url,
                    problem);
    else if (connection->state == CONNECTION_CONNECTING &&
             !span_equals(span_of(connection->logged_problem), span_of(problem)))
        log_warning("%s: cannot connect to %s: %s; trying again", connection->name,
                    get_current_node(connection)->display_url, problem);
    free(connection->logged_problem);
    connection->logged_problem = memory_copy_text(problem);
    connection->state = connection->state == CONNECTION_CLOSING ? CONNECTION_CLOSING : CONNECTION_FAILED;
    timer_start(connection->timer, 0);
}

static void on_opened(struct broker_connection *connection)
{
    log_write(connection->logged_problem ? LOG_LEVEL_INFO : LOG_LEVEL_DEBUG, "%s: connected to %s", connection->name,
              get_current_node(connection)->display_url);
    connection->state = CONNECTION_OPEN;
    connection->retry_ms = reconnect_backoff.first_ms;
    connection->channels = memory_new((connection->tuning.channel_count + 1U) * sizeof *connection->channels);
    struct connection_waiter *waiter;
    TAILQ_FOREACH (waiter, &connection->waiters, entries)
        waiter->opened(waiter->context);
}

static void on_close(struct broker_connection *connection, const amqp_connection_close_t *close)
{
    struct error problem;
    error_set(&problem, "%.*s%s", SPAN_PRINT(frame_span(close->reply_text)),
              connection->state == CONNECTION_CONNECTING
                  ? " (check the user, password and virtual host in the broker's uri)"
                  : "");
    broker_connection_redact_error(connection, &problem);
    frame_add_method(broker_connection_get_output(connection), 0, AMQP_CONNECTION_CLOSE_OK_METHOD,
                     &(amqp_connection_close_ok_t){});
    fail_connection(connection, problem.text);
    transport_flush(connection->transport);
}

static void on_connection_method(struct broker_connection *connection, const amqp_method_t *method)
{
    bool is_connecting = connection->state == CONNECTION_CONNECTING;
    if (method->id == AMQP_CONNECTION_START_METHOD && is_connecting) {
        login_add_credentials(broker_connection_get_output(connection), get_current_node(connection),
                              &connection->options);
    } else if (method->id == AMQP_CONNECTION_TUNE_METHOD && is_connecting) {
        connection->tuning = login_add_tuning(broker_connection_get_output(connection), get_current_node(connection),
                                              connection->options.heartbeat_s, method->decoded);
    } else if (method->id == AMQP_CONNECTION_OPEN_OK_METHOD && is_connecting) {
        on_opened(connection);
    } else if (method->id == AMQP_CONNECTION_CLOSE_METHOD) {
        on_close(connection, method->decoded);
    } else if (method->id == AMQP_CONNECTION_CLOSE_OK_METHOD) {
        fail_connection(connection, "closed");
    } else if (method->id == AMQP_CONNECTION_BLOCKED_METHOD) {
        connection->is_blocked = true;
        log_warning("%s: blocked by an alarm (%.*s); publishing waits", connection->name,
                    SPAN_PRINT(frame_span(((amqp_connection_blocked_t *)method->decoded)->reason)));
    } else if (method->id == AMQP_CONNECTION_UNBLOCKED_METHOD) {
        connection->is_blocked = false;
        log_info("%s: no longer blocked", connection->name);
    }
}

static bool on_frame(struct broker_connection *connection, const struct frame *frame)
{
    recycle_amqp_pool(&connection->pool);
    if (frame->channel != 0) {
        bool is_known = connection->channels && frame->channel <= connection->tuning.channel_count;
        const struct channel_slot *slot = is_known ? &connection->channels[frame->channel] : nullptr;
        return !slot || !slot->handlers || slot->handlers->frame(slot->context, frame, &connection->pool);
    }
    amqp_method_t method;
    if (frame->type != AMQP_FRAME_METHOD || !frame_read_method(frame->payload, &connection->pool, &method))
        return frame->type == AMQP_FRAME_HEARTBEAT;
    on_connection_method(connection, &method);
    return true;
}

static size_t on_received(void *context, struct span bytes)
{
    struct broker_connection *connection = context;
    int64_t now_ms = clock_get_steady_ms();
    /* Data that arrived while this process was suspended does not prove that the broker still has the connection. */
    if (has_heartbeat_expired(connection, now_ms))
        fail_connection(connection, "heartbeat timeout: no data from the broker");
    connection->last_received_ms = now_ms;
    struct span rest = bytes;
    struct frame frame;
    for (enum frame_status status; connection->state != CONNECTION_FAILED && !connection->is_paused &&
                                   (status = frame_read(&rest, &frame)) != FRAME_PARTIAL;) {
        if (status == FRAME_MALFORMED || !on_frame(connection, &frame)) {
            fail_connection(connection, "it does not speak AMQP 0-9-1 (check the port, and amqp or amqps)");
            return bytes.size;
        }
    }
    return bytes.size - rest.size;
}

static void detach_channels(struct broker_connection *connection)
{
    for (size_t number = 1; connection->channels && number <= connection->tuning.channel_count; number++)
        if (connection->channels[number].handlers)
            connection->channels[number].handlers->disconnected(connection->channels[number].context,
                                                                connection->problem.text);
    free(connection->channels);
    connection->channels = nullptr;
}

static void free_connection(struct broker_connection *connection)
{
    transport_destroy(connection->transport);
    timer_free(connection->timer);
    empty_amqp_pool(&connection->pool);
    arena_free(&connection->arena);
    free(connection->name);
    free(connection->logged_problem);
    free(connection);
}

static void schedule_reconnect(struct broker_connection *connection)
{
    detach_channels(connection);
    transport_destroy(connection->transport);
    connection->transport = nullptr;
    connection->state = CONNECTION_RETRY_WAIT;
    connection->is_blocked = connection->is_paused = false;
    timer_start(connection->timer, connection->retry_ms);
    if (++connection->node_index % connection->options.node_count == 0)
        connection->retry_ms = backoff_get_next_ms(reconnect_backoff, connection->retry_ms);
}

static void connect_or_send_heartbeat(struct broker_connection *connection)
{
    static const struct transport_handlers handlers = {on_received, fail_connection};
    int64_t interval_ms = connection->options.heartbeat_s * SECOND_MS / 3,
            remaining_ms = get_heartbeat_deadline_ms(connection) - clock_get_steady_ms();
    timer_start(connection->timer, remaining_ms >= 0 && remaining_ms < interval_ms ? remaining_ms + 1 : interval_ms);
    if (connection->state == CONNECTION_RETRY_WAIT) {
        connection->state = CONNECTION_CONNECTING;
        connection->last_received_ms = clock_get_steady_ms();
        connection->transport = transport_create(connection->loop, get_current_node(connection),
                                                 &connection->options.tls, &handlers, connection);
        buffer_add(broker_connection_get_output(connection), SPAN("AMQP\0\0\x09\x01"));
    } else if (has_heartbeat_expired(connection, clock_get_steady_ms())) {
        fail_connection(connection, "heartbeat timeout: no data from the broker");
    } else if (connection->state == CONNECTION_OPEN && transport_get_unwritten_size(connection->transport) == 0) {
        frame_add_heartbeat(broker_connection_get_output(connection));
    }
}

static void on_timer(void *context)
{
    struct broker_connection *connection = context;
    if (connection->state == CONNECTION_CLOSING)
        free_connection(connection);
    else if (connection->state == CONNECTION_FAILED)
        schedule_reconnect(connection);
    else if (connection->state == CONNECTION_RETRY_WAIT && connection->loop->data && !connection->ignores_suspension)
        timer_start(connection->timer, reconnect_backoff.first_ms);
    else
        connect_or_send_heartbeat(connection);
}

static void copy_string(struct broker_connection *connection, const char **text)
{
    *text = *text ? arena_copy(&connection->arena, span_of(*text)) : nullptr;
}

static struct broker_node copy_node(struct broker_connection *connection, struct broker_node node)
{
    const char **texts[] = {&node.host, &node.vhost, &node.user, &node.password, &node.display_url};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        copy_string(connection, texts[i]);
    const char **secrets = arena_new(&connection->arena, node.redacted_words.count * sizeof *secrets);
    for (size_t i = 0; i < node.redacted_words.count; i++)
        secrets[i] = arena_copy(&connection->arena, span_of(node.redacted_words.items[i]));
    node.redacted_words.items = secrets;
    return node;
}

struct broker_connection *broker_connection_create(uv_loop_t *loop, const struct connection_options *options)
{
    assert(options->node_count > 0);
    struct broker_connection *connection = memory_new(sizeof *connection);
    *connection = (struct broker_connection){.loop = loop, .options = *options, .retry_ms = reconnect_backoff.first_ms};
    struct broker_node *nodes = arena_new(&connection->arena, options->node_count * sizeof *nodes);
    for (size_t i = 0; i < options->node_count; i++)
        nodes[i] = copy_node(connection, options->nodes[i]);
    struct connection_options *copy = &connection->options;
    copy->nodes = nodes;
    const char **texts[] = {&copy->broker_name, &copy->purpose, &copy->tls.ca, &copy->tls.cert, &copy->tls.key};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        copy_string(connection, texts[i]);
    connection->name = memory_format("broker %s (%s)", copy->broker_name, copy->purpose);
    TAILQ_INIT(&connection->waiters);
    init_amqp_pool(&connection->pool, POOL_PAGE_SIZE);
    connection->timer = timer_new(loop, on_timer, connection);
    timer_start(connection->timer, 0);
    return connection;
}

void broker_connection_destroy(struct broker_connection *connection)
{
    if (!connection)
        return;
    if (connection->shared_state.value)
        connection->shared_state.free_value(connection->shared_state.value);
    bool sends_close = broker_connection_can_publish(connection);
    connection->state = CONNECTION_CLOSING;
    detach_channels(connection);
    if (!sends_close) {
        free_connection(connection);
        return;
    }
    broker_connection_pause(connection, false);
    frame_add_method(broker_connection_get_output(connection), 0, AMQP_CONNECTION_CLOSE_METHOD,
                     &(amqp_connection_close_t){AMQP_REPLY_SUCCESS, frame_bytes(SPAN("stopping")), 0, 0});
    timer_start(connection->timer, CLOSE_TIMEOUT_MS);
}

void broker_connection_suspend_all(uv_loop_t *loop, bool is_suspended)
{
    loop->data = is_suspended ? loop : nullptr;
}

void broker_connection_ignore_suspension(struct broker_connection *connection)
{
    connection->ignores_suspension = true;
}

bool broker_connection_is_alive(const struct broker_connection *connection)
{
    return connection->state == CONNECTION_OPEN && !has_heartbeat_expired(connection, clock_get_steady_ms());
}

int64_t broker_connection_get_idle_ms(const struct broker_connection *connection)
{
    return clock_get_steady_ms() - connection->last_received_ms;
}

bool broker_connection_is_blocked(const struct broker_connection *connection)
{
    return connection->is_blocked;
}

bool broker_connection_can_publish(const struct broker_connection *connection)
{
    return broker_connection_is_alive(connection) && !connection->is_blocked;
}

const char *broker_connection_get_user(const struct broker_connection *connection)
{
    return get_current_node(connection)->has_user ? get_current_node(connection)->user : nullptr;
}

void broker_connection_pause(struct broker_connection *connection, bool is_paused)
{
    if (is_paused == connection->is_paused || (is_paused && connection->state != CONNECTION_OPEN))
        return;
    connection->is_paused = is_paused;
    connection->last_received_ms = clock_get_steady_ms();
    transport_pause(connection->transport, is_paused);
}

void broker_connection_flush(struct broker_connection *connection)
{
    if (connection->state == CONNECTION_OPEN)
        transport_flush(connection->transport);
}

void broker_connection_fail_over(struct broker_connection *connection, const char *cause)
{
    if (connection->state == CONNECTION_OPEN && connection->options.node_count > 1)
        fail_connection(connection, cause);
}

void broker_connection_add_waiter(struct broker_connection *connection, struct connection_waiter *waiter)
{
    TAILQ_INSERT_TAIL(&connection->waiters, waiter, entries);
}

void broker_connection_remove_waiter(struct broker_connection *connection, struct connection_waiter *waiter)
{
    TAILQ_REMOVE(&connection->waiters, waiter, entries);
    broker_connection_release_setup_slot(connection, waiter);
}

bool broker_connection_acquire_setup_slot(struct broker_connection *connection, struct connection_waiter *waiter)
{
    if (!waiter->has_setup_slot && connection->setup_slot_count < MAX_SETUP_SLOTS) {
        waiter->has_setup_slot = true;
        connection->setup_slot_count++;
    }
    waiter->needs_setup_slot = !waiter->has_setup_slot;
    return waiter->has_setup_slot;
}

void broker_connection_release_setup_slot(struct broker_connection *connection, struct connection_waiter *waiter)
{
    if (!waiter->has_setup_slot)
        return;
    waiter->has_setup_slot = false;
    connection->setup_slot_count--;
    struct connection_waiter *next;
    TAILQ_FOREACH (next, &connection->waiters, entries) {
        if (next->needs_setup_slot && broker_connection_acquire_setup_slot(connection, next)) {
            next->opened(next->context);
            return;
        }
    }
}

struct connection_shared_state *broker_connection_get_shared_state(struct broker_connection *connection)
{
    return &connection->shared_state;
}

uint16_t broker_connection_add_channel(struct broker_connection *connection,
                                       const struct channel_slot_handlers *handlers, void *context)
{
    if (connection->state != CONNECTION_OPEN)
        return 0;
    for (size_t number = 1; number <= connection->tuning.channel_count; number++) {
        if (!connection->channels[number].handlers) {
            connection->channels[number] = (struct channel_slot){handlers, context};
            return (uint16_t)number;
        }
    }
    log_error("%s: all %u channels are in use; %s", connection->name, connection->tuning.channel_count,
              connection->options.client->channel_limit_hint);
    return 0;
}

void broker_connection_remove_channel(struct broker_connection *connection, uint16_t number)
{
    connection->channels[number] = (struct channel_slot){};
}

struct buffer *broker_connection_get_output(struct broker_connection *connection)
{
    return transport_get_output(connection->transport);
}

size_t broker_connection_get_max_frame_size(const struct broker_connection *connection)
{
    return connection->tuning.max_frame_size;
}

uv_loop_t *broker_connection_get_loop(const struct broker_connection *connection)
{
    return connection->loop;
}

void broker_connection_redact_error(const struct broker_connection *connection, struct error *message)
{
    redact_message(get_current_node(connection)->redacted_words, message);
}

const char *broker_connection_get_product(const struct broker_connection *connection)
{
    return connection->options.client->product;
}

const char *broker_connection_get_name(const struct broker_connection *connection)
{
    return connection->name;
}
