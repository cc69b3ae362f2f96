#include "tests/bench/tool/client.h"

#include <amqp_tcp_socket.h>
#include <err.h>

#include "common/lib/base/memory.h"

static void check_reply(amqp_rpc_reply_t reply, const char *action)
{
    if (reply.reply_type != AMQP_RESPONSE_NORMAL)
        errx(1, "cannot %s", action);
}

amqp_connection_state_t client_open(const char *uri)
{
    struct amqp_connection_info info;
    AUTO_FREE char *parsed = memory_copy_text(uri);
    amqp_connection_state_t client = amqp_new_connection();
    if (amqp_parse_url(parsed, &info) || amqp_socket_open(amqp_tcp_socket_new(client), info.host, info.port))
        errx(1, "cannot connect to the broker");
    check_reply(
        amqp_login(client, info.vhost, 0, AMQP_DEFAULT_FRAME_SIZE, 0, AMQP_SASL_METHOD_PLAIN, info.user, info.password),
        "log in");
    amqp_channel_open(client, CLIENT_CHANNEL);
    return client;
}

void client_close(amqp_connection_state_t client, const char *queue)
{
    if (queue)
        amqp_queue_delete(client, CLIENT_CHANNEL, amqp_cstring_bytes(queue), 0, 0);
    amqp_connection_close(client, AMQP_REPLY_SUCCESS);
    amqp_destroy_connection(client);
}

void client_declare(amqp_connection_state_t client, const char *queue, const char *type)
{
    amqp_table_entry_t argument = {amqp_cstring_bytes("x-queue-type"),
                                   {AMQP_FIELD_KIND_UTF8, {.bytes = amqp_cstring_bytes(type)}}};
    amqp_queue_declare(client, CLIENT_CHANNEL, amqp_cstring_bytes(queue), 0, 1, 0, 0, (amqp_table_t){1, &argument});
    check_reply(amqp_get_rpc_reply(client), "declare a queue");
}

void client_consume(amqp_connection_state_t client, const char *queue, uint16_t prefetch)
{
    amqp_basic_qos(client, CLIENT_CHANNEL, 0, prefetch, 0);
    amqp_basic_consume(client, CLIENT_CHANNEL, amqp_cstring_bytes(queue), amqp_empty_bytes, 0, !prefetch, 0,
                       amqp_empty_table);
    check_reply(amqp_get_rpc_reply(client), "consume");
}

amqp_envelope_t client_receive(amqp_connection_state_t client)
{
    amqp_envelope_t envelope;
    amqp_maybe_release_buffers(client);
    check_reply(amqp_consume_message(client, &envelope, nullptr, 0), "receive");
    return envelope;
}

void client_publish(amqp_connection_state_t client, const amqp_envelope_t *message)
{
    if (amqp_basic_publish(client, CLIENT_CHANNEL, message->exchange, message->routing_key, 0, 0,
                           &message->message.properties, message->message.body))
        errx(1, "cannot publish");
}

size_t client_await_confirm(amqp_connection_state_t client)
{
    amqp_method_t method;
    amqp_maybe_release_buffers(client);
    if (amqp_simple_wait_method(client, CLIENT_CHANNEL, AMQP_BASIC_ACK_METHOD, &method))
        errx(1, "the broker did not confirm");
    return ((const amqp_basic_ack_t *)method.decoded)->delivery_tag;
}
