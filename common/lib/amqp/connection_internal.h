/* connection_internal.h: A connection's interface to its channels. Directory-private; see broker_connection.c. */
#pragma once

#include <sys/queue.h>

#include "common/lib/amqp/broker_connection.h"
#include "common/lib/amqp/frame.h"
#include "common/lib/base/error.h"

/* `opened` is called each time the connection has logged in, and when the waiter is granted a setup slot. */
struct connection_waiter {
    void (*opened)(void *context);
    void *context;
    bool needs_setup_slot, has_setup_slot;
    TAILQ_ENTRY(connection_waiter) entries;
};

void broker_connection_add_waiter(struct broker_connection *connection, struct connection_waiter *waiter);
void broker_connection_remove_waiter(struct broker_connection *connection, struct connection_waiter *waiter);
/* Limits how many channels set up at once: hundreds of concurrent declarations time out inside the broker, which then
 * drops the connection. Returns false if the waiter must wait for `opened`. */
bool broker_connection_acquire_setup_slot(struct broker_connection *connection, struct connection_waiter *waiter);
void broker_connection_release_setup_slot(struct broker_connection *connection, struct connection_waiter *waiter);
/* Reconnects to the next node, if there is more than one. */
void broker_connection_fail_over(struct broker_connection *connection, const char *cause);

/* State that the connection's channels share. It is initially zeroed, and is freed with the connection. */
struct connection_shared_state {
    void *value;
    void (*free_value)(void *value);
};

struct connection_shared_state *broker_connection_get_shared_state(struct broker_connection *connection);

struct channel_slot_handlers {
    /* Returns false for a malformed frame, which fails the connection. */
    bool (*frame)(void *context, const struct frame *frame, amqp_pool_t *pool);
    /* The connection was lost, and the channel number is no longer valid. */
    void (*disconnected)(void *context, const char *reason);
};

/* Returns a free channel number, or 0 if the connection is not open or all numbers are in use. */
uint16_t broker_connection_add_channel(struct broker_connection *connection,
                                       const struct channel_slot_handlers *handlers, void *context);
void broker_connection_remove_channel(struct broker_connection *connection, uint16_t number);

/* Returns the buffer to which a registered channel appends its frames. */
struct buffer *broker_connection_get_output(struct broker_connection *connection);
size_t broker_connection_get_max_frame_size(const struct broker_connection *connection);
uv_loop_t *broker_connection_get_loop(const struct broker_connection *connection);
/* Redacts the secret parts of the broker's URI in an error message from the broker. */
void broker_connection_redact_error(const struct broker_connection *connection, struct error *message);
const char *broker_connection_get_product(const struct broker_connection *connection);
/* Returns a name such as "broker main (reader)". */
const char *broker_connection_get_name(const struct broker_connection *connection);
