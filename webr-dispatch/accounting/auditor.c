#include "webr-dispatch/accounting/auditor.h"

#include <sys/param.h>

#include "common/core/broker/topology.h"
#include "common/core/delivery/queue_role.h"
#include "common/core/journal/audit.h"
#include "common/lib/base/backoff.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/vector.h"
#include "webr-dispatch/accounting/queue_probe.h"

enum {
    NO_PROGRESS_MS = 2000,
    FIRST_INTERVAL_MS = 1000,
    REPLY_TIMEOUT_MS = 2000,
    MAX_INTERVAL_MS = 8000,
    INTERVAL_PER_AUDIT_MS = 20, /* lowers the audit rate when many destinations are stuck */
    OWNER_TIMEOUT_MS = 60000,   /* twice the maximum interval */
    MAX_PROBES = 32,
    /* How long a queue must have no consumer before recovery proceeds without its worker's ledger. A worker that was
     * killed or disconnected may have outcomes that only its ledger holds. */
    RELEASED_WORKER_TIMEOUT_MS = 2000,
    LOST_WORKER_TIMEOUT_MS = 45000,
};

struct audit {
    struct auditor *auditor;
    char *destination;
    char *side_queue; /* or NULL */
    bool is_needed;   /* in the current auditor_check */
    struct destination_status *status;
    struct queue_probe *probe;
    VECTOR(struct delivery_number) markers; /* the last number that each of the probe's markers follows */
    uint64_t request_id;
    int64_t due_ms, interval_ms;
    bool is_covered;      /* the worker's last reply showed that it had received every open number */
    int64_t no_worker_ms; /* since when the queue has had no consumer, or 0 */
    uint64_t no_worker_marker;
};

struct auditor {
    struct daemon *daemon;
    const struct dispatcher *dispatcher;
    struct status_table *status_table;
    struct journal_barrier *barrier;
    struct map audits; /* by side queue, or else by destination; removed when progress resumes */
    size_t probe_count;
};

bool auditor_is_responsible(const struct epoch_account *account, int64_t steady_ms)
{
    /* The owner writes no audit records while the account makes progress. */
    int64_t inactive_ms =
        steady_ms - MAX(account->peer_activity_ms, account->missing.count > 0 ? 0 : account->progress_ms);
    return account->open_count > 0 && (account->is_own || inactive_ms > OWNER_TIMEOUT_MS);
}

static bool needs_audit(const struct epoch_account *account, int64_t steady_ms)
{
    return auditor_is_responsible(account, steady_ms) && !account_is_pulled(account) &&
           (steady_ms - account->progress_ms >= NO_PROGRESS_MS || account->missing.count > 0);
}

static void free_audit(void *value)
{
    struct audit *audit = value;
    audit->auditor->probe_count -= audit->probe != nullptr;
    ACCOUNT_FOREACH (account, audit->status, span_of(audit->side_queue))
        account->is_worker_absent = account->has_worker_answered = false;
    queue_probe_cancel(audit->probe);
    vector_free(&audit->markers);
    free(audit->destination);
    free(audit->side_queue);
    free(audit);
}

/* Dispatchers adopt an audit's numbers, as does this one after a kill. They must not adopt numbers that the kill erases
 * from the history: those deliveries are routed again, and no audit could tell that the old numbers are no loss. */
static void add_request_entry(struct buffer *entries, const struct epoch_account *account)
{
    struct audit_entry entry = {account->epoch,
                                account_is_numbered_here(account) ? account->announced_number
                                                                  : ranges_get_last(&account->known),
                                .numbers = {}};
    ranges_add_all(&entry.numbers, &account->open);
    ranges_remove(&entry.numbers, (struct range){entry.last_number, UINT64_MAX});
    audit_add_entry(entries, &entry);
    ranges_free(&entry.numbers);
}

static void write_request(struct audit *audit)
{
    struct auditor *auditor = audit->auditor;
    AUTO_BUFFER entries = {};
    ACCOUNT_FOREACH (account, audit->status, span_of(audit->side_queue))
        if (auditor_is_responsible(account, clock_get_steady_ms()))
            add_request_entry(&entries, account);
    audit->request_id = crypto_get_random_number();
    journal_write(auditor->daemon->journal,
                  &(struct record){RECORD_AUDIT, .destination = span_of(audit->destination),
                                   .generation = audit->request_id,
                                   .accepted_ms = destination_status_get_oldest_ms(audit->status),
                                   .member = span_of(audit->side_queue), .detail = buffer_span(&entries)});
    int64_t max_ms =
        MIN(MAX_INTERVAL_MS + (int64_t)auditor->audits.count * INTERVAL_PER_AUDIT_MS, OWNER_TIMEOUT_MS / 2);
    audit->interval_ms = backoff_get_next_ms((struct backoff){FIRST_INTERVAL_MS, max_ms}, audit->interval_ms);
    audit->due_ms = clock_get_steady_ms() + (audit->is_covered ? REPLY_TIMEOUT_MS : audit->interval_ms);
    audit->is_covered = false;
    uint64_t marker = journal_barrier_write_marker(auditor->barrier);
    audit->no_worker_marker = audit->no_worker_marker ? audit->no_worker_marker : marker;
}

/* Unnumbered deliveries precede every marker, so any marker serves for epoch 0. */
static struct delivery_number get_marker(struct delivery_number last)
{
    return last.epoch ? (struct delivery_number){last.epoch, last.value + 1} : (struct delivery_number){1, 1};
}

static void record_consumer_count(struct audit *audit, struct queue_probe_result result)
{
    int64_t now_ms = clock_get_steady_ms();
    if (!result.is_counted || result.consumer_count > 0) {
        audit->no_worker_ms = 0;
    } else if (audit->no_worker_ms == 0 || result.has_only_markers) {
        audit->no_worker_ms = audit->no_worker_ms ? audit->no_worker_ms : now_ms;
        audit->no_worker_marker = 0;
    }
    bool has_no_worker =
        audit->no_worker_ms != 0 && audit->no_worker_marker != 0 &&
        journal_barrier_has_passed(audit->auditor->barrier, audit->no_worker_marker) &&
        now_ms - audit->no_worker_ms >= (audit->status->is_owned ? LOST_WORKER_TIMEOUT_MS : RELEASED_WORKER_TIMEOUT_MS);
    ACCOUNT_FOREACH (account, audit->status, span_of(audit->side_queue)) {
        account->has_worker_answered &= audit->no_worker_ms == 0;
        account->is_worker_absent = has_no_worker;
    }
}

static void on_probed(void *context, struct queue_probe_result result)
{
    struct audit *audit = context;
    audit->probe = nullptr;
    audit->auditor->probe_count--;
    /* A broker policy may keep removing unconsumed markers, which must not restart the no-worker timeout. */
    if (!result.has_markers || result.is_counted)
        record_consumer_count(audit, result);
    const struct delivery_number *last_numbers = audit->markers.items;
    for (size_t i = 0; result.has_only_markers && i < audit->markers.count; i++) {
        struct epoch_account *account =
            destination_status_get_account(audit->status, last_numbers[i].epoch, clock_get_steady_ms());
        account->not_ready_number = last_numbers[i].value;
        if (result.consumer_count == 0)
            account_find_missing(account, last_numbers[i].value, &(struct ranges){}, clock_get_steady_ms());
    }
    if (result.has_only_markers && result.consumer_count == 0)
        audit->interval_ms = 0;
    write_request(audit);
}

static void start_audit(struct audit *audit, int64_t now_ms)
{
    struct auditor *auditor = audit->auditor;
    /* A marker must not overtake packs that the broker has not yet confirmed. */
    struct span name = span_of(audit->side_queue);
    bool is_filled_by_worker = audit->side_queue && queue_role_remove_suffix(&name).role != QUEUE_ROLE_REPLAY;
    bool may_mark = is_filled_by_worker || dispatcher_is_idle(auditor->dispatcher, span_of(audit->destination));
    AUTO_FREE VECTOR(struct delivery_number) markers = {};
    vector_clear(&audit->markers);
    ACCOUNT_FOREACH (account, audit->status, span_of(audit->side_queue)) {
        struct delivery_number last = {account->epoch, ranges_get_last(&account->known)}, marker = get_marker(last);
        account->not_ready_number = 0;
        if (may_mark && auditor_is_responsible(account, now_ms)) {
            vector_push(&audit->markers, last);
            vector_push(&markers, marker);
        }
    }
    if (audit->is_covered) {
        write_request(audit);
    } else {
        AUTO_FREE char *queue =
            audit->side_queue ? memory_copy_text(audit->side_queue) : topology_format_queue_name(audit->destination);
        audit->probe = queue_probe_start(auditor->daemon->loop, auditor->daemon->writer, queue, markers.items,
                                         markers.count, on_probed, audit);
        auditor->probe_count++;
    }
}

static void require_audit(struct auditor *auditor, struct span destination, struct destination_status *status,
                          const char *side_queue)
{
    struct span key = side_queue ? span_of(side_queue) : destination;
    struct audit *audit = map_get(&auditor->audits, key);
    if (!audit) {
        audit = memory_new(sizeof *audit);
        *audit =
            (struct audit){auditor, span_copy(destination), side_queue ? span_copy(key) : nullptr, .status = status};
        map_put(&auditor->audits, key, audit);
    }
    audit->is_needed = true;
}

void auditor_check(struct auditor *auditor)
{
    int64_t now_ms = clock_get_steady_ms();
    bool can_publish = broker_connection_can_publish(auditor->daemon->writer);
    MAP_FOREACH (struct destination_status, status, &auditor->status_table->destinations) {
        MAP_FOREACH (const struct epoch_account, account, &status->accounts)
            if (needs_audit(account, now_ms))
                require_audit(auditor, MAP_KEY_OF(status), status, account->side_queue);
    }
    MAP_FOREACH (struct audit, audit, &auditor->audits) {
        if (!audit->is_needed) {
            free_audit(map_remove(&auditor->audits, MAP_KEY_OF(audit)));
            continue;
        }
        audit->is_needed = false;
        if (!can_publish)
            audit->due_ms = audit->interval_ms = audit->no_worker_ms = 0;
        else if (!audit->probe && now_ms >= audit->due_ms && auditor->probe_count < MAX_PROBES)
            start_audit(audit, now_ms);
    }
}

void auditor_reset(struct auditor *auditor)
{
    map_free(&auditor->audits, free_audit);
}

static void apply_reply_entry(struct epoch_account *account, const struct audit_entry *entry, bool is_prefetch_full)
{
    account->received_number = entry->last_number;
    /* A worker whose prefetch is exhausted has no message in flight to it, and receives no marker. */
    uint64_t last_number = MAX(entry->last_number, is_prefetch_full ? account->not_ready_number : 0);
    account_find_missing(account, last_number, &entry->numbers, clock_get_steady_ms());
    ranges_free(&account->acknowledged);
    ranges_add_all(&account->acknowledged, &entry->acknowledged);
}

/* The count of unnumbered deliveries was an estimate, so a remainder is not evidence of a loss. */
static void correct_unnumbered_count(struct auditor *auditor, struct destination_status *status, bool is_held)
{
    struct epoch_account *account = destination_status_get_account(status, 0, clock_get_steady_ms());
    account->received_number = UINT64_MAX;
    if (!is_held)
        account_close_all(account, &account->known, clock_get_steady_ms());
    status_table_update_backlog(auditor->status_table, status);
}

static void apply_reply(struct auditor *auditor, const struct record *reply)
{
    struct destination_status *status = status_table_get_destination(auditor->status_table, reply->destination);
    struct audit *audit = map_get(&auditor->audits, reply->member.size > 0 ? reply->member : reply->destination);
    bool is_awaited = audit && audit->request_id == reply->generation;
    bool has_numbered = false, holds_unnumbered = false, is_covered = true;
    struct map applied = {};
    struct wire_reader entries = {reply->detail, false};
    for (struct audit_entry entry = {}; audit_read_entry(&entries, &entry);) {
        struct epoch_account *account = map_get(&status->accounts, MAP_KEY(entry.epoch));
        has_numbered |= entry.epoch != 0;
        holds_unnumbered |= entry.epoch == 0 && entry.numbers.count > 0;
        if (account && entry.epoch != 0 && account_is_in_queue(account, reply->member)) {
            apply_reply_entry(account, &entry, is_awaited && reply->status);
            map_put(&applied, MAP_KEY(entry.epoch), account);
        }
    }
    if (has_numbered && reply->member.size == 0)
        correct_unnumbered_count(auditor, status, holds_unnumbered);
    ACCOUNT_FOREACH (account, status, reply->member) {
        account->is_worker_absent = false;
        account->has_worker_answered = true;
        if (account->epoch != 0 && !map_get(&applied, cursor.key))
            apply_reply_entry(account, &(struct audit_entry){}, is_awaited && reply->status);
        is_covered &= account->received_number >= ranges_get_last(&account->open);
    }
    map_free(&applied, nullptr);
    if (!is_awaited)
        return;
    audit->is_covered = is_covered;
    audit->no_worker_ms = 0;
    audit->due_ms = clock_get_steady_ms() + audit->interval_ms;
}

static void record_peer_activity(struct auditor *auditor, const struct record *record)
{
    struct destination_status *status = status_table_get_destination(auditor->status_table, record->destination);
    if (record->kind == RECORD_QUEUED)
        destination_status_get_account(status, record->number.epoch, clock_get_steady_ms())->peer_activity_ms =
            clock_get_steady_ms();
    struct wire_reader entries = {record->kind == RECORD_AUDIT ? record->detail : SPAN(""), false};
    for (struct audit_entry entry = {}; audit_read_entry(&entries, &entry);)
        destination_status_get_account(status, entry.epoch, clock_get_steady_ms())->peer_activity_ms =
            clock_get_steady_ms();
}

void auditor_apply_record(struct auditor *auditor, const struct record *record, bool is_own)
{
    if (record->kind == RECORD_AUDITED)
        apply_reply(auditor, record);
    else if (!is_own && (record->kind == RECORD_AUDIT || record->kind == RECORD_QUEUED))
        record_peer_activity(auditor, record);
}

struct auditor *auditor_create(struct daemon *daemon, const struct dispatcher *dispatcher,
                               struct status_table *status_table, struct journal_barrier *barrier)
{
    return MEMORY_COPY((struct auditor){daemon, dispatcher, status_table, .barrier = barrier});
}

void auditor_destroy(struct auditor *auditor)
{
    auditor_reset(auditor);
    free(auditor);
}
