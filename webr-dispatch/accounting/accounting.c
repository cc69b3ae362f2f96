#include "webr-dispatch/accounting/accounting.h"

#include "common/core/broker/topology.h"
#include "common/core/delivery/queue_role.h"
#include "common/core/journal/side_queue.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"
#include "webr-dispatch/accounting/auditor.h"
#include "webr-dispatch/accounting/input_accounts.h"
#include "webr-dispatch/accounting/lost_batch.h"
#include "webr-dispatch/accounting/pull_auditor.h"
#include "webr-dispatch/accounting/pull_cleanup.h"
#include "webr-dispatch/accounting/recovery.h"
#include "webr-dispatch/accounting/rerouted.h"

enum {
    CHECK_INTERVAL_MS = 500,
    URGENT_INPUT_COUNT = 48,  /* inputs waiting for a commit that make it urgent; a small part of the prefetch */
    COMMIT_TIMEOUT_MS = 2000, /* a slow history must not stop routing */
};

struct accounting {
    struct daemon *daemon;
    struct status_table *status_table;
    struct history *history;
    struct dispatcher *dispatcher;
    struct journal_barrier barrier;
    struct input_accounts *inputs;
    struct auditor *auditor;
    struct pull_auditor *pull_auditor;
    struct pull_cleanup *pull_cleanup;
    struct recovery *recovery;
    struct rerouted *rerouted;
    struct timer *check_timer, *commit_timeout;
    uint64_t awaited_commit;
    size_t uncommitted_input_count; /* inputs that wait for `awaited_commit` */
};

static void check_accounts(void *context)
{
    struct accounting *accounting = context;
    auditor_check(accounting->auditor);
    pull_auditor_check(accounting->pull_auditor);
    recovery_check(accounting->recovery);
    if (input_accounts_check(accounting->inputs) || accounting->status_table->backlog > 0)
        timer_start(accounting->check_timer, CHECK_INTERVAL_MS);
}

static void announce_numbers(struct journal *journal, struct span destination, struct epoch_account *account,
                             uint64_t last_number)
{
    if (!account_is_numbered_here(account) || last_number <= account->announced_number)
        return;
    struct range numbers = {account->announced_number, last_number};
    struct time_span accepted = account_get_time_span(account, &(struct ranges){&numbers, .count = 1});
    journal_write(journal, &(struct record){
                               RECORD_QUEUED, .destination = destination, .number = {account->epoch, numbers.after + 1},
                               .generation = numbers.through - numbers.after, .accepted_ms = accepted.first_ms,
                               .until_ms = accepted.last_ms, .member = span_of(account->side_queue)});
    account->announced_number = last_number;
}

/* Announce only numbers that the history has committed: after a crash, nothing would identify the others. */
static void acknowledge_inputs(struct accounting *accounting, uint64_t commit_number)
{
    MAP_FOREACH (struct destination_status, status, &accounting->status_table->destinations) {
        MAP_FOREACH (struct epoch_account, account, &status->accounts)
            announce_numbers(accounting->daemon->journal, MAP_KEY_OF(status), account,
                             commit_number == UINT64_MAX ? ranges_get_last(&account->known) : account->saved_number);
    }
    input_accounts_announce(accounting->inputs);
    dispatcher_acknowledge(accounting->dispatcher, commit_number);
}

static void on_commit_timeout(void *context)
{
    acknowledge_inputs(context, UINT64_MAX);
}

static uint64_t request_commit(struct accounting *accounting)
{
    uint64_t commit_number = history_request_commit(accounting->history, false);
    if (commit_number != accounting->awaited_commit)
        accounting->uncommitted_input_count = 0;
    accounting->awaited_commit = commit_number;
    if (++accounting->uncommitted_input_count >= URGENT_INPUT_COUNT)
        history_request_commit(accounting->history, true);
    timer_ensure_started(accounting->commit_timeout, commit_number ? COMMIT_TIMEOUT_MS : 0);
    return commit_number;
}

void accounting_record_commit_start(struct accounting *accounting)
{
    MAP_FOREACH (struct destination_status, status, &accounting->status_table->destinations) {
        MAP_FOREACH (struct epoch_account, account, &status->accounts)
            account->saved_number = ranges_get_last(&account->known);
    }
}

void accounting_handle_commit(struct accounting *accounting, uint64_t commit_number)
{
    acknowledge_inputs(accounting, commit_number);
    timer_stop(accounting->commit_timeout);
    if (accounting->awaited_commit > commit_number)
        request_commit(accounting);
}

void accounting_open_numbers(struct accounting *accounting, struct span destination, const struct delivery *deliveries,
                             size_t count)
{
    const struct delivery *first = deliveries, *last = &deliveries[count - 1];
    int64_t steady_ms = clock_get_steady_ms();
    struct destination_status *status = status_table_get_destination(accounting->status_table, destination);
    struct epoch_account *account = destination_status_get_account(status, first->number.epoch, steady_ms);
    /* A replay's waiting time starts now, regardless of its event's age. */
    struct time_span accepted = {first->replay_generation ? clock_get_wall_ms() : first->event.accepted_ms,
                                 last->replay_generation ? clock_get_wall_ms() : last->event.accepted_ms};
    if (account->known.count == 0)
        account->announced_number = first->number.value - 1;
    account->is_own = true;
    if (first->replay_generation && !account->side_queue)
        account->side_queue = queue_role_format_queue_name(destination, (struct queue_id){.role = QUEUE_ROLE_REPLAY});
    account_open(account, (struct range){first->number.value - 1, last->number.value}, accepted, steady_ms);
    status_table_update_backlog(accounting->status_table, status);
    lost_batch_store_manifests(accounting->history, destination, deliveries, count);
    rerouted_record_queued(accounting->rerouted, status, deliveries, count);
    timer_ensure_started(accounting->check_timer, CHECK_INTERVAL_MS);
}

void accounting_record_rerouted_event(struct accounting *accounting, struct span event_id)
{
    rerouted_add_event(accounting->rerouted, event_id);
}

void accounting_receive_input(struct accounting *accounting, const struct inbound_pack *input)
{
    input_accounts_receive(accounting->inputs, input);
    timer_ensure_started(accounting->check_timer, CHECK_INTERVAL_MS);
}

uint64_t accounting_release_input(struct accounting *accounting, const struct inbound_pack *input)
{
    input_accounts_close(accounting->inputs, input);
    return request_commit(accounting);
}

void accounting_apply_record(struct accounting *accounting, const struct record *record, bool is_own, int64_t steady_ms)
{
    if (journal_barrier_apply_record(&accounting->barrier, record, is_own, steady_ms))
        input_accounts_mark_current(accounting->inputs);
    struct manifest_cursor moved = {};
    if (record->kind == RECORD_MOVED && side_queue_read_record(record, &moved)) {
        lost_batch_store_manifests(accounting->history, record->destination, &moved.delivery, 1);
        rerouted_record_moved(accounting->rerouted, record->number, &moved.delivery);
    }
    if (record->kind >= RECORD_QUEUED) {
        timer_ensure_started(accounting->check_timer, CHECK_INTERVAL_MS);
        if (span_equals(record->destination, SPAN(TOPOLOGY_DISPATCH)))
            input_accounts_apply_record(accounting->inputs, record);
        else
            auditor_apply_record(accounting->auditor, record, is_own);
    }
    pull_auditor_apply_record(accounting->pull_auditor, record);
    recovery_apply_record(accounting->recovery, record);
}

void accounting_handle_journal_break(struct accounting *accounting, enum stream_break cause)
{
    if (cause == STREAM_EXPIRED)
        input_accounts_clear(accounting->inputs);
    auditor_reset(accounting->auditor);
    journal_barrier_write_marker(&accounting->barrier);
}

bool accounting_is_journal_stalled(const struct accounting *accounting)
{
    return journal_barrier_is_stalled(&accounting->barrier);
}

void accounting_save(struct buffer *out, const struct accounting *accounting)
{
    input_accounts_save(out, accounting->inputs);
}

void accounting_restore(struct wire_reader *reader, struct accounting *accounting)
{
    input_accounts_restore(reader, accounting->inputs);
}

struct accounting *accounting_create(struct daemon *daemon, struct status_table *status_table)
{
    struct accounting *accounting = memory_new(sizeof *accounting);
    *accounting = (struct accounting){daemon,
                                      status_table,
                                      .barrier = {daemon->journal, .kind = RECORD_ACCOUNTING_MARKER},
                                      .inputs = input_accounts_create(daemon, &accounting->barrier),
                                      .rerouted = rerouted_create(daemon->loop),
                                      .check_timer = timer_new(daemon->loop, check_accounts, accounting),
                                      .commit_timeout = timer_new(daemon->loop, on_commit_timeout, accounting)};
    return accounting;
}

void accounting_start(struct accounting *accounting, struct history *history, struct dead_index *index,
                      struct dispatcher *dispatcher)
{
    accounting->history = history;
    accounting->dispatcher = dispatcher;
    accounting->auditor =
        auditor_create(accounting->daemon, dispatcher, accounting->status_table, &accounting->barrier);
    accounting->pull_auditor = pull_auditor_create(accounting->daemon, accounting->status_table, &accounting->barrier);
    accounting->pull_cleanup = pull_cleanup_create(accounting->daemon, accounting->status_table, history);
    accounting->recovery =
        recovery_create(accounting->daemon, accounting->status_table, history, index, accounting->rerouted);
    journal_barrier_write_marker(&accounting->barrier);
    timer_start(accounting->check_timer, CHECK_INTERVAL_MS);
}

void accounting_destroy(struct accounting *accounting)
{
    recovery_destroy(accounting->recovery);
    rerouted_destroy(accounting->rerouted);
    pull_cleanup_destroy(accounting->pull_cleanup);
    pull_auditor_destroy(accounting->pull_auditor);
    auditor_destroy(accounting->auditor);
    input_accounts_destroy(accounting->inputs);
    timer_free(accounting->check_timer);
    timer_free(accounting->commit_timeout);
    free(accounting);
}
