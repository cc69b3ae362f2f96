/* channel.h: An AMQP channel that reopens whenever it or its connection is lost, with publisher confirms by default. No
 * handler or callback runs from within these functions, and any of them may restart or destroy the channel. */
#pragma once

#include "common/lib/amqp/broker_connection.h"
#include "common/lib/amqp/message.h"
#include "common/lib/amqp/queue.h"

struct channel;

enum { CHANNEL_NOT_FOUND = 404, CHANNEL_PRECONDITION_FAILED = 406 };

/* Each handler may be NULL. */
struct channel_handlers {
    /* Called each time the channel opens: declare, bind and consume here. */
    void (*prepare)(void *context, struct channel *channel);
    /* The broker has completed all requests made in `prepare`. Publishing may start. */
    void (*ready)(void *context);
    /* `message` is valid only during this callback, which may precede `ready`. */
    void (*message)(void *context, const struct message *message);
    /* Called after `prepare`, once every unconfirmed publish has been called back. Unacknowledged messages will be
     * redelivered. `code` is the reply code if the broker closed the channel, else 0. The channel also counts as lost
     * if the broker cancels its consumer or, within a minute, if the queue has silently dropped the consumer. */
    void (*lost)(void *context, int code, const char *reason);
    /* The requests made in `prepare` are still pending after a few seconds. */
    void (*slow)(void *context);
    /* Unless 0, the channel restarts when the oldest unconfirmed publish has not changed for this long, because a queue
     * that has lost its leader may never confirm. It does not restart while an alarm blocks the connection. */
    int64_t confirm_timeout_ms;
    /* Called after that restart, which has the effects of channel_restart. */
    void (*timed_out)(void *context);
    /* Disables publisher confirms. Publishes are never called back, and a returned message closes the channel. */
    bool is_unconfirmed;
};

struct channel *channel_create(struct broker_connection *connection, const struct channel_handlers *handlers,
                               void *context);
/* Accepts NULL. No further callbacks are made, not even for unconfirmed publishes. */
void channel_destroy(struct channel *channel);
/* Reopens the channel, requeuing its unacknowledged messages in order. Calls neither `lost` nor publish callbacks. */
void channel_restart(struct channel *channel);
bool channel_is_ready(const struct channel *channel);

/* Call these in `prepare` or later; they do nothing on a closed channel. A rejected request closes the channel. */

/* Declares a durable exchange. `alternate`, which may be NULL, receives unroutable messages. */
void channel_declare_exchange(struct channel *channel, const char *name, const char *type, const char *alternate);
/* A quorum queue or a stream is created by the steps in queue_creation.h, and later requests wait for those steps. */
void channel_declare_queue(struct channel *channel, const struct queue *queue);
/* Deletes the queue with all its messages, even if it has consumers. */
void channel_delete_queue(struct channel *channel, const char *queue);
void channel_bind_queue(struct channel *channel, const char *queue, const char *exchange, const char *key);
/* For a headers exchange, `header` is the name of a header that messages must have. */
void channel_bind_exchange(struct channel *channel, const char *to, const char *from, const char *key,
                           const char *header);
/* Requests the number of ready messages in an existing queue, which excludes unacknowledged messages. */
void channel_count_messages(struct channel *channel, const char *queue,
                            void (*counted)(void *context, uint32_t messages, uint32_t consumers), void *context);
/* Calls back once the broker has replied to every request so far, unless the channel is lost first. */
void channel_await_replies(struct channel *channel, void (*answered)(void *context), void *context);

/* A prefetch of 0 disables acknowledgements. Never lower a quorum queue's prefetch: that reorders requeued messages. */
void channel_consume(struct channel *channel, const char *queue, uint16_t prefetch);

enum { STREAM_FIRST = -1, STREAM_LAST_CHUNK = -2 };

/* `offset` is a stream offset or a constant above. Each message has its offset in the header x-stream-offset. */
void channel_consume_stream(struct channel *channel, const char *stream, uint16_t prefetch, int64_t offset);

/* Stops the latest consumer. What it holds stays held, and can still be acknowledged or requeued.
 * `cancelled` may be NULL. If the broker has not confirmed the consumer yet, start no other before that call. */
void channel_cancel(struct channel *channel, void (*cancelled)(void *context), void *context);

void channel_ack(struct channel *channel, uint64_t tag, bool is_multiple);
/* Batches the acknowledgement for up to 250 ms, or until the channel closes, because each one costs a quorum queue a
 * write and a sync. Suits a prefetch of a few hundred. A channel uses this or channel_ack, never both. */
void channel_ack_lazily(struct channel *channel, uint64_t tag);
/* Only for a queue whose order does not matter. */
void channel_requeue(struct channel *channel, uint64_t tag);

enum publish_outcome {
    PUBLISH_CONFIRMED,
    PUBLISH_RETURNED, /* mandatory, and routed to no queue */
    PUBLISH_REFUSED,  /* nacked; retry after channel_restart, as RabbitMQ 3.10 may keep using a dead leader */
    PUBLISH_LOST,     /* the channel was lost; the broker may or may not have the message */
    /* As PUBLISH_LOST, for the largest unconfirmed message on a channel closed with CHANNEL_PRECONDITION_FAILED. If any
     * message exceeded the size limit, this one did. An invalid property (e.g. user_id) has that code too. */
    PUBLISH_TOO_LARGE,
};

/* Whether the broker answered the publish, but did not take the message. */
static inline bool publish_is_declined(enum publish_outcome outcome)
{
    return outcome == PUBLISH_RETURNED || outcome == PUBLISH_REFUSED;
}

typedef void publish_callback(void *context, enum publish_outcome outcome);

/* Copies the message. Returns false, with no callback, if the channel is not ready or a name or the headers are too
 * long for AMQP. `done` may be NULL. Outcomes may arrive out of order. */
bool channel_publish(struct channel *channel, const struct message *message, publish_callback *done, void *context);
