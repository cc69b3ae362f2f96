/* stream.h: Follows a RabbitMQ stream, resuming at its position after the channel is lost. An offset is valid only
 * while its message matches the stored checksum, so a recreated or restored stream is reread from the start. */
#pragma once

#include "common/lib/amqp/channel.h"

struct stream;

/* A zeroed position is the start. */
struct stream_position {
    uint64_t next_offset;
    uint64_t checksum; /* of the preceding message; 0 if it was not stored */
};

enum stream_break {
    STREAM_REPLACED, /* the stream lacks the message at the position */
    STREAM_EXPIRED,  /* messages after the position have expired unread */
};

struct stream_options {
    const struct queue *queue; /* declared on each reopening; must outlive the stream */
    struct stream_position position;
    /* `next` is the position after this message. */
    void (*message)(void *context, const struct message *message, struct stream_position next);
    void (*broken)(void *context, enum stream_break cause); /* may be NULL */
    void *context;
};

struct stream *stream_follow(struct broker_connection *connection, const struct stream_options *options);
/* Accepts NULL. Must not be called from the stream's callbacks. */
void stream_destroy(struct stream *stream);

/* Accepts NULL. Call after publishing to the stream: the consumer is reopened if no message arrives in two seconds. */
void stream_expect_message(struct stream *stream);

int64_t stream_get_offset(const struct message *message);
