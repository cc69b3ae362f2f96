/* pull_locks.h: a pull subscription's events that are received but not settled. Each stays unacknowledged on one
 * channel until the journal has its outcome, so after a crash it is redelivered and never looks lost. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "common/core/dead_letter/dead_letter_queue.h"
#include "common/lib/amqp/channel.h"
#include "gerouter/pull/lock_reporter.h"

struct pull_locks;

struct pull_locks_dependencies {
    struct daemon *daemon;
    struct channel *channel;
    struct dead_letter_queue *dead;
    struct lock_reporter *reporter;
    void (*on_capacity)(void *context); /* called asynchronously when pull_locks_get_capacity is no longer 0 */
    void *context;
};

struct pull_locks *pull_locks_create(const struct pull_locks_dependencies *deps,
                                     const struct subscription *subscription);
void pull_locks_destroy(struct pull_locks *locks);

/* Keeps `message` for pull_locks_lock_events for a few seconds. Dead-letters it if past its ttl or max_attempts. */
void pull_locks_add_message(struct pull_locks *locks, const struct message *message);
/* Locks up to `max_events` unclaimed events, and appends them as the elements of a receive response's `value`. */
void pull_locks_lock_events(struct pull_locks *locks, size_t max_events, struct buffer *out);
void pull_locks_release_unclaimed(struct pull_locks *locks);
/* Dead-letters the unsettled events if the model no longer has the subscription. */
void pull_locks_check_subscription(struct pull_locks *locks);
/* Call when the channel is lost: the broker has requeued all the messages. */
void pull_locks_clear(struct pull_locks *locks);

bool pull_locks_have_unclaimed(const struct pull_locks *locks);
bool pull_locks_are_empty(const struct pull_locks *locks);
/* How many more events of the last event's size fit in the subscription's memory limit. */
size_t pull_locks_get_capacity(const struct pull_locks *locks);

enum lock_action { LOCK_ACKNOWLEDGE, LOCK_RELEASE, LOCK_REJECT, LOCK_RENEW };

struct lock_command {
    enum lock_action action;
    int64_t delay_ms; /* for LOCK_RELEASE */
};

enum lock_outcome { LOCK_DONE, LOCK_UNKNOWN, LOCK_TOO_OLD };

enum lock_outcome pull_locks_apply(struct pull_locks *locks, struct span token, struct lock_command command);
