#include "tests/bench/tool/baseline.h"

#include <sys/param.h>
#include <unistd.h>

#include "tests/bench/tool/client.h"

#define QUEUE "bare"
#define SECOND_QUEUE "bare-second"
#define REPLY_QUEUE "amq.rabbitmq.reply-to"

enum { SAMPLE_COUNT = 31, WIDE_WINDOW = 1000, ACK_BATCH_SIZE = 100 };

/* A persistent message for QUEUE, whose bytes are in `body`. */
static amqp_envelope_t make_message(const struct payloads *payloads, struct buffer *body, size_t number)
{
    body->size = 0;
    payloads_add_event(payloads, body, number, 0);
    amqp_basic_properties_t properties = {._flags = AMQP_BASIC_DELIVERY_MODE_FLAG,
                                          .delivery_mode = AMQP_DELIVERY_PERSISTENT};
    return (amqp_envelope_t){.routing_key = amqp_cstring_bytes(QUEUE),
                             .message = {.properties = properties, .body = {body->size, body->data}}};
}

/* Cycles through `samples`, unless it is NULL. */
static void publish_confirmed(const struct load_options *options, const struct payloads *payloads,
                              const amqp_envelope_t *samples, struct load_stats *stats)
{
    amqp_connection_state_t client = client_open(options->uri);
    amqp_confirm_select(client, CLIENT_CHANNEL);
    struct buffer body = {};
    size_t window = options->publishers * MAX(options->array, 1);
    for (size_t sent = 0, confirmed = 0; confirmed < options->events;) {
        for (; sent < MIN(options->events, confirmed + window); sent++) {
            amqp_envelope_t message = samples ? samples[sent % SAMPLE_COUNT] : make_message(payloads, &body, sent);
            load_stats_record_sent(stats, sent, 0);
            client_publish(client, &message);
        }
        for (size_t tag = client_await_confirm(client); confirmed < tag; confirmed++)
            load_stats_record_accepted(stats, confirmed);
    }
    buffer_free(&body);
    client_close(client, nullptr);
}

static amqp_connection_state_t open_queue(const struct load_options *options, const char *queue, const char *type)
{
    amqp_connection_state_t client = client_open(options->uri);
    client_declare(client, queue, type);
    return client;
}

void baseline_run_confirm(const struct load_options *options, const struct payloads *payloads, struct load_stats *stats)
{
    amqp_connection_state_t owner = open_queue(options, QUEUE, "quorum");
    publish_confirmed(options, payloads, nullptr, stats);
    client_close(owner, QUEUE);
}

void baseline_run_mirror(const struct load_options *options, const struct payloads *payloads, struct load_stats *stats)
{
    amqp_envelope_t samples[SAMPLE_COUNT];
    amqp_connection_state_t reader = client_open(options->uri);
    client_consume(reader, options->queue, SAMPLE_COUNT);
    for (size_t i = 0; i < SAMPLE_COUNT; i++)
        samples[i] = client_receive(reader);
    client_close(reader, nullptr);
    publish_confirmed(options, payloads, samples, stats);
    for (size_t i = 0; i < SAMPLE_COUNT; i++)
        amqp_destroy_envelope(&samples[i]);
}

void baseline_run_drain(const struct load_options *options, const struct payloads *payloads, struct load_stats *stats)
{
    amqp_connection_state_t consumer = open_queue(options, QUEUE, "quorum");
    struct load_options fill_options = *options;
    fill_options.publishers = WIDE_WINDOW;
    struct load_stats *fill_stats = load_stats_new(&fill_options);
    publish_confirmed(&fill_options, payloads, nullptr, fill_stats);
    load_stats_free(fill_stats);

    load_stats_record_sent(stats, 0, 0); /* starts the clock before anything is prefetched */
    client_consume(consumer, QUEUE, WIDE_WINDOW);
    for (size_t number = 0; number < options->events; number++) {
        load_stats_record_sent(stats, number, 0);
        amqp_envelope_t message = client_receive(consumer);
        load_stats_record_accepted(stats, number);
        if (message.delivery_tag % ACK_BATCH_SIZE == 0)
            amqp_basic_ack(consumer, CLIENT_CHANNEL, message.delivery_tag, 1);
        amqp_destroy_envelope(&message);
    }
    client_close(consumer, QUEUE);
}

/* `relay` forwards each message to its reply-to queue, which `end` consumes. */
static void relay_messages(const struct load_options *options, const struct payloads *payloads,
                           struct load_stats *stats, const char *type, const char *reply_to)
{
    bool is_persistent = strcmp(type, "quorum") == 0;
    amqp_connection_state_t relay = open_queue(options, QUEUE, type);
    amqp_connection_state_t end = is_persistent ? open_queue(options, reply_to, type) : client_open(options->uri);
    client_consume(relay, QUEUE, 0);
    client_consume(end, reply_to, 0);
    struct buffer body = {};
    for (size_t number = 0; number < options->events; number++) {
        amqp_envelope_t message = make_message(payloads, &body, number);
        amqp_basic_properties_t *properties = &message.message.properties;
        properties->_flags = AMQP_BASIC_REPLY_TO_FLAG | (is_persistent ? properties->_flags : 0);
        properties->reply_to = amqp_cstring_bytes(reply_to);
        load_stats_record_sent(stats, number, 0);
        client_publish(end, &message);
        amqp_envelope_t first = client_receive(relay);
        message.routing_key = first.message.properties.reply_to;
        properties->_flags &= ~AMQP_BASIC_REPLY_TO_FLAG;
        client_publish(relay, &message);
        amqp_envelope_t second = client_receive(end);
        load_stats_record_accepted(stats, number);
        amqp_destroy_envelope(&first);
        amqp_destroy_envelope(&second);
        usleep(options->pause_ms * 1000);
    }
    buffer_free(&body);
    client_close(relay, QUEUE);
    client_close(end, is_persistent ? reply_to : nullptr);
}

void baseline_run_two_hops(const struct load_options *options, const struct payloads *payloads,
                           struct load_stats *stats)
{
    relay_messages(options, payloads, stats, "quorum", SECOND_QUEUE);
}

void baseline_run_round_trip(const struct load_options *options, const struct payloads *payloads,
                             struct load_stats *stats)
{
    relay_messages(options, payloads, stats, "classic", REPLY_QUEUE);
}
