/* login.h: The replies in the handshake of an AMQP connection. No I/O. Private to this directory. */
#pragma once

#include "common/lib/amqp/connection_options.h"
#include "common/lib/amqp/frame.h"

struct tuning {
    uint16_t channel_count;
    size_t max_frame_size;
};

/* Answers connection.start. */
void login_add_credentials(struct buffer *out, const struct broker_node *node,
                           const struct connection_options *options);
/* Answers connection.tune, and asks for the virtual host. */
struct tuning login_add_tuning(struct buffer *out, const struct broker_node *node, int heartbeat_s,
                               const amqp_connection_tune_t *offer);
