/* confirmed_publisher.h: Publishes messages to one queue in order, republishing each until the broker confirms it. */
#pragma once

#include "common/lib/amqp/channel.h"

struct confirmed_publisher;

struct confirmed_publisher_policy {
    int64_t retry_ms;             /* from a nack or a return to the next attempt; by default, a second */
    bool requires_same_arguments; /* by default, an existing queue with other arguments is used unchanged */
};

/* Declares the queue at once. */
struct confirmed_publisher *confirmed_publisher_create(uv_loop_t *loop, struct broker_connection *connection,
                                                       const struct queue *queue);
/* Accepts NULL. No further callbacks are made. */
void confirmed_publisher_destroy(struct confirmed_publisher *publisher);
void confirmed_publisher_set_policy(struct confirmed_publisher *publisher, struct confirmed_publisher_policy policy);

/* Copies the message's content type, id, headers and body. `done` is called asynchronously, in send order, with false
 * if the broker can never accept the message. */
void confirmed_publisher_send(struct confirmed_publisher *publisher, const struct message *message,
                              void (*done)(void *context, bool is_confirmed), void *context);
/* Cancels the messages with this `context`, and their callbacks. Messages in flight may still arrive. */
void confirmed_publisher_cancel(struct confirmed_publisher *publisher, const void *context);
