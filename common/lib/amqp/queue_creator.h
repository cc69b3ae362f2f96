/* queue_creator.h: Runs the steps of queue_creation.h for each quorum queue and stream that a connection's channels
 * declare. Private to this directory. */
#pragma once

#include "common/lib/amqp/channel_instance.h"

struct queue_creator;

/* Returns the connection's creator. The creator and its locks end with the connection. */
struct queue_creator *queue_creator_get(struct broker_connection *connection);

/* Defers further requests on `instance`, which may be NULL, until the queue exists and is safe to use. */
void queue_creator_ensure_queue(struct queue_creator *creator, const struct queue *queue,
                                struct channel_instance *instance);
/* Call when `instance` ends or is abandoned. */
void queue_creator_cancel(struct queue_creator *creator, const struct channel_instance *instance);
/* Call when a queue may have been deleted: each queue is verified again at its next declaration. */
void queue_creator_clear_cache(struct queue_creator *creator);
