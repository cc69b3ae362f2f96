/* inbound_pack.h: a reference-counted pack of events, called an input: one message from a broker, or one batch of a
 * replay. It is retained until every delivery of its events is confirmed. */
#pragma once

#include "common/core/event/pack.h"
#include "common/lib/amqp/message.h"

struct inbound_pack {
    struct buffer bytes;
    struct delivery *deliveries; /* borrow from `bytes` */
    size_t count;
    size_t routed_count; /* of `deliveries` */
    uint64_t registry_version;
    struct delivery_number first; /* the number that gerouter gave the first event */
    char *decode_error;           /* why `bytes` cannot be decoded, or NULL */

    size_t reference_count;
    bool is_abandoned;                            /* released while some deliveries were unconfirmed */
    void (*released)(struct inbound_pack *input); /* optional; called just before the input is freed */
    void *owner;
    uint64_t tag, channel_generation; /* set and used by `owner` */
};

/* Both constructors return an input with one reference. */

/* `message` is gerouter's pack or another client's message. `gerrit_exchange` is that of the broker that sent it. */
struct inbound_pack *inbound_pack_from_message(const struct message *message, const char *gerrit_exchange);
struct inbound_pack *inbound_pack_from_deliveries(const struct delivery *deliveries, size_t count);

struct inbound_pack *inbound_pack_retain(struct inbound_pack *input);
void inbound_pack_release(struct inbound_pack *input);
