#include "webr-dispatch/accounting/input_accounts.h"

#include <sys/param.h>

#include "common/core/broker/connect.h"
#include "common/core/broker/topology.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "webr-dispatch/accounting/lost_incident.h"
#include "webr-dispatch/accounting/queue_probe.h"

/* Each start of an outbox creates an epoch, so the least recently used accounts are evicted. */
enum { MAX_ACCOUNTS = 256, NO_PROGRESS_MS = 2000, PROBE_INTERVAL_MS = 4000 };

struct input_account {
    struct epoch_account *account;
    char *broker;     /* the broker's name, or NULL until gerouter has announced it */
    bool is_complete; /* every closed number is known; otherwise the first gap is not evidence of a loss */
    bool is_unannounced;
    struct ranges routed; /* by this process */
    uint64_t gap_marker;
    int64_t probe_due_ms;
    struct queue_probe *probe;
    struct broker_connection *probe_connection; /* to a broker other than the first */
};

struct input_accounts {
    struct daemon *daemon;
    struct journal_barrier *barrier;
    struct map by_epoch;
    bool has_read_journal; /* without a break, since before the start of any unknown epoch */
};

static void end_probe(struct input_account *input)
{
    queue_probe_cancel(input->probe);
    broker_connection_destroy(input->probe_connection);
    input->probe = nullptr;
    input->probe_connection = nullptr;
}

static void free_input_account(void *value)
{
    struct input_account *input = value;
    end_probe(input);
    account_destroy(input->account);
    ranges_free(&input->routed);
    free(input->broker);
    free(input);
}

static void evict_oldest_account(struct input_accounts *accounts)
{
    struct map_cursor cursor = {};
    const struct input_account *oldest = map_next(&accounts->by_epoch, &cursor);
    for (const struct input_account *input; (input = map_next(&accounts->by_epoch, &cursor));)
        oldest = input->account->last_accepted_ms < oldest->account->last_accepted_ms ? input : oldest;
    free_input_account(map_remove(&accounts->by_epoch, MAP_KEY(oldest->account->epoch)));
}

static struct input_account *add_input_account(struct input_accounts *accounts, struct epoch_account *account,
                                               bool is_complete)
{
    struct input_account *input = memory_new(sizeof *input);
    *input = (struct input_account){account, .is_complete = is_complete};
    map_put(&accounts->by_epoch, MAP_KEY(account->epoch), input);
    return input;
}

static struct input_account *get_input_account(struct input_accounts *accounts, uint64_t epoch)
{
    struct input_account *input = map_get(&accounts->by_epoch, MAP_KEY(epoch));
    if (input)
        return input;
    /* After an eviction, an unknown epoch may be an evicted epoch. */
    bool is_complete = accounts->has_read_journal && accounts->by_epoch.count < MAX_ACCOUNTS;
    if (accounts->by_epoch.count >= MAX_ACCOUNTS)
        evict_oldest_account(accounts);
    return add_input_account(accounts, account_create(epoch, clock_get_steady_ms()), is_complete);
}

static void open_numbers(struct input_account *input, struct range numbers, struct time_span accepted)
{
    if (input->account->known.count == 0)
        numbers.after = 0;
    account_open(input->account, numbers, accepted, clock_get_steady_ms());
}

static struct range get_numbers(const struct inbound_pack *input)
{
    return (struct range){input->first.value - 1, input->first.value - 1 + input->count};
}

void input_accounts_receive(struct input_accounts *accounts, const struct inbound_pack *received)
{
    if (received->first.epoch == 0)
        return;
    struct input_account *input = get_input_account(accounts, received->first.epoch);
    struct range numbers = get_numbers(received);
    struct time_span accepted = {input->account->last_accepted_ms, input->account->last_accepted_ms};
    if (received->count > 0)
        accepted = (struct time_span){received->deliveries[0].event.accepted_ms,
                                      received->deliveries[received->count - 1].event.accepted_ms};
    open_numbers(input, numbers, accepted);
    ranges_add(&input->routed, numbers);
    input->account->received_number = MAX(input->account->received_number, numbers.through);
}

void input_accounts_close(struct input_accounts *accounts, const struct inbound_pack *released)
{
    if (released->first.epoch == 0)
        return;
    struct input_account *input = get_input_account(accounts, released->first.epoch);
    account_close(input->account, get_numbers(released), clock_get_steady_ms());
    input->is_unannounced = true;
}

void input_accounts_announce(struct input_accounts *accounts)
{
    MAP_FOREACH (struct input_account, input, &accounts->by_epoch) {
        if (!input->is_unannounced)
            continue;
        struct ranges closed = {};
        ranges_add_all(&closed, &input->account->known);
        ranges_remove_all(&closed, &input->account->open);
        lost_incident_write_closed(accounts->daemon->journal, SPAN(TOPOLOGY_DISPATCH), input->account->epoch, &closed);
        ranges_free(&closed);
        input->is_unannounced = false;
    }
}

void input_accounts_apply_record(struct input_accounts *accounts, const struct record *record)
{
    if (record->kind != RECORD_QUEUED && record->kind != RECORD_CLOSED)
        return;
    struct input_account *input = get_input_account(accounts, record->number.epoch);
    if (record->kind == RECORD_CLOSED) {
        struct ranges closed = {};
        ranges_decode(&closed, record->detail);
        account_close_all(input->account, &closed, clock_get_steady_ms());
        input->is_complete |= ranges_contain(&closed, 1);
        ranges_free(&closed);
        return;
    }
    /* `status` 1 marks gerouter's repeated announcement to a journal that may have lost the dispatchers' records. */
    input->is_complete |= record->number.value == 1 && record->status == 0;
    if (!input->broker)
        input->broker = span_copy(record->route);
    open_numbers(input, (struct range){record->number.value - 1, record->number.value - 1 + record->generation},
                 (struct time_span){record->accepted_ms, record->until_ms});
}

void input_accounts_mark_current(struct input_accounts *accounts)
{
    accounts->has_read_journal = true;
}

void input_accounts_clear(struct input_accounts *accounts)
{
    map_free(&accounts->by_epoch, free_input_account);
    accounts->has_read_journal = false;
}

static void on_probed(void *context, struct queue_probe_result)
{
    struct input_account *input = context;
    input->probe = nullptr;
}

/* If no event follows the lost events, only a marker can reveal the gap. */
static void probe_queue(struct input_accounts *accounts, struct input_account *input)
{
    struct daemon *daemon = accounts->daemon;
    const struct model *model = live_config_get_model(daemon->live_config);
    struct delivery_number marker = {input->account->epoch, ranges_get_last(&input->account->known) + 1};
    end_probe(input);
    input->probe_due_ms = clock_get_steady_ms() + PROBE_INTERVAL_MS;
    for (size_t i = 0; i < model->broker_count; i++) {
        if (strcmp(model->brokers[i].name, input->broker) != 0)
            continue;
        input->probe_connection = i > 0 ? connect_to_broker(daemon->loop, &model->brokers[i], "audit") : nullptr;
        input->probe = queue_probe_start(daemon->loop, i > 0 ? input->probe_connection : daemon->writer,
                                         TOPOLOGY_DISPATCH, &marker, 1, on_probed, input);
    }
}

static void report_gap(struct input_accounts *accounts, struct input_account *input)
{
    struct epoch_account *account = input->account;
    struct ranges missing = account->missing;
    account->missing = (struct ranges){};
    if (input->is_complete)
        lost_incident_report(accounts->daemon->journal, SPAN(TOPOLOGY_DISPATCH), account, &missing,
                             "no dispatcher had read them; their publishers must send them again");
    account_close_all(account, &missing, clock_get_steady_ms());
    ranges_free(&missing);
    input->is_complete = input->is_unannounced = true;
    input_accounts_announce(accounts);
}

static void check_account(struct input_accounts *accounts, struct input_account *input, int64_t now_ms)
{
    struct epoch_account *account = input->account;
    /* Another dispatcher journals an input before acknowledging it, so read to the end before reporting a gap. */
    if (account->missing.count > 0 && now_ms >= account->recovery_due_ms) {
        if (input->gap_marker != 0 && journal_barrier_has_passed(accounts->barrier, input->gap_marker))
            report_gap(accounts, input);
        else
            journal_barrier_write_marker(accounts->barrier);
        input->gap_marker = input->gap_marker ? input->gap_marker : accounts->barrier->written_number;
    }
    if (account->missing.count == 0) {
        input->gap_marker = 0;
        account_find_missing(account, account->received_number, &input->routed, now_ms);
    }
    if (account->received_number >= ranges_get_last(&account->open))
        end_probe(input);
    else if (input->broker && !input->probe && now_ms - account->progress_ms >= NO_PROGRESS_MS &&
             now_ms >= input->probe_due_ms)
        probe_queue(accounts, input);
}

bool input_accounts_check(struct input_accounts *accounts)
{
    bool has_open_numbers = false;
    MAP_FOREACH (struct input_account, input, &accounts->by_epoch) {
        check_account(accounts, input, clock_get_steady_ms());
        has_open_numbers |= input->account->open_count > 0;
    }
    return has_open_numbers;
}

void input_accounts_save(struct buffer *out, const struct input_accounts *accounts)
{
    wire_add_number(out, accounts->has_read_journal);
    wire_add_number(out, accounts->by_epoch.count);
    MAP_FOREACH (const struct input_account, input, &accounts->by_epoch) {
        account_save(out, input->account);
        wire_add_number(out, input->is_complete);
        wire_add_bytes(out, span_of(input->broker));
    }
}

void input_accounts_restore(struct wire_reader *reader, struct input_accounts *accounts)
{
    accounts->has_read_journal = wire_read_number(reader) != 0;
    for (uint64_t count = wire_read_number(reader); count > 0 && !reader->has_failed; count--) {
        struct epoch_account *account = account_restore(reader, clock_get_steady_ms());
        struct input_account *input = add_input_account(accounts, account, wire_read_number(reader) != 0);
        struct span broker = wire_read_bytes(reader);
        input->broker = broker.size > 0 ? span_copy(broker) : nullptr;
    }
}

struct input_accounts *input_accounts_create(struct daemon *daemon, struct journal_barrier *barrier)
{
    return MEMORY_COPY((struct input_accounts){daemon, .barrier = barrier});
}

void input_accounts_destroy(struct input_accounts *accounts)
{
    input_accounts_clear(accounts);
    free(accounts);
}
