/* pull_queue.h: The side queue (see side_queue.h) of a pull:// subscription. No I/O.
 * A message is a pack of two deliveries: the original, then a copy with the CloudEvent as its body. Its headers have
 * its side number and its subscription. Earlier releases wrote no headers.
 * The broker does not report who holds a queue's unacknowledged messages. So every gerouter that may hold some consumes
 * PULL_AUDIT_QUEUE, and answers each request there, which is a wire number, with a RECORD_LOCKS. */
#pragma once

#include "common/core/config/model.h"
#include "common/core/dead_letter/dead_letter.h"
#include "common/lib/amqp/message.h"

#define PULL_QUEUE_PREFIX "webr.pull."
#define PULL_AUDIT_QUEUE "webr.locks"
#define PULL_REMOVED_REASON "its pull:// subscription was deleted or given another url"

/* Borrows its bytes. */
struct pull_message {
    struct delivery delivery;
    struct span cloud_event;
    struct span destination, subscription_label;
    uint64_t subscription_created_ms, registry_version;
};

/* The destination whose backlog has this delivery. */
struct span pull_queue_get_destination(const struct subscription *subscription, const struct delivery *delivery);
/* The result borrows from the two buffers, which are overwritten. */
struct message pull_queue_encode(const struct pull_message *pulled, struct buffer *headers, struct buffer *body);
/* `subscriber` is the destination of a message with no headers. */
bool pull_queue_decode(struct span headers, struct span body, struct span subscriber, struct pull_message *pulled);
/* For a message that pull_queue_decode rejected. The result borrows from the arguments. */
struct dead_letter pull_queue_make_unreadable_letter(struct span body, struct span subscriber,
                                                     struct occurrence_id *id);
/* Whether `model` lacks the message's pull:// subscription or has a newer namesake. False if `model` is older. */
bool pull_queue_is_orphaned(const struct pull_message *pulled, const struct model *model);
