/* client.h: a plain, blocking rabbitmq-c connection with one channel. Any failure ends the process. */
#pragma once

#include <amqp.h>

enum { CLIENT_CHANNEL = 1 };

amqp_connection_state_t client_open(const char *uri);
/* Deletes `queue` first, unless it is NULL, so that the broker has nothing left to do during the next measurement. */
void client_close(amqp_connection_state_t client, const char *queue);

void client_declare(amqp_connection_state_t client, const char *queue, const char *type);
/* With a prefetch of 0, messages need no acknowledgement. */
void client_consume(amqp_connection_state_t client, const char *queue, uint16_t prefetch);
/* The caller destroys the envelope. */
amqp_envelope_t client_receive(amqp_connection_state_t client);

void client_publish(amqp_connection_state_t client, const amqp_envelope_t *message);
/* Returns the number of messages confirmed so far, provided that all went to one queue. */
size_t client_await_confirm(amqp_connection_state_t client);
