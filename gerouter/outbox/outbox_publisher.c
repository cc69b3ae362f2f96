#include "gerouter/outbox/outbox_publisher.h"

#include <sys/param.h>

#include "common/core/broker/connect.h"
#include "common/core/broker/topology.h"
#include "common/core/event/pack.h"
#include "common/lib/base/backoff.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"
#include "gerouter/outbox/numbering.h"
#include "gerouter/outbox/quarantine.h"
#include "gerouter/outbox/size_limit.h"

enum {
    MAX_HELD_BATCHES = 8,
    MAX_SENT_BATCHES = 4,
    CONFIRM_TIMEOUT_MS = 30000,
    /* Upper bound on what a pack adds to an event's own fields. */
    MAX_PACK_OVERHEAD = 256,
};

static constexpr struct backoff retry_backoff = {.first_ms = 100, .max_ms = 5000};

struct unconfirmed_batch {
    TAILQ_ENTRY(unconfirmed_batch) link;
    struct outbox_publisher *publisher;
    struct outbox_batch *batch;
    struct span records; /* the part of the batch that is still to be confirmed */
    struct span sent;    /* the prefix of `records` that has been published */
    size_t unconfirmed;
    bool is_sent_singly;
};

struct outbox_publisher {
    struct daemon *daemon;
    struct outbox_publisher_options options;
    const struct model *model; /* keeps options.broker alive */
    struct broker_connection *connection;
    struct channel *channel;
    struct numbering *numbering;
    struct size_limit *size_limit;
    TAILQ_HEAD(, unconfirmed_batch) entries;
    struct unconfirmed_batch *unsent; /* the first unsent entry */
    size_t held_size, held_count, sent_count;
    struct unconfirmed_batch *packed; /* the entry whose pack is unconfirmed */
    bool is_pack_due;                 /* the pack must be resent after the retry delay */
    int64_t retry_delay_ms;           /* 0 unless the last outcome was a failure */
    struct timer *retry_timer;
    struct buffer scratch, pack, compressed;
};

static void send_batches(struct outbox_publisher *publisher);

static void destroy_first_batch(struct outbox_publisher *publisher)
{
    AUTO_FREE struct unconfirmed_batch *entry = TAILQ_FIRST(&publisher->entries);
    TAILQ_REMOVE(&publisher->entries, entry, link);
    publisher->held_size -= entry->batch->records.size;
    publisher->held_count--;
    outbox_batch_destroy(entry->batch);
}

static void schedule_retry(struct outbox_publisher *publisher)
{
    publisher->retry_delay_ms = backoff_get_next_ms(retry_backoff, publisher->retry_delay_ms);
    timer_start(publisher->retry_timer, publisher->retry_delay_ms);
    publisher->options.changed(publisher->options.context);
}

/* Everything unconfirmed is resent after the retry delay. */
static void rewind_batches(struct outbox_publisher *publisher)
{
    publisher->unsent = TAILQ_FIRST(&publisher->entries);
    publisher->sent_count = 0;
    publisher->packed = nullptr;
    publisher->is_pack_due = false;
    schedule_retry(publisher);
}

static void log_failure(const struct outbox_publisher *publisher, const char *cause)
{
    if (publisher->retry_delay_ms == 0)
        log_warning("outbox %s: broker %s %s; events are kept and sent again until it takes them",
                    publisher->options.name, publisher->options.broker->name, cause);
}

static void restart_channel(struct outbox_publisher *publisher, const char *cause)
{
    log_failure(publisher, cause);
    channel_restart(publisher->channel);
    rewind_batches(publisher);
}

/* Advances past the sent part of the first batch. */
static void settle_first_batch(struct outbox_publisher *publisher)
{
    struct unconfirmed_batch *entry = TAILQ_FIRST(&publisher->entries);
    entry->records = span_after(entry->records, entry->sent.size);
    publisher->sent_count--;
    publisher->retry_delay_ms = 0;
    if (entry->records.size > 0) {
        publisher->unsent = entry;
    } else {
        publisher->options.confirmed(publisher->options.context, entry->batch);
        destroy_first_batch(publisher);
    }
}

static void handle_progress(struct outbox_publisher *publisher)
{
    send_batches(publisher);
    publisher->options.changed(publisher->options.context);
}

static void on_outcome(void *context, enum publish_outcome outcome)
{
    struct unconfirmed_batch *entry = context;
    struct outbox_publisher *publisher = entry->publisher;
    if (outcome == PUBLISH_REFUSED) {
        TAILQ_FIRST(&publisher->entries)->is_sent_singly = true;
        restart_channel(publisher, "refused a message (is a bound queue full?)");
    } else if (outcome == PUBLISH_CONFIRMED && --entry->unconfirmed == 0) {
        handle_progress(publisher);
    }
}

/* Only the failed pack is resent, so that the exchange's consumers see no duplicates. */
static void on_pack_outcome(void *context, enum publish_outcome outcome)
{
    struct outbox_publisher *publisher = context;
    if (outcome == PUBLISH_CONFIRMED) {
        numbering_confirm(publisher->numbering, publisher->packed->sent);
        publisher->packed->unconfirmed--;
        publisher->packed = nullptr;
        handle_progress(publisher);
    } else if (publish_is_declined(outcome)) {
        log_failure(publisher, "has no working queue " TOPOLOGY_DISPATCH);
        publisher->is_pack_due = true;
        schedule_retry(publisher);
    }
}

/* The result is valid until the next call. */
static struct span encode_pack(struct outbox_publisher *publisher, struct span records)
{
    pack_start_numbered(&publisher->pack, live_config_get_model(publisher->daemon->live_config)->registry_version,
                        numbering_get_next(publisher->numbering));
    for (struct submission submission; outbox_batch_next(&records, &submission);)
        pack_add(&publisher->pack, &(struct delivery){.event = submission.event});
    return pack_compress(buffer_span(&publisher->pack), &publisher->compressed);
}

static void publish_pack(struct outbox_publisher *publisher, struct span body)
{
    struct message pack = {.routing_key = SPAN(TOPOLOGY_DISPATCH),
                           .content_type = SPAN(PACK_CONTENT_TYPE),
                           .body = body,
                           .is_mandatory = true};
    channel_publish(publisher->channel, &pack, on_pack_outcome, publisher);
    buffer_clear(&publisher->pack);
    buffer_clear(&publisher->compressed);
    publisher->is_pack_due = false;
}

/* The size of the event's message on the exchange, or 0 if it has none. */
static size_t get_message_size(const struct submission *submission)
{
    return submission->exchange.size > 0 ? submission->event.body.size + submission->stamp.size : 0;
}

static size_t get_max_message_size(struct span records)
{
    size_t max_size = 0;
    for (struct submission submission; outbox_batch_next(&records, &submission);)
        max_size = MAX(max_size, get_message_size(&submission));
    return max_size;
}

static bool publish_event(struct outbox_publisher *publisher, struct unconfirmed_batch *entry,
                          const struct submission *submission)
{
    const struct event *event = &submission->event;
    buffer_set(&publisher->scratch, submission->public_headers);
    if (publisher->model->is_suite)
        headers_add(&publisher->scratch, SPAN(TOPOLOGY_PACKED_HEADER), SPAN("1"));
    /* The broker's exchange may have had another name when the event was stored. */
    bool is_gerrit_event = !span_equals(submission->exchange, SPAN(TOPOLOGY_EVENT_EXCHANGE));
    struct message message = {
        .exchange = is_gerrit_event ? span_of(publisher->options.broker->exchange_name) : submission->exchange,
        .routing_key = submission->routing_key,
        .content_type = event->content_type,
        .message_id = event->id,
        .app_id = submission->app_id,
        .user_id = span_of(broker_connection_get_user(publisher->connection)),
        .timestamp_s = event->accepted_ms / SECOND_MS,
        .headers = buffer_span(&publisher->scratch),
        .body = event->body,
        .splice = submission->stamp,
        .splice_at = submission->stamp_at,
    };
    if (channel_publish(publisher->channel, &message, on_outcome, entry)) {
        entry->unconfirmed++;
        return true;
    }
    return quarantine_add_event(publisher->options.directory, publisher->daemon->journal, event,
                                "its routing key or headers are too long for AMQP, so the exchange did not get it");
}

static void send_batch(struct outbox_publisher *publisher, struct unconfirmed_batch *entry)
{
    struct submission submission;
    struct span rest = entry->records;
    bool is_partial = entry->is_sent_singly && outbox_batch_next(&rest, &submission);
    entry->sent = is_partial ? span_between(entry->records.data, rest.data) : entry->records;
    entry->unconfirmed = 0;
    publisher->unsent = TAILQ_NEXT(entry, link);
    publisher->sent_count++;
    struct span pack = SPAN_ABSENT;
    if (publisher->model->is_suite && entry->sent.size > 0) {
        publisher->packed = entry;
        entry->unconfirmed++;
        pack = encode_pack(publisher, entry->sent);
    }
    /* The broker ignores what follows a message that is too large. So a pack that is smaller than one of its events
     * goes last, and no webhook gets an event that the exchange refuses. */
    bool is_pack_last = pack.data && pack.size < get_max_message_size(entry->sent);
    if (pack.data && !is_pack_last)
        publish_pack(publisher, pack);
    for (rest = entry->sent; outbox_batch_next(&rest, &submission);) {
        if (submission.exchange.size > 0 && !publish_event(publisher, entry, &submission)) {
            restart_channel(publisher, "cannot be sent an event that could not be set aside either");
            return;
        }
    }
    if (is_pack_last)
        publish_pack(publisher, pack);
    broker_connection_flush(publisher->connection);
}

static bool may_send(const struct outbox_publisher *publisher)
{
    if (!channel_is_ready(publisher->channel) || timer_is_running(publisher->retry_timer) || publisher->packed)
        return false;
    bool must_wait = publisher->sent_count > 0 &&
                     (publisher->retry_delay_ms > 0 || TAILQ_FIRST(&publisher->entries)->is_sent_singly);
    return !must_wait && publisher->sent_count < MAX_SENT_BATCHES;
}

static void send_batches(struct outbox_publisher *publisher)
{
    for (;;) {
        if (publisher->sent_count > 0 && TAILQ_FIRST(&publisher->entries)->unconfirmed == 0)
            settle_first_batch(publisher);
        else if (publisher->unsent && may_send(publisher))
            send_batch(publisher, publisher->unsent);
        else
            break;
    }
}

static void on_prepare(void *context, struct channel *channel)
{
    const struct outbox_publisher *publisher = context;
    topology_declare(channel, publisher->model, publisher->options.broker);
}

static void resume_sending(struct outbox_publisher *publisher)
{
    if (publisher->is_pack_due)
        publish_pack(publisher, encode_pack(publisher, publisher->packed->sent));
    handle_progress(publisher);
}

static void on_ready(void *context)
{
    struct outbox_publisher *publisher = context;
    numbering_report_epoch(publisher->numbering);
    resume_sending(publisher);
}

static bool is_only_pack_pending(const struct outbox_publisher *publisher)
{
    return publisher->is_pack_due && publisher->sent_count == 1 && publisher->packed->unconfirmed == 1;
}

static void on_retry_timer(void *context)
{
    struct outbox_publisher *publisher = context;
    /* A new channel declares the queue and finds its leader again, but cannot confirm this one's per-event messages. */
    if (is_only_pack_pending(publisher))
        channel_restart(publisher->channel);
    else
        resume_sending(publisher);
}

static void on_lost(void *context, int code, const char *reason)
{
    struct outbox_publisher *publisher = context;
    struct unconfirmed_batch *first = TAILQ_FIRST(&publisher->entries);
    bool is_too_large = code == CHANNEL_PRECONDITION_FAILED && size_limit_parse_refusal(publisher->size_limit, reason);
    if (code == 0) /* the broker may have restarted with another limit */
        size_limit_verify(publisher->size_limit, true);
    if (publisher->sent_count == 0 || is_only_pack_pending(publisher))
        return;
    if (is_too_large && publisher->options.size_refused(publisher->options.context)) {
        rewind_batches(publisher);
        return;
    }
    /* A wrong user_id would be wrong for every event. */
    if (code == CHANNEL_PRECONDITION_FAILED && !strstr(reason, "user_id")) {
        struct submission refused;
        struct span sent = first->sent;
        if (!first->is_sent_singly)
            first->is_sent_singly = true;
        else if (outbox_batch_next(&sent, &refused) &&
                 quarantine_add_event(publisher->options.directory, publisher->daemon->journal, &refused.event, reason))
            settle_first_batch(publisher);
    }
    rewind_batches(publisher);
}

static void on_confirm_timeout(void *context)
{
    log_failure(context, "does not confirm messages in time");
    rewind_batches(context);
}

struct outbox_publisher *outbox_publisher_create(struct daemon *daemon, const struct outbox_publisher_options *options)
{
    static const struct channel_handlers handlers = {.prepare = on_prepare,
                                                     .ready = on_ready,
                                                     .lost = on_lost,
                                                     .confirm_timeout_ms = CONFIRM_TIMEOUT_MS,
                                                     .timed_out = on_confirm_timeout};
    struct outbox_publisher *publisher = memory_new(sizeof *publisher);
    publisher->daemon = daemon;
    publisher->options = *options;
    publisher->model = model_retain(live_config_get_model(daemon->live_config));
    TAILQ_INIT(&publisher->entries);
    publisher->numbering = numbering_create(daemon->loop, daemon->journal, options->broker->name);
    publisher->retry_timer = timer_new(daemon->loop, on_retry_timer, publisher);
    buffer_format(&publisher->scratch, "outbox %s", options->name);
    publisher->connection = connect_to_broker(daemon->loop, options->broker, buffer_text(&publisher->scratch));
    publisher->size_limit = size_limit_create(publisher->connection);
    publisher->channel = channel_create(publisher->connection, &handlers, publisher);
    return publisher;
}

void outbox_publisher_destroy(struct outbox_publisher *publisher)
{
    channel_destroy(publisher->channel);
    size_limit_destroy(publisher->size_limit);
    broker_connection_destroy(publisher->connection);
    while (!outbox_publisher_is_empty(publisher))
        destroy_first_batch(publisher);
    numbering_destroy(publisher->numbering);
    timer_free(publisher->retry_timer);
    buffer_free(&publisher->scratch);
    buffer_free(&publisher->pack);
    buffer_free(&publisher->compressed);
    model_release(publisher->model);
    free(publisher);
}

void outbox_publisher_add(struct outbox_publisher *publisher, struct outbox_batch *batch)
{
    struct unconfirmed_batch *entry = memory_new(sizeof *entry);
    *entry =
        (struct unconfirmed_batch){.publisher = publisher, .batch = batch, .records = buffer_span(&batch->records)};
    TAILQ_INSERT_TAIL(&publisher->entries, entry, link);
    publisher->held_size += batch->records.size;
    publisher->held_count++;
    if (!publisher->unsent)
        publisher->unsent = entry;
    send_batches(publisher);
}

void outbox_publisher_copy_batches(const struct outbox_publisher *publisher, int64_t after, int64_t through,
                                   struct outbox_batches *out)
{
    const struct unconfirmed_batch *entry;
    TAILQ_FOREACH (entry, &publisher->entries, link) {
        if (entry->batch->number > after && entry->batch->number <= through) {
            struct outbox_batch *copy = outbox_batch_copy(entry->batch);
            TAILQ_INSERT_TAIL(out, copy, link);
        }
    }
}

bool outbox_publisher_remove_events(struct outbox_publisher *publisher, submission_predicate *matches, void *context)
{
    size_t size_before = publisher->held_size;
    struct unconfirmed_batch *entry;
    TAILQ_FOREACH (entry, &publisher->entries, link) {
        size_t confirmed_size = entry->batch->records.size - entry->records.size;
        size_t removed_size = outbox_batch_remove_events(entry->batch, confirmed_size, matches, context);
        entry->records.size -= removed_size;
        publisher->held_size -= removed_size;
    }
    return publisher->held_size < size_before;
}

static bool is_pack_too_large(struct outbox_publisher *publisher, const struct submission *submission, size_t max_size)
{
    const struct event *event = &submission->event;
    size_t field_size = event->body.size + event->headers.size + event->name.size + event->publisher.size +
                        event->content_type.size + event->callback_url.size;
    if (!publisher->model->is_suite || field_size + MAX_PACK_OVERHEAD <= max_size)
        return false;
    struct outbox_batch batch = {};
    outbox_batch_add(&batch, submission);
    bool is_too_large = encode_pack(publisher, buffer_span(&batch.records)).size > max_size;
    buffer_free(&batch.records);
    return is_too_large;
}

bool outbox_publisher_is_too_large(struct outbox_publisher *publisher, const struct submission *submission)
{
    size_t max_size = size_limit_get(publisher->size_limit);
    if (get_message_size(submission) <= max_size && !is_pack_too_large(publisher, submission, max_size))
        return false;
    size_limit_verify(publisher->size_limit, false);
    return true;
}

bool outbox_publisher_is_flowing(const struct outbox_publisher *publisher)
{
    bool is_failing = publisher->retry_delay_ms > 0 && !outbox_publisher_is_empty(publisher);
    return channel_is_ready(publisher->channel) && !broker_connection_is_blocked(publisher->connection) && !is_failing;
}

bool outbox_publisher_is_ready(const struct outbox_publisher *publisher)
{
    return !publisher->unsent && may_send(publisher);
}

size_t outbox_publisher_get_capacity(const struct outbox_publisher *publisher)
{
    size_t by_size = publisher->held_size / PACK_FULL_SIZE;
    size_t used_count = MAX(by_size, publisher->held_count);
    return used_count < MAX_HELD_BATCHES ? MAX_HELD_BATCHES - used_count : 0;
}

bool outbox_publisher_is_empty(const struct outbox_publisher *publisher)
{
    return TAILQ_EMPTY(&publisher->entries);
}

void outbox_publisher_flush_journal(struct outbox_publisher *publisher)
{
    numbering_flush(publisher->numbering);
}
