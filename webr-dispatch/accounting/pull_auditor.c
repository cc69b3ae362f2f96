#include "webr-dispatch/accounting/pull_auditor.h"

#include <sys/param.h>

#include "common/core/delivery/pull_queue.h"
#include "common/core/journal/audit.h"
#include "common/lib/amqp/channel.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"
#include "webr-dispatch/accounting/auditor.h"

enum {
    INTERVAL_MS = 2000,
    CONFIRMATION_MS = 1500, /* less than INTERVAL_MS, so that the second audit decides */
    AUDIT_SPACING_MS = 20,  /* between the audits of two queues */
    TIMEOUT_MS = 10000,
    ANNOUNCE_INTERVAL_MS = 20000, /* well below the inactivity timeout after which another dispatcher takes over */
};

typedef void count_handler(struct pull_auditor *auditor, uint32_t message_count, uint32_t consumer_count);

struct pull_auditor {
    struct daemon *daemon;
    struct status_table *status_table;
    struct journal_barrier *barrier;
    struct channel *channel; /* created on first use */
    struct map declared;     /* queues declared on `channel`; counting a nonexistent queue would close the channel */
    struct timer *timeout, *next_timer;

    char *queue; /* NULL between audits */
    struct destination_status *status;
    uint32_t ready_count, gerouter_count;
    uint64_t request_id, marker;
    struct map responders; /* by journal writer */

    const char *counted_queue;
    count_handler *on_count;
    bool must_verify; /* this audit may mark numbers as missing */
};

static void end_audit(struct pull_auditor *auditor)
{
    if (!auditor->queue)
        return;
    ACCOUNT_FOREACH (account, auditor->status, span_of(auditor->queue)) {
        ranges_free(&account->unlocked);
        account->audit_due_ms = clock_get_steady_ms() + INTERVAL_MS;
    }
    free(auditor->queue);
    auditor->queue = nullptr;
    auditor->marker = auditor->request_id = 0;
    map_free(&auditor->responders, nullptr);
    timer_stop(auditor->timeout);
    timer_start(auditor->next_timer, AUDIT_SPACING_MS);
}

static void on_lost(void *context, int, const char *)
{
    struct pull_auditor *auditor = context;
    map_free(&auditor->declared, nullptr);
    end_audit(auditor);
}

static void abort_audit(void *context)
{
    struct pull_auditor *auditor = context;
    channel_restart(auditor->channel);
    on_lost(auditor, 0, nullptr);
}

/* Counts the unlocked open numbers in the queue's epochs before `end_epoch`. */
static uint64_t count_unlocked(const struct pull_auditor *auditor, uint64_t end_epoch)
{
    uint64_t count = 0;
    ACCOUNT_FOREACH (account, auditor->status, span_of(auditor->queue)) {
        ranges_intersect(&account->unlocked, &account->open);
        count += account->epoch < end_epoch ? ranges_count_numbers(&account->unlocked) : 0;
    }
    return count;
}

static void mark_oldest_suspected(struct epoch_account *account, uint64_t count, int64_t now_ms)
{
    struct ranges suspected = {};
    for (size_t i = 0; i < account->unlocked.count && count > 0; i++) {
        struct range range = account->unlocked.items[i];
        uint64_t size = MIN(count, range.through - range.after);
        ranges_add(&suspected, (struct range){range.after, range.after + size});
        count -= size;
    }
    ranges_intersect(&account->missing, &suspected);
    ranges_intersect(&account->suspected, &suspected);
    if (account->suspected.count > 0 && now_ms - account->suspected_ms >= CONFIRMATION_MS) {
        ranges_add_all(&account->missing, &account->suspected);
        ranges_free(&account->suspected);
        account->is_worker_absent = true; /* a worker's ledger has no record of what a pull receiver did */
    }
    if (account->suspected.count == 0) {
        ranges_add_all(&account->suspected, &suspected);
        account->suspected_ms = now_ms;
    }
    ranges_free(&suspected);
}

static void conclude_audit(struct pull_auditor *auditor)
{
    uint64_t unlocked_count = count_unlocked(auditor, UINT64_MAX);
    uint64_t deficit = unlocked_count - MIN(unlocked_count, auditor->ready_count);
    ACCOUNT_FOREACH (account, auditor->status, span_of(auditor->queue))
        mark_oldest_suspected(account, deficit - MIN(deficit, count_unlocked(auditor, account->epoch)),
                              clock_get_steady_ms());
    end_audit(auditor);
}

static void on_recounted(void *context, uint32_t message_count, uint32_t consumer_count)
{
    struct pull_auditor *auditor = context;
    if (consumer_count == 0)
        abort_audit(auditor);
    else
        auditor->on_count(auditor, message_count, consumer_count - 1);
}

/* No sooner: RabbitMQ 3.10 answers later requests ahead of consume-ok, so the count could lack this consumer. */
static void on_consuming(void *context)
{
    struct pull_auditor *auditor = context;
    channel_count_messages(auditor->channel, auditor->counted_queue, on_recounted, auditor);
    channel_cancel(auditor->channel, nullptr, nullptr);
}

/* A slow queue also reports 0 messages and 0 consumers. A count with this channel's own consumer rules that out. */
static void on_counted(void *context, uint32_t message_count, uint32_t consumer_count)
{
    struct pull_auditor *auditor = context;
    if (message_count > 0 || consumer_count > 0 || !auditor->must_verify) {
        auditor->on_count(auditor, message_count, consumer_count);
        return;
    }
    channel_consume(auditor->channel, auditor->counted_queue, 1);
    channel_await_replies(auditor->channel, on_consuming, auditor);
}

/* Only the temporary consumer of on_counted receives messages. Restarting the channel requeues the message. */
static void on_message(void *context, const struct message *)
{
    abort_audit(context);
}

static void count_queue(struct pull_auditor *auditor, const char *queue, count_handler *on_count)
{
    auditor->counted_queue = queue;
    auditor->on_count = on_count;
    if (!map_put(&auditor->declared, span_of(queue), auditor))
        channel_declare_queue(auditor->channel, &(struct queue){.name = queue, .kind = QUEUE_SHARED});
    channel_count_messages(auditor->channel, queue, on_counted, auditor);
}

static void request_locks(struct pull_auditor *auditor, uint32_t, uint32_t consumer_count)
{
    AUTO_BUFFER request = {};
    auditor->gerouter_count = consumer_count;
    auditor->request_id = crypto_get_random_number();
    wire_add_number(&request, auditor->request_id);
    for (uint32_t i = 0; i < consumer_count; i++)
        channel_publish(auditor->channel,
                        &(struct message){.routing_key = SPAN(PULL_AUDIT_QUEUE), .body = buffer_span(&request)},
                        nullptr, nullptr);
    auditor->marker = journal_barrier_write_marker(auditor->barrier);
}

static void compare_count(struct pull_auditor *auditor, uint32_t message_count, uint32_t)
{
    auditor->ready_count = message_count;
    if (count_unlocked(auditor, UINT64_MAX) <= message_count)
        conclude_audit(auditor);
    else
        count_queue(auditor, PULL_AUDIT_QUEUE, request_locks);
}

static void announce_account(struct pull_auditor *auditor, struct span destination, struct epoch_account *account)
{
    AUTO_BUFFER entry = {};
    audit_add_entry(&entry,
                    &(struct audit_entry){account->epoch, ranges_get_last(&account->known), .numbers = account->open});
    journal_write(auditor->daemon->journal,
                  &(struct record){RECORD_AUDIT, .destination = destination,
                                   .accepted_ms = account_get_time_span(account, &account->open).first_ms,
                                   .member = span_of(account->side_queue), .detail = buffer_span(&entry)});
    account->announce_due_ms = clock_get_steady_ms() + ANNOUNCE_INTERVAL_MS;
}

static void start_audit(struct pull_auditor *auditor, struct span destination, struct destination_status *status,
                        const char *queue)
{
    auditor->queue = memory_copy_text(queue);
    auditor->status = status;
    auditor->must_verify = false;
    int64_t now_ms = clock_get_steady_ms();
    ACCOUNT_FOREACH (account, auditor->status, span_of(auditor->queue)) {
        ranges_add_all(&account->unlocked, &account->open);
        auditor->must_verify |= account->suspected.count > 0;
        if (auditor_is_responsible(account, now_ms) && now_ms >= account->announce_due_ms)
            announce_account(auditor, destination, account);
    }
    timer_start(auditor->timeout, TIMEOUT_MS);
    count_queue(auditor, auditor->queue, compare_count);
}

void pull_auditor_check(struct pull_auditor *auditor)
{
    static const struct channel_handlers handlers = {.message = on_message, .lost = on_lost};
    if (auditor->queue || broker_connection_is_blocked(auditor->daemon->writer))
        return;
    const struct epoch_account *earliest = nullptr;
    struct span destination = SPAN_ABSENT;
    int64_t now_ms = clock_get_steady_ms();
    MAP_FOREACH (const struct destination_status, status, &auditor->status_table->destinations) {
        struct map_cursor accounts = {};
        for (const struct epoch_account *account;
             status->pull_backlog > 0 && (account = map_next(&status->accounts, &accounts));) {
            if (account_is_pulled(account) && auditor_is_responsible(account, now_ms) &&
                now_ms - account->progress_ms >= INTERVAL_MS &&
                account->audit_due_ms < (earliest ? earliest->audit_due_ms : now_ms)) {
                earliest = account;
                destination = MAP_KEY_OF(status);
            }
        }
    }
    if (earliest && !auditor->channel)
        auditor->channel = channel_create(auditor->daemon->writer, &handlers, auditor);
    if (earliest && channel_is_ready(auditor->channel))
        start_audit(auditor, destination, status_table_get_destination(auditor->status_table, destination),
                    earliest->side_queue);
}

static void on_next_timer(void *context)
{
    pull_auditor_check(context);
}

void pull_auditor_apply_record(struct pull_auditor *auditor, const struct record *record)
{
    if (auditor->marker == 0)
        return;
    if (record->kind == RECORD_LOCKS && record->generation == auditor->request_id) {
        map_put(&auditor->responders, MAP_KEY(record->number.epoch), auditor);
        struct wire_reader entries = {record->detail, false};
        for (struct audit_entry entry = {}; audit_read_entry(&entries, &entry);) {
            struct epoch_account *account = map_get(&auditor->status->accounts, MAP_KEY(entry.epoch));
            if (account)
                ranges_remove_all(&account->unlocked, &entry.numbers);
        }
    }
    if (auditor->responders.count >= auditor->gerouter_count &&
        journal_barrier_has_passed(auditor->barrier, auditor->marker))
        conclude_audit(auditor);
}

struct pull_auditor *pull_auditor_create(struct daemon *daemon, struct status_table *status_table,
                                         struct journal_barrier *barrier)
{
    struct pull_auditor *auditor = memory_new(sizeof *auditor);
    *auditor =
        (struct pull_auditor){daemon, status_table, barrier, .timeout = timer_new(daemon->loop, abort_audit, auditor),
                              .next_timer = timer_new(daemon->loop, on_next_timer, auditor)};
    return auditor;
}

void pull_auditor_destroy(struct pull_auditor *auditor)
{
    channel_destroy(auditor->channel);
    on_lost(auditor, 0, nullptr);
    timer_free(auditor->timeout);
    timer_free(auditor->next_timer);
    free(auditor);
}
