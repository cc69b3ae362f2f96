/* outbox_publisher.h: publishes batches to one broker, in order, and retries until the broker confirms them.
 * A batch is one pack for the dispatcher (in a suite) and one message per event on its exchange. A batch is sent only
 * once the previous pack is confirmed, so no pack overtakes a refused pack. After an event is refused, the first batch
 * is sent one event at a time, to isolate and quarantine any event that the broker can never accept. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "gerouter/outbox/outbox_batch.h"

struct outbox_publisher;

struct outbox_publisher_options {
    const char *name, *directory; /* of the outbox; both must outlive the publisher */
    const struct broker *broker;  /* in the daemon's current model */
    /* The broker has confirmed `batch` and all earlier batches. */
    void (*confirmed)(void *context, const struct outbox_batch *batch);
    /* The results of the query functions below may have changed. */
    void (*changed)(void *context);
    /* The broker refused a message's size. Returns whether outbox_publisher_remove_events removed any event. */
    bool (*size_refused)(void *context);
    void *context;
};

struct outbox_publisher *outbox_publisher_create(struct daemon *daemon, const struct outbox_publisher_options *options);
void outbox_publisher_destroy(struct outbox_publisher *publisher);

/* Takes ownership of `batch`. `confirmed` and `changed` may be called synchronously. */
void outbox_publisher_add(struct outbox_publisher *publisher, struct outbox_batch *batch);
/* Appends copies of the unconfirmed batches with numbers above `after`, up to `through`. */
void outbox_publisher_copy_batches(const struct outbox_publisher *publisher, int64_t after, int64_t through,
                                   struct outbox_batches *out);
/* Journals the confirmed numbers without waiting for the one-second timer. */
void outbox_publisher_flush_journal(struct outbox_publisher *publisher);
/* Call only from `size_refused`. Returns whether any unconfirmed event matched. */
bool outbox_publisher_remove_events(struct outbox_publisher *publisher, submission_predicate *matches, void *context);
/* Whether the event would need a message above the broker's max_message_size, as far as that is known. */
bool outbox_publisher_is_too_large(struct outbox_publisher *publisher, const struct submission *submission);

/* Whether the broker is connected, is not blocked, and has not just refused a message. */
bool outbox_publisher_is_flowing(const struct outbox_publisher *publisher);
/* Whether a batch added now would be sent immediately. */
bool outbox_publisher_is_ready(const struct outbox_publisher *publisher);
/* How many more batches the publisher can buffer. */
size_t outbox_publisher_get_capacity(const struct outbox_publisher *publisher);
bool outbox_publisher_is_empty(const struct outbox_publisher *publisher);
