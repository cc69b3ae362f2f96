/* channel_instance.h: One opening of a channel: its requests and replies, its confirms and its incoming messages.
 * Private to this directory. An instance frees itself once the broker has closed it or the connection is lost. */
#pragma once

#include "common/lib/amqp/channel.h"
#include "common/lib/amqp/frame.h"

struct channel_instance;

struct channel_instance_handlers {
    void (*message)(void *context, const struct message *message);
    /* May be NULL. Called before the callbacks of unconfirmed publishes, so that they see the channel as closed. */
    void (*ending)(void *context);
    /* The last callback: the owner must not use the instance afterwards. */
    void (*ended)(void *context, int code, const char *reason);
    /* Required unless `confirm_timeout_ms` is 0. */
    void (*timed_out)(void *context);
};

/* The callbacks for the reply to a request. Each may be NULL. */
struct reply_handler {
    void (*counted)(void *context, uint32_t messages, uint32_t consumers);
    void (*answered)(void *context);
    void *context;
};

/* Returns NULL if the connection has no free channel number. For `confirm_timeout_ms`, see channel.h. */
struct channel_instance *channel_instance_open(struct broker_connection *connection, bool has_confirms,
                                               int64_t confirm_timeout_ms,
                                               const struct channel_instance_handlers *handlers, void *context);
/* Accepts NULL. No further callbacks are made. */
void channel_instance_abandon(struct channel_instance *instance);
/* Closes the channel, and calls `ended` with `reason` before returning. */
void channel_instance_fail(struct channel_instance *instance, const char *reason);

/* For use in `ended`: whether the queue does not exist. An unreachable queue has the same reply code. */
bool channel_instance_found_no_queue(const struct channel_instance *instance);
/* Buffers further requests and publishes until each call has been matched by channel_instance_resume. */
void channel_instance_defer(struct channel_instance *instance);

/* The following do nothing if `instance` is NULL. */
void channel_instance_resume(struct channel_instance *instance);
bool channel_instance_is_deferred(const struct channel_instance *instance);
bool channel_instance_awaits_consume_ok(const struct channel_instance *instance);
void channel_instance_send_request(struct channel_instance *instance, amqp_method_number_t id, void *fields,
                                   struct reply_handler handler);
void channel_instance_send_method(struct channel_instance *instance, amqp_method_number_t id, void *fields);
void channel_instance_ack_lazily(struct channel_instance *instance, uint64_t tag);
bool channel_instance_publish(struct channel_instance *instance, const struct message *message, publish_callback *done,
                              void *context);
