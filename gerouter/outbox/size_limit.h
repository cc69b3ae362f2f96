/* size_limit.h: a broker's max_message_size. AMQP does not announce it, so it is learned from a refusal. A raised limit
 * is found by a probe: an unroutable message one byte over the limit, on a channel of its own. */
#pragma once

#include "common/lib/amqp/broker_connection.h"

struct size_limit;

/* `connection` must outlive the result. */
struct size_limit *size_limit_create(struct broker_connection *connection);
void size_limit_destroy(struct size_limit *limit);

/* SIZE_MAX while the limit is unknown. */
size_t size_limit_get(const struct size_limit *limit);
/* Returns whether `reason`, for which the broker closed a channel, names the limit. */
bool size_limit_parse_refusal(struct size_limit *limit, const char *reason);
/* Probes a known limit as soon as the connection is open. Unless `is_forced`, at most once every few seconds. */
void size_limit_verify(struct size_limit *limit, bool is_forced);
