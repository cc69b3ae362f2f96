#include "gerouter/pull/pull_locks.h"

#include <sys/param.h>

#include "common/core/delivery/pull_queue.h"
#include "common/core/delivery/retry_limits.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/fifo.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/list.h"
#include "common/lib/base/map.h"
#include "common/lib/base/memory.h"
#include "common/lib/json/writer.h"
#include "common/lib/loop/timer.h"

enum { LOCK_MS = 60000, UNCLAIMED_MS = 3000, MEMORY_LIMIT = 16 << 20, LOCK_OVERHEAD = 512, JOURNAL_POLL_MS = 2 };

enum lock_state { STATE_UNCLAIMED, STATE_LOCKED, STATE_DELAYED, STATE_DEAD_LETTERING };

struct pull_lock {
    TAILQ_ENTRY(pull_lock) link;
    struct pull_locks *owner;
    enum lock_state state;
    struct occurrence_id token;
    uint64_t tag, delivery_count;
    int64_t deadline_ms; /* loop time at which to requeue, well before the broker's consumer timeout */
    struct timer *timer;
    int64_t locked_ms;
    bool is_settled;
    struct buffer message;      /* its headers, then its body */
    struct pull_message pulled; /* borrows from the message */
};

struct pull_pending_ack {
    uint64_t tag, batch_number;
};

TAILQ_HEAD(lock_list, pull_lock);

struct pull_locks {
    struct pull_locks_dependencies deps;
    char *label, *subscriber;
    int64_t created_ms; /* of the subscription */
    struct lock_list unclaimed, others;
    struct map locked_by_token;
    size_t used, last_size;
    struct timer *capacity_timer;
    FIFO(struct pull_pending_ack) pending_acks;
    struct timer *ack_timer;
};

static int64_t get_now_ms(const struct pull_locks *locks)
{
    return (int64_t)uv_now(locks->deps.daemon->loop);
}

static const struct model *get_model(const struct pull_locks *locks)
{
    return live_config_get_model(locks->deps.daemon->live_config);
}

static void unlink_lock(struct pull_lock *lock)
{
    struct pull_locks *locks = lock->owner;
    TAILQ_REMOVE(lock->state == STATE_UNCLAIMED ? &locks->unclaimed : &locks->others, lock, link);
    if (lock->state == STATE_LOCKED)
        map_remove(&locks->locked_by_token, occurrence_id_span(&lock->token));
}

static void set_lock_state(struct pull_lock *lock, enum lock_state state)
{
    unlink_lock(lock);
    lock->state = state;
    TAILQ_INSERT_TAIL(&lock->owner->others, lock, link);
    if (state == STATE_LOCKED)
        map_put(&lock->owner->locked_by_token, occurrence_id_span(&lock->token), lock);
}

static void release_memory(struct pull_locks *locks, size_t size)
{
    if (pull_locks_get_capacity(locks) == 0)
        timer_ensure_started(locks->capacity_timer, 0);
    locks->used -= size;
}

static void drop_message(struct pull_lock *lock)
{
    release_memory(lock->owner, lock->message.size);
    buffer_free(&lock->message);
}

static void destroy_lock(struct pull_lock *lock)
{
    if (lock->state == STATE_DEAD_LETTERING)
        dead_letter_queue_cancel_callbacks(lock->owner->deps.dead, lock);
    lock_reporter_remove(lock->owner->deps.reporter, lock->pulled.delivery.number, !lock->is_settled);
    unlink_lock(lock);
    drop_message(lock);
    release_memory(lock->owner, LOCK_OVERHEAD);
    timer_free(lock->timer);
    free(lock);
}

static void requeue_lock(struct pull_lock *lock)
{
    channel_requeue(lock->owner->deps.channel, lock->tag);
    destroy_lock(lock);
}

static void on_lock_expired(void *lock)
{
    requeue_lock(lock);
}

static void send_acks(struct pull_locks *locks, bool waits_for_journal)
{
    for (const struct pull_pending_ack *ack; (ack = fifo_at(&locks->pending_acks, 0)); fifo_pop(&locks->pending_acks)) {
        if (waits_for_journal && !journal_is_confirmed_or_stalled(locks->deps.daemon->journal, ack->batch_number))
            break;
        channel_ack(locks->deps.channel, ack->tag, false);
    }
}

static void on_ack_timer(void *context)
{
    struct pull_locks *locks = context;
    struct journal *journal = locks->deps.daemon->journal;
    send_acks(locks, true);
    const struct pull_pending_ack *first = fifo_at(&locks->pending_acks, 0);
    if (!first)
        return;
    if (first->batch_number == journal_get_batch_number(journal))
        journal_flush(journal);
    timer_start(locks->ack_timer, JOURNAL_POLL_MS);
}

/* Call immediately after writing the lock's outcome to the journal. */
static void queue_ack(struct pull_lock *lock)
{
    struct pull_locks *locks = lock->owner;
    *fifo_push(&locks->pending_acks) =
        (struct pull_pending_ack){lock->tag, journal_get_batch_number(locks->deps.daemon->journal)};
    timer_ensure_started(locks->ack_timer, 0);
    lock->is_settled = true;
    destroy_lock(lock);
}

static void settle_delivered(struct pull_lock *lock)
{
    struct record record = record_from_delivery(RECORD_DELIVERED, lock->pulled.destination, &lock->pulled.delivery);
    record.attempt = (int)lock->delivery_count;
    record.duration_ms = get_now_ms(lock->owner) - lock->locked_ms;
    /* An unnumbered delivery comes from an earlier release, which recorded it as delivered when it was queued. */
    if (record.number.epoch != 0)
        journal_write(lock->owner->deps.daemon->journal, &record);
    queue_ack(lock);
}

/* Returns false if `requested_ms` had to be shortened to the lock's deadline. */
static bool set_lock_timeout(struct pull_lock *lock, int64_t requested_ms)
{
    int64_t left_ms = lock->deadline_ms - get_now_ms(lock->owner);
    timer_start(lock->timer, MIN(requested_ms, left_ms));
    return requested_ms <= left_ms;
}

static int64_t get_lock_duration_ms(const struct pull_locks *locks)
{
    int64_t max_ms = get_model(locks)->settings.worker.consumer_timeout_ms / 2;
    return MIN(LOCK_MS, max_ms);
}

static void on_dead_lettered(void *lock, bool is_kept)
{
    (is_kept ? queue_ack : requeue_lock)(lock);
}

static void dead_letter_lock(struct pull_lock *lock, const struct dead_letter *dead_letter)
{
    set_lock_state(lock, STATE_DEAD_LETTERING);
    set_lock_timeout(lock, INT64_MAX);
    dead_letter_queue_add(lock->owner->deps.dead, dead_letter, on_dead_lettered, lock);
}

static void dead_letter_with_reason(struct pull_lock *lock, const char *reason, const char *last_outcome,
                                    uint64_t attempts)
{
    dead_letter_lock(lock, &(struct dead_letter){.delivery = lock->pulled.delivery,
                                                 .destination = lock->pulled.destination,
                                                 .reason = span_of(reason),
                                                 .last_outcome = span_of(last_outcome),
                                                 .attempts = (int)attempts,
                                                 .last_attempt_ms = clock_get_wall_ms()});
}

static void validate_message(struct pull_lock *lock, size_t headers_size)
{
    const struct pull_locks *locks = lock->owner;
    const struct subscription *subscription = model_find_subscription(get_model(locks), span_of(locks->label));
    struct retry_policy policy = subscription ? subscription->retry : (struct retry_policy){};
    uint64_t attempts = lock->delivery_count - 1;
    struct span headers = span_head(buffer_span(&lock->message), headers_size);
    struct span body = {lock->message.data + headers_size, lock->message.size - headers_size};
    bool is_readable = pull_queue_decode(headers, body, span_of(locks->subscriber), &lock->pulled);
    const struct delivery *delivery = &lock->pulled.delivery;
    int64_t age_ms = delivery->replay_generation == 0 ? clock_get_wall_ms() - delivery->event.accepted_ms : 0;
    struct retry_limits limits = retry_limits_check(&policy, (int64_t)attempts, age_ms);
    lock_reporter_add(locks->deps.reporter, delivery->number);
    if (!is_readable) {
        struct occurrence_id id;
        struct dead_letter dead_letter = pull_queue_make_unreadable_letter(body, span_of(locks->subscriber), &id);
        dead_letter_lock(lock, &dead_letter);
    } else if (pull_queue_is_orphaned(&lock->pulled, get_model(locks))) {
        dead_letter_with_reason(lock, PULL_REMOVED_REASON, "not acknowledged", attempts);
    } else if (limits.is_exhausted) {
        dead_letter_with_reason(lock, "it was received max_attempts times and never acknowledged", "not acknowledged",
                                attempts);
    } else if (limits.is_expired) {
        dead_letter_with_reason(lock, "its ttl ran out before it was acknowledged", "not acknowledged", attempts);
    } else {
        set_lock_timeout(lock, UNCLAIMED_MS);
    }
}

void pull_locks_add_message(struct pull_locks *locks, const struct message *message)
{
    bool has_capacity = pull_locks_get_capacity(locks) > 0;
    locks->last_size = message->body.size;
    if (!has_capacity) {
        channel_requeue(locks->deps.channel, message->tag);
        return;
    }
    uint64_t redelivery_count = message->is_redelivered;
    struct span count_header = headers_get(message->headers, SPAN("x-delivery-count"));
    if (count_header.size > 0)
        span_to_unsigned(count_header, &redelivery_count);
    struct pull_lock *lock = memory_new(sizeof *lock);
    *lock = (struct pull_lock){.owner = locks,
                               .token = occurrence_id_from_position(
                                   (struct event_position){crypto_get_random_number(), crypto_get_random_number()}),
                               .tag = message->tag,
                               .delivery_count = redelivery_count + 1,
                               .deadline_ms =
                                   get_now_ms(locks) + get_model(locks)->settings.worker.consumer_timeout_ms / 10 * 9,
                               .timer = timer_new(locks->deps.daemon->loop, on_lock_expired, lock)};
    buffer_add(&lock->message, message->headers);
    buffer_add(&lock->message, message->body);
    locks->used += lock->message.size + LOCK_OVERHEAD;
    TAILQ_INSERT_TAIL(&locks->unclaimed, lock, link);
    validate_message(lock, message->headers.size);
}

void pull_locks_lock_events(struct pull_locks *locks, size_t max_events, struct buffer *out)
{
    struct pull_lock *lock;
    for (size_t count = 0; count < max_events && (lock = TAILQ_FIRST(&locks->unclaimed)); count++) {
        set_lock_state(lock, STATE_LOCKED);
        lock->locked_ms = get_now_ms(locks);
        set_lock_timeout(lock, get_lock_duration_ms(locks));
        json_write_raw(out, nullptr, "{\"brokerProperties\":{");
        json_write_text(out, "lockToken", occurrence_id_span(&lock->token));
        json_write_number(out, "deliveryCount", (int64_t)lock->delivery_count);
        json_write_close(out, "}");
        json_write_value(out, "event", lock->pulled.cloud_event);
        json_write_close(out, "}");
    }
}

enum lock_outcome pull_locks_apply(struct pull_locks *locks, struct span token, struct lock_command command)
{
    struct pull_lock *lock = map_get(&locks->locked_by_token, token);
    if (!lock)
        return LOCK_UNKNOWN;
    if (command.action == LOCK_RENEW)
        return set_lock_timeout(lock, get_lock_duration_ms(locks)) ? LOCK_DONE : LOCK_TOO_OLD;
    if (command.action == LOCK_ACKNOWLEDGE) {
        settle_delivered(lock);
    } else if (command.action == LOCK_REJECT) {
        dead_letter_with_reason(lock, "its receiver rejected it", "rejected", lock->delivery_count);
    } else if (command.delay_ms == 0) {
        requeue_lock(lock);
    } else {
        set_lock_state(lock, STATE_DELAYED);
        drop_message(lock);
        set_lock_timeout(lock, command.delay_ms);
    }
    return LOCK_DONE;
}

static void for_each_lock(struct lock_list *list, void (*callback)(struct pull_lock *lock))
{
    TAILQ_FOREACH_SAFE (lock, list, link)
        callback(lock);
}

void pull_locks_release_unclaimed(struct pull_locks *locks)
{
    for_each_lock(&locks->unclaimed, requeue_lock);
}

static void settle_orphan(struct pull_lock *lock)
{
    if (lock->state == STATE_DELAYED)
        requeue_lock(lock); /* its message was freed, so the dispatcher dead-letters it */
    else if (lock->state != STATE_DEAD_LETTERING && pull_queue_is_orphaned(&lock->pulled, get_model(lock->owner)))
        dead_letter_with_reason(lock, PULL_REMOVED_REASON, "not acknowledged",
                                lock->delivery_count - (lock->state == STATE_UNCLAIMED));
}

void pull_locks_check_subscription(struct pull_locks *locks)
{
    const struct subscription *subscription = model_find_subscription(get_model(locks), span_of(locks->label));
    bool is_pulled = subscription && subscription->target == TARGET_PULL;
    if (is_pulled && subscription->identity.created_ms == locks->created_ms)
        return;
    locks->created_ms = is_pulled ? subscription->identity.created_ms : locks->created_ms;
    for_each_lock(&locks->others, settle_orphan);
    for_each_lock(&locks->unclaimed, settle_orphan);
}

void pull_locks_clear(struct pull_locks *locks)
{
    fifo_free(&locks->pending_acks);
    for_each_lock(&locks->unclaimed, destroy_lock);
    for_each_lock(&locks->others, destroy_lock);
}

bool pull_locks_have_unclaimed(const struct pull_locks *locks)
{
    return !TAILQ_EMPTY(&locks->unclaimed);
}

bool pull_locks_are_empty(const struct pull_locks *locks)
{
    return locks->used == 0 && locks->pending_acks.count == 0;
}

size_t pull_locks_get_capacity(const struct pull_locks *locks)
{
    return locks->used >= MEMORY_LIMIT ? 0 : (MEMORY_LIMIT - locks->used) / (locks->last_size + LOCK_OVERHEAD) + 1;
}

struct pull_locks *pull_locks_create(const struct pull_locks_dependencies *deps,
                                     const struct subscription *subscription)
{
    struct pull_locks *locks = memory_new(sizeof *locks);
    locks->deps = *deps;
    locks->label = memory_copy_text(subscription->label);
    locks->subscriber = memory_copy_text(subscription->subscriber->identity.name);
    locks->capacity_timer = timer_new(deps->daemon->loop, deps->on_capacity, deps->context);
    locks->created_ms = subscription->identity.created_ms;
    locks->ack_timer = timer_new(deps->daemon->loop, on_ack_timer, locks);
    TAILQ_INIT(&locks->unclaimed);
    TAILQ_INIT(&locks->others);
    return locks;
}

void pull_locks_destroy(struct pull_locks *locks)
{
    send_acks(locks, false); /* the daemon flushes the journal before it exits */
    pull_locks_clear(locks);
    timer_free(locks->ack_timer);
    map_free(&locks->locked_by_token, nullptr);
    timer_free(locks->capacity_timer);
    free(locks->label);
    free(locks->subscriber);
    free(locks);
}
