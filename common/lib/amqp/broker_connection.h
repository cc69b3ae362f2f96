/* broker_connection.h: A non-blocking AMQP connection that reconnects by rotating through the broker's nodes, and logs
 * connects and disconnects. A broker alarm blocks a connection that publishes, so consume on a separate connection. */
#pragma once

#include <uv.h>

#include "common/lib/amqp/connection_options.h"

struct broker_connection;

/* Copies `options`. */
struct broker_connection *broker_connection_create(uv_loop_t *loop, const struct connection_options *options);
/* Accepts NULL. Destroy the channels first. The close handshake continues in the background for at most a second. */
void broker_connection_destroy(struct broker_connection *connection);

/* While suspended, only connections that ignore suspension start to connect on `loop`. Uses its `data` field. */
void broker_connection_suspend_all(uv_loop_t *loop, bool is_suspended);
void broker_connection_ignore_suspension(struct broker_connection *connection);

/* Whether the connection is open and has received data so recently that the broker cannot have timed it out. */
bool broker_connection_is_alive(const struct broker_connection *connection);
/* Returns the time since the broker last sent anything. */
int64_t broker_connection_get_idle_ms(const struct broker_connection *connection);
/* Whether the broker has reported that an alarm stops it from reading. */
bool broker_connection_is_blocked(const struct broker_connection *connection);
/* Whether the connection is open and not blocked. */
bool broker_connection_can_publish(const struct broker_connection *connection);
/* Returns the user in the current node's URI, or NULL. */
const char *broker_connection_get_user(const struct broker_connection *connection);
/* A paused connection passes no frames to its channels, not even frames that it has already read. */
void broker_connection_pause(struct broker_connection *connection, bool is_paused);
/* Writes the buffered output now, instead of at the end of this loop iteration. */
void broker_connection_flush(struct broker_connection *connection);
