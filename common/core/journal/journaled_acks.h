/* journaled_acks.h: Acknowledges a channel's messages only once the earlier journal records are confirmed. Otherwise a
 * kill could leave a message that is neither in the broker nor recorded as settled, which would appear lost.
 * Acknowledgements do not wait for a stalled journal, so that a backlog can drain during a broker alarm. */
#pragma once

#include "common/core/journal/journal.h"
#include "common/lib/amqp/channel.h"

struct journaled_acks;

struct journaled_acks *journaled_acks_create(uv_loop_t *loop, struct journal *journal, struct channel *channel);
/* Flushes, so call it before the channel is destroyed. */
void journaled_acks_destroy(struct journaled_acks *acks);

void journaled_acks_add(struct journaled_acks *acks, uint64_t tag);
/* Passes all pending acknowledgements to the channel now. */
void journaled_acks_flush(struct journaled_acks *acks);
/* Call when the channel is lost, which invalidates its tags. */
void journaled_acks_clear(struct journaled_acks *acks);
