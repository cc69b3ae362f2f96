/* message.h: An AMQP message, sent or received. It borrows all its bytes; empty properties are omitted. */
#pragma once

#include "common/lib/base/span.h"

/* RabbitMQ 4's default maximum message size, and the maximum size of a routing key, name or property. */
enum { MESSAGE_MAX_SIZE = 16 << 20, MESSAGE_MAX_NAME = 255 };

struct message {
    struct span exchange, routing_key;
    struct span content_type, message_id, app_id, user_id, reply_to, correlation_id;
    int64_t timestamp_s;
    struct span headers; /* see headers.h. Sent as strings; received numbers and booleans become text. */
    struct span body;

    /* Only when sent. */
    struct span splice; /* inserted into the body at `splice_at` */
    size_t splice_at;
    int64_t expiration_ms;
    bool is_transient;
    bool is_mandatory;

    /* Only when received. */
    uint64_t tag;
    bool is_redelivered;
};
