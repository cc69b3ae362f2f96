/* declare.h: The requests that declare queues, exchanges and bindings. Private to this directory. */
#pragma once

#include "common/lib/amqp/channel_instance.h"

void declare_queue(struct channel_instance *instance, const struct queue *queue, struct reply_handler handler);
/* A passive declaration: checks that the queue exists, and gets its message and consumer counts. */
void declare_existing_queue(struct channel_instance *instance, const char *name, struct reply_handler handler);
/* Declares a durable exchange. `alternate` may be NULL. */
void declare_exchange(struct channel_instance *instance, const char *name, const char *type, const char *alternate,
                      struct reply_handler handler);
/* `header` may be NULL. */
void declare_exchange_binding(struct channel_instance *instance, const char *to, const char *from, const char *key,
                              const char *header, struct reply_handler handler);
