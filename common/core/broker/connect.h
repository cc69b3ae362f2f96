/* connect.h: Connects to a configured broker as this product. */
#pragma once

#include "common/core/config/brokers.h"
#include "common/lib/amqp/broker_connection.h"

/* See broker_connection_create. `purpose` names the connection in logs and at the broker. */
struct broker_connection *connect_to_broker(uv_loop_t *loop, const struct broker *broker, const char *purpose);
