#include "webr-dispatch/accounting/recovery.h"

#include "common/core/dead_letter/dead_letter_queue.h"
#include "common/core/journal/manifest.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"
#include "webr-dispatch/accounting/auditor.h"
#include "webr-dispatch/accounting/lost_batch.h"
#include "webr-dispatch/accounting/lost_incident.h"

enum { JOURNAL_TIMEOUT_MS = 5000, RETRY_MS = 3000 };

enum recovery_phase {
    PHASE_IDLE,
    PHASE_READING_MANIFESTS,
    PHASE_QUERYING_WORKER, /* for the deliveries that its ledger has settled */
    PHASE_FINDING_SETTLED, /* in the history, if there is no worker to query */
    PHASE_READING_BODIES,
    PHASE_DEAD_LETTERING,
    PHASE_CLOSING, /* until the journal has the outcomes, which the next batch needs to detect duplicates */
};

struct recovery {
    struct daemon *daemon;
    struct status_table *status_table;
    struct history *history;
    struct dead_index *index;
    const struct rerouted *rerouted;
    struct dead_letter_queue *dead_queue; /* created on first use */
    struct timer *timeout, *next_timer;
    enum recovery_phase phase;

    char *destination;
    struct destination_status *status;
    struct lost_batch batch;
    uint64_t request_id;
    struct map dead_lettered; /* the dead-lettered deliveries, by webhook-id */
    size_t unconfirmed_count;
};

static struct epoch_account *get_account(const struct recovery *recovery)
{
    return destination_status_get_account(recovery->status, recovery->batch.epoch, clock_get_steady_ms());
}

static struct lost_delivery *get_delivery(const struct recovery *recovery, size_t index)
{
    return fifo_at(&recovery->batch.deliveries, index);
}

static bool is_missing(const struct recovery *recovery, const struct lost_delivery *lost)
{
    return ranges_contain(&get_account(recovery)->missing, lost->delivery.number.value);
}

static struct occurrence_id get_webhook_id(const struct lost_delivery *lost)
{
    return delivery_get_webhook_id(lost->delivery.event.id, lost->delivery.route, lost->delivery.replay_generation);
}

static void end_batch(struct recovery *recovery, int64_t delay_ms)
{
    get_account(recovery)->recovery_due_ms = clock_get_steady_ms() + delay_ms;
    recovery->phase = PHASE_IDLE;
    lost_batch_free(&recovery->batch);
    map_free(&recovery->dead_lettered, nullptr);
    free(recovery->destination);
    timer_stop(recovery->timeout);
    timer_start(recovery->next_timer, 0);
}

static void on_timeout(void *context)
{
    end_batch(context, RETRY_MS);
}

static void write_duplicate(struct recovery *recovery, struct lost_delivery *lost)
{
    struct record record = record_from_delivery(RECORD_DUPLICATE, span_of(recovery->destination), &lost->delivery);
    record.status = lost->was_settled;
    journal_write(recovery->daemon->journal, &record);
}

static void end_if_closed(struct recovery *recovery)
{
    ranges_intersect(&recovery->batch.numbers, &get_account(recovery)->missing);
    if (recovery->batch.numbers.count == 0)
        end_batch(recovery, 0);
}

static void close_batch(struct recovery *recovery)
{
    struct epoch_account *account = get_account(recovery);
    struct ranges unrecoverable = {};
    ranges_add_all(&unrecoverable, &recovery->batch.numbers);
    struct lost_delivery *lost;
    for (size_t i = 0; (lost = get_delivery(recovery, i)); i++) {
        struct occurrence_id id = get_webhook_id(lost);
        const struct lost_delivery *dead_lettered = map_get(&recovery->dead_lettered, occurrence_id_span(&id));
        bool is_accounted_for = dead_lettered || lost->was_settled || lost->has_waiting_repeat;
        if (is_accounted_for && dead_lettered != lost && is_missing(recovery, lost))
            write_duplicate(recovery, lost);
        if (is_accounted_for)
            ranges_remove(&unrecoverable, range_of_number(lost->delivery.number.value));
    }
    ranges_intersect(&unrecoverable, &account->missing);
    ranges_add_all(&account->unrecoverable, &unrecoverable);
    ranges_remove_all(&recovery->batch.numbers, &unrecoverable);
    ranges_free(&unrecoverable);
    journal_flush(recovery->daemon->journal);
    recovery->phase = PHASE_CLOSING;
    timer_start(recovery->timeout, JOURNAL_TIMEOUT_MS);
    end_if_closed(recovery);
}

static void start_query(struct recovery *recovery, enum recovery_phase phase);

static void on_dead_letter_stored(void *context, bool is_stored)
{
    struct recovery *recovery = context;
    if (--recovery->unconfirmed_count > 0 || !is_stored)
        return;
    if (recovery->batch.has_read_all_bodies)
        close_batch(recovery);
    else
        start_query(recovery, PHASE_READING_BODIES);
}

static void dead_letter_deliveries(struct recovery *recovery)
{
    struct daemon *daemon = recovery->daemon;
    if (!recovery->dead_queue)
        recovery->dead_queue = dead_letter_queue_create(daemon->loop, daemon->writer, daemon->journal);
    recovery->phase = PHASE_DEAD_LETTERING;
    recovery->unconfirmed_count = 1;
    struct lost_delivery *lost;
    for (size_t i = 0; (lost = get_delivery(recovery, i)); i++) {
        struct occurrence_id id = get_webhook_id(lost);
        if (lost->has_body && is_missing(recovery, lost) &&
            !map_get(&recovery->dead_lettered, occurrence_id_span(&id))) {
            map_put(&recovery->dead_lettered, occurrence_id_span(&id), lost);
            recovery->unconfirmed_count++;
            struct dead_letter letter = {.delivery = lost->delivery,
                                         .destination = span_of(recovery->destination),
                                         .reason = SPAN(DEAD_LETTER_LOST_REASON)};
            dead_letter_queue_add(recovery->dead_queue, &letter, on_dead_letter_stored, recovery);
        }
        lost->has_body = false;
    }
    arena_free(&recovery->batch.bodies);
    recovery->batch.body_size = 0;
    on_dead_letter_stored(recovery, true);
}

/* Reads the event from the dead-letter index, since the history may no longer have a replayed dead letter's event. */
static void read_replayed_dead_letter(struct recovery *recovery, struct lost_delivery *lost)
{
    AUTO_BUFFER pack = {};
    struct pack_reader reader;
    struct delivery letter;
    struct occurrence_id id = get_webhook_id(lost);
    if (dead_index_read_letter(recovery->index, occurrence_id_span(&id), &pack) &&
        pack_open(&reader, buffer_span(&pack), nullptr) && pack_next(&reader, &letter, nullptr))
        lost_batch_set_event(&recovery->batch, lost, &letter.event);
}

static void read_bodies(struct recovery *recovery)
{
    struct lost_delivery *lost;
    for (size_t i = 0; (lost = get_delivery(recovery, i)); i++) {
        lost->has_waiting_repeat = rerouted_has_waiting_repeat(recovery->rerouted, &lost->delivery);
        lost->is_done = lost->was_settled || lost->has_waiting_repeat || !is_missing(recovery, lost);
        if (!lost->is_done && lost->delivery.replay_generation != 0)
            read_replayed_dead_letter(recovery, lost);
    }
    recovery->batch.position = 0;
    start_query(recovery, PHASE_READING_BODIES);
}

static void query_worker_ledger(struct recovery *recovery)
{
    AUTO_BUFFER manifest = {};
    struct manifest_cursor cursor = {};
    const struct lost_delivery *lost;
    for (size_t i = 0; (lost = get_delivery(recovery, i)); i++) {
        struct delivery delivery = lost->delivery;
        delivery.event.callback_url = SPAN_ABSENT; /* the URL is a secret */
        manifest_add(&manifest, &cursor, &delivery);
    }
    recovery->phase = PHASE_QUERYING_WORKER;
    recovery->request_id = crypto_get_random_number();
    journal_write(recovery->daemon->journal,
                  &(struct record){RECORD_MISSING, .destination = span_of(recovery->destination),
                                   .generation = recovery->request_id, .number.epoch = recovery->batch.epoch,
                                   .member = span_of(get_account(recovery)->side_queue),
                                   .detail = buffer_span(&manifest)});
    journal_flush(recovery->daemon->journal);
    timer_start(recovery->timeout, JOURNAL_TIMEOUT_MS);
}

static bool run_query(void *context, struct history_db *db, int64_t deadline_ms)
{
    struct recovery *recovery = context;
    return (recovery->phase == PHASE_READING_MANIFESTS ? lost_batch_read_manifests
            : recovery->phase == PHASE_FINDING_SETTLED ? lost_batch_find_settled
                                                       : lost_batch_read_bodies)(&recovery->batch, db, deadline_ms);
}

static void on_query_done(void *context, bool is_complete)
{
    struct recovery *recovery = context;
    if (!is_complete) {
        end_batch(recovery, RETRY_MS);
    } else if (recovery->phase == PHASE_READING_BODIES) {
        dead_letter_deliveries(recovery);
    } else if (recovery->phase == PHASE_FINDING_SETTLED) {
        read_bodies(recovery);
    } else if (recovery->batch.deliveries.count == 0) {
        close_batch(recovery);
    } else if (get_account(recovery)->is_worker_absent) {
        recovery->batch.position = 0;
        start_query(recovery, PHASE_FINDING_SETTLED);
    } else {
        query_worker_ledger(recovery);
    }
}

static void start_query(struct recovery *recovery, enum recovery_phase phase)
{
    recovery->phase = phase;
    history_run_query(recovery->history, &(struct history_query){run_query, on_query_done, recovery});
}

static void report_unrecoverable(struct recovery *recovery, struct span destination, struct destination_status *status,
                                 struct epoch_account *account)
{
    struct ranges closed = account->unrecoverable, lost = {};
    account->unrecoverable = (struct ranges){};
    ranges_add_all(&lost, &closed);
    ranges_remove_all(&lost, &account->acknowledged);
    if (lost.count > 0)
        lost_incident_report(recovery->daemon->journal, destination, account, &lost,
                             account->is_own ? "the history no longer has them; their publishers must send them again"
                                             : "this dispatcher's history does not have them; if the dispatcher that "
                                               "routed them returns, it makes them dead letters");
    /* Only the owning dispatcher may close the numbers in the journal: it may still be able to recover them. */
    if (account->is_own)
        lost_incident_write_closed(recovery->daemon->journal, destination, account->epoch, &closed);
    account_close_all(account, &closed, clock_get_steady_ms());
    status_table_update_backlog(recovery->status_table, status);
    ranges_free(&closed);
    ranges_free(&lost);
}

static void start_batch(struct recovery *recovery, struct span destination, struct destination_status *status,
                        struct epoch_account *account)
{
    struct ranges numbers = {};
    ranges_add_all(&numbers, &account->missing);
    ranges_remove_all(&numbers, &account->unrecoverable);
    if (numbers.count == 0 || history_get_disabled_reason(recovery->history)) {
        ranges_add_all(&account->unrecoverable, &numbers);
        report_unrecoverable(recovery, destination, status, account);
        ranges_free(&numbers);
        timer_start(recovery->next_timer, 0);
        return;
    }
    uint64_t next_block = ((numbers.items[0].after + 1) / MANIFEST_BLOCK_SIZE + 1) * MANIFEST_BLOCK_SIZE;
    ranges_remove(&numbers, (struct range){next_block - 1, UINT64_MAX});
    recovery->destination = span_copy(destination);
    recovery->status = status;
    recovery->batch = (struct lost_batch){.epoch = account->epoch, .numbers = numbers};
    start_query(recovery, PHASE_READING_MANIFESTS);
}

static bool is_recovery_due(const struct epoch_account *account, int64_t now_ms)
{
    /* Without a worker's reply, a number may appear missing only because its outcome has not been read yet. */
    bool has_evidence = account->is_worker_absent || account->has_worker_answered;
    return account->missing.count > 0 && has_evidence && auditor_is_responsible(account, now_ms) &&
           account->recovery_due_ms <= now_ms;
}

void recovery_check(struct recovery *recovery)
{
    if (recovery->phase != PHASE_IDLE)
        return;
    struct epoch_account *earliest = nullptr;
    struct span destination = SPAN_ABSENT;
    int64_t now_ms = clock_get_steady_ms();
    MAP_FOREACH (struct destination_status, status, &recovery->status_table->destinations) {
        MAP_FOREACH (struct epoch_account, account, &status->accounts) {
            if (is_recovery_due(account, now_ms) &&
                (!earliest || account->recovery_due_ms < earliest->recovery_due_ms)) {
                earliest = account;
                destination = MAP_KEY_OF(status);
            }
        }
    }
    if (earliest)
        start_batch(recovery, destination, map_get(&recovery->status_table->destinations, destination), earliest);
}

static void on_next_timer(void *context)
{
    recovery_check(context);
}

void recovery_apply_record(struct recovery *recovery, const struct record *record)
{
    if (recovery->phase == PHASE_QUERYING_WORKER && record->kind == RECORD_AUDITED &&
        record->generation == recovery->request_id) {
        timer_stop(recovery->timeout);
        read_bodies(recovery);
    } else if (recovery->phase == PHASE_CLOSING && span_equals(record->destination, span_of(recovery->destination))) {
        end_if_closed(recovery);
    }
}

struct recovery *recovery_create(struct daemon *daemon, struct status_table *status_table, struct history *history,
                                 struct dead_index *index, const struct rerouted *rerouted)
{
    struct recovery *recovery = memory_new(sizeof *recovery);
    *recovery = (struct recovery){daemon,
                                  status_table,
                                  history,
                                  index,
                                  rerouted,
                                  .timeout = timer_new(daemon->loop, on_timeout, recovery),
                                  .next_timer = timer_new(daemon->loop, on_next_timer, recovery)};
    return recovery;
}

void recovery_destroy(struct recovery *recovery)
{
    dead_letter_queue_destroy(recovery->dead_queue);
    if (recovery->phase != PHASE_IDLE)
        end_batch(recovery, 0);
    timer_free(recovery->timeout);
    timer_free(recovery->next_timer);
    free(recovery);
}
