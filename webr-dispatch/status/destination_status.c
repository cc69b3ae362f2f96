#include "webr-dispatch/status/destination_status.h"

#include <sys/param.h>

#include "common/core/journal/audit.h"
#include "common/core/journal/side_queue.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"

enum { STALL_MARGIN_MS = 5000 };
constexpr int64_t CLOSED_ACCOUNT_LIFETIME_MS = 10 * MINUTE_MS;

struct destination_status *destination_status_create(int64_t steady_ms)
{
    struct destination_status *status = memory_new(sizeof *status);
    status->progress_ms = steady_ms;
    return status;
}

void destination_status_destroy(void *value)
{
    struct destination_status *status = value;
    map_free(&status->accounts, account_destroy);
    buffer_free(&status->state);
    free(status);
}

struct epoch_account *destination_status_get_account(struct destination_status *status, uint64_t epoch,
                                                     int64_t steady_ms)
{
    struct epoch_account *account = map_get(&status->accounts, MAP_KEY(epoch));
    if (!account)
        map_put(&status->accounts, MAP_KEY(epoch), account = account_create(epoch, steady_ms));
    return account;
}

struct epoch_account *destination_status_get_next_account(struct destination_status *status, struct span side_queue,
                                                          struct map_cursor *cursor)
{
    struct epoch_account *account;
    do
        account = map_next(&status->accounts, cursor);
    while (account && !account_is_in_queue(account, side_queue));
    return account;
}

void destination_status_update_backlog(struct destination_status *status, int64_t steady_ms)
{
    if (status->backlog == status->pull_backlog)
        status->progress_ms = steady_ms;
    status->backlog = status->pull_backlog = 0;
    MAP_FOREACH (const struct epoch_account, account, &status->accounts) {
        status->backlog += account->open_count;
        status->pull_backlog += account_is_pulled(account) ? account->open_count : 0;
    }
}

static void close_number(struct destination_status *status, struct delivery_number number, int64_t steady_ms)
{
    struct epoch_account *account = destination_status_get_account(status, number.epoch, steady_ms);
    uint64_t open_count = account->open_count;
    if (number.epoch == 0 && open_count > 0)
        number.value = account->open.items[0].after + 1;
    if (number.value > 0)
        account_close(account, range_of_number(number.value), steady_ms);
    status->backlog -= open_count - account->open_count;
    if (account_is_pulled(account))
        status->pull_backlog -= open_count - account->open_count;
    else
        status->progress_ms = steady_ms;
}

static struct epoch_account *get_queue_account(struct destination_status *status, uint64_t epoch,
                                               struct span side_queue, int64_t steady_ms)
{
    struct epoch_account *account = destination_status_get_account(status, epoch, steady_ms);
    if (!account->side_queue && side_queue.size > 0)
        account->side_queue = span_copy(side_queue);
    return account;
}

static void apply_move(struct destination_status *status, const struct record *record, int64_t steady_ms)
{
    struct manifest_cursor cursor = {};
    if (!side_queue_read_record(record, &cursor))
        return;
    struct delivery_number number = cursor.delivery.number;
    struct epoch_account *account = get_queue_account(status, number.epoch, record->member, steady_ms);
    /* An unnumbered delivery has no known owner. */
    account->is_own |=
        record->number.epoch == 0 || destination_status_get_account(status, record->number.epoch, steady_ms)->is_own;
    /* A replay's waiting time starts now, regardless of its event's age. */
    account_open_number(account, number.value, record->generation ? record->at_ms : record->accepted_ms, steady_ms);
    destination_status_update_backlog(status, steady_ms);
}

static void apply_state(struct destination_status *status, const struct record *record, int64_t steady_ms)
{
    if (!status->is_owned || destination_status_get_state(status).status != record->status)
        status->progress_ms = steady_ms;
    status->is_owned = true;
    MAP_FOREACH (struct epoch_account, account, &status->accounts)
        account->is_worker_absent &= account_is_pulled(account);
    buffer_clear(&status->state);
    record_add(&status->state, record);
}

/* Clears the state here, because no worker may remain to report that the destination is no longer stuck. */
static void clear_stuck_delivery(struct destination_status *status, const struct record *dead_letter)
{
    struct record state = destination_status_get_state(status);
    if (dead_letter->number.epoch != 0 && span_equals(MAP_KEY(state.number), MAP_KEY(dead_letter->number)))
        buffer_clear(&status->state);
}

static void apply_audit(struct destination_status *status, const struct record *record, int64_t steady_ms)
{
    struct wire_reader entries = {record->detail, false};
    for (struct audit_entry entry = {}; audit_read_entry(&entries, &entry);)
        if (entry.epoch != 0)
            account_adopt(get_queue_account(status, entry.epoch, record->member, steady_ms), entry.last_number,
                          &entry.numbers, record->accepted_ms, steady_ms);
}

static void apply_numbers(struct destination_status *status, const struct record *record, int64_t steady_ms)
{
    struct epoch_account *account = get_queue_account(status, record->number.epoch, record->member, steady_ms);
    if (record->kind == RECORD_QUEUED) {
        struct range numbers = {record->number.value - 1, record->number.value - 1 + record->generation};
        account_open(account, numbers, (struct time_span){record->accepted_ms, record->until_ms}, steady_ms);
        return;
    }
    struct ranges closed = {};
    ranges_decode(&closed, record->detail);
    account_close_all(account, &closed, steady_ms);
    ranges_free(&closed);
}

void destination_status_apply_record(struct destination_status *status, const struct record *record, int64_t steady_ms)
{
    if (record->kind == RECORD_FAILED || record->kind == RECORD_DUPLICATE)
        status->progress_ms = steady_ms;
    if (record_closes_number(record))
        close_number(status, record->number, steady_ms);
    if (record->kind == RECORD_DELIVERED) {
        status->delivered_count++;
        status->last_delivery_ms = record->at_ms;
    } else if (record->kind == RECORD_DEAD) {
        clear_stuck_delivery(status, record);
    } else if (record->kind == RECORD_MOVED) {
        apply_move(status, record, steady_ms);
    } else if (record->kind == RECORD_STATE) {
        apply_state(status, record, steady_ms);
    } else if (record->kind == RECORD_RELEASED) {
        status->is_owned = false;
    } else if (record->kind == RECORD_QUEUED || record->kind == RECORD_CLOSED || record->kind == RECORD_AUDIT) {
        (record->kind == RECORD_AUDIT ? apply_audit : apply_numbers)(status, record, steady_ms);
        destination_status_update_backlog(status, steady_ms);
    }
}

struct record destination_status_get_state(const struct destination_status *status)
{
    struct record record;
    record_decode(buffer_span(&status->state), &record);
    return record;
}

static int64_t get_max_attempt_ms(const struct subscription *subscription)
{
    double rate = subscription->subscriber->rate_limit;
    return subscription->timeout_ms + (rate > 0 ? (int64_t)((double)SECOND_MS / rate) : 0);
}

/* A worker with a delivery in progress reports an outcome within this time. */
static int64_t get_stall_timeout_ms(const struct destination *destination)
{
    const struct subscriber *subscriber = destination->subscriber;
    int64_t max_ms = 0;
    for (size_t i = 0; i < (subscriber ? subscriber->subscription_count : destination->member_count); i++) {
        int64_t attempt_ms = get_max_attempt_ms(subscriber ? &subscriber->subscriptions[i] : destination->members[i]);
        max_ms = MAX(attempt_ms, max_ms);
    }
    return max_ms + STALL_MARGIN_MS;
}

static bool can_deliver(const struct destination *destination)
{
    if (destination->subscriber)
        return destination->subscriber->is_active && !destination->subscriber->is_paused;
    for (size_t i = 0; i < destination->member_count; i++)
        if (destination->members[i]->is_active && !destination->members[i]->subscriber->is_paused)
            return true;
    return false;
}

bool destination_status_is_stalled(const struct destination_status *status, const struct destination *destination,
                                   int64_t steady_ms)
{
    return status->backlog > status->pull_backlog && can_deliver(destination) &&
           steady_ms - status->progress_ms > get_stall_timeout_ms(destination);
}

void destination_status_set_counts(struct destination_status *status, uint32_t consumers, int64_t steady_ms)
{
    if (status->is_counted && status->consumers == 0)
        status->progress_ms = steady_ms;
    status->is_counted = true;
    status->consumers = consumers;
}

int64_t destination_status_get_oldest_ms(const struct destination_status *status)
{
    int64_t oldest_ms = INT64_MAX;
    MAP_FOREACH (const struct epoch_account, account, &status->accounts)
        if (account->open_count > 0)
            oldest_ms = MIN(oldest_ms, account_get_time_span(account, &account->open).first_ms);
    return status->backlog > 0 ? oldest_ms : 0;
}

uint64_t destination_status_count_missing(const struct destination_status *status)
{
    uint64_t count = 0;
    MAP_FOREACH (const struct epoch_account, account, &status->accounts)
        count += ranges_count_numbers(&account->missing);
    return count;
}

static void drop_closed_accounts(struct destination_status *status, int64_t steady_ms)
{
    uint64_t newest_epoch = 0;
    MAP_FOREACH (const struct epoch_account, account, &status->accounts)
        newest_epoch = MAX(newest_epoch, account->side_queue ? 0 : account->epoch);
    MAP_FOREACH (const struct epoch_account, account, &status->accounts)
        if (account->open_count == 0 && account->epoch != newest_epoch &&
            steady_ms - account->progress_ms > CLOSED_ACCOUNT_LIFETIME_MS)
            account_destroy(map_remove(&status->accounts, MAP_KEY_OF(account)));
}

void destination_status_save(struct buffer *out, struct destination_status *status, int64_t steady_ms)
{
    wire_add_number(out, status->delivered_count);
    wire_add_number(out, (uint64_t)status->last_delivery_ms);
    wire_add_bytes(out, buffer_span(&status->state));
    wire_add_number(out, status->is_owned);
    drop_closed_accounts(status, steady_ms);
    wire_add_number(out, status->accounts.count);
    MAP_FOREACH (const struct epoch_account, account, &status->accounts)
        account_save(out, account);
}

static void restore_outcomes(struct wire_reader *reader, struct destination_status *status)
{
    status->delivered_count = wire_read_number(reader);
    status->last_delivery_ms = wire_read_time(reader);
    buffer_add(&status->state, wire_read_bytes(reader));
}

void destination_status_restore(struct wire_reader *reader, struct destination_status *status, int64_t steady_ms)
{
    restore_outcomes(reader, status);
    status->is_owned = wire_read_number(reader) != 0;
    for (uint64_t count = wire_read_number(reader); count > 0 && !reader->has_failed; count--) {
        struct epoch_account *account = account_restore(reader, steady_ms);
        map_put(&status->accounts, MAP_KEY(account->epoch), account);
    }
    destination_status_update_backlog(status, steady_ms);
}

void destination_status_migrate(struct wire_reader *reader, struct destination_status *status, int64_t steady_ms)
{
    uint64_t backlog = wire_read_number(reader);
    int64_t oldest_ms = wire_read_time(reader);
    wire_read_time(reader); /* when the newest settled event was accepted */
    restore_outcomes(reader, status);
    status->is_owned = true;
    struct epoch_account *account = destination_status_get_account(status, 0, steady_ms);
    account->is_own = true;
    account_open(account, (struct range){0, backlog}, (struct time_span){oldest_ms, oldest_ms}, steady_ms);
    destination_status_update_backlog(status, steady_ms);
}
