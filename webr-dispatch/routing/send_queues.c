#include "webr-dispatch/routing/send_queues.h"

#include <sys/queue.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/fifo.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"
#include "common/lib/metrics/metrics.h"
#include "webr-dispatch/routing/epochs.h"

enum { MAX_SPOOL_BYTES = 1 << 30, MAX_DESTINATION_SPOOL_BYTES = 256 << 20 };
/* APPEND_DELAY_MS batches deliveries into one file, so that a spool drains faster than it fills. */
enum { MAX_APPENDS = 2, APPEND_DELAY_MS = 20, APPEND_RETRY_MS = 1000 };

struct queued_delivery {
    struct inbound_pack *input;
    const char *route, *deferred_filters; /* owned by the queue's `interned_texts` */
    char *failure;
    uint64_t previous_sequence;
    struct delivery_number number;
    size_t index;
};

enum append_state { APPEND_NONE, APPEND_DUE, APPEND_RUNNING };

/* Spooled deliveries precede those in memory. A delivery may be published and appended to the spool concurrently:
 * whichever succeeds first releases its input. */
struct send_queue {
    struct send_queues *parent;
    void *owner;
    struct span destination;
    struct map interned_texts; /* one copy of each string that the deliveries share */
    FIFO(struct queued_delivery) deliveries;
    struct delivery_number next, confirmed_end, too_large;
    enum append_state append_state;
    struct pack_range appended;
    int64_t append_due_ms;
    bool is_append_failing;
    bool is_append_partial; /* the last append left deliveries in memory, so the next append is not delayed */
    TAILQ_ENTRY(send_queue) due_appends;
};

struct send_queues {
    struct daemon *daemon;
    struct destination_publishers_handlers publisher_handlers;
    struct send_queue_handlers handlers;
    struct epochs *epochs;
    struct spool *spool; /* `spool` and `claims` are NULL until send_queues_open succeeds */
    struct spool_claims *claims;
    TAILQ_HEAD(, send_queue) due_appends;
    struct timer *append_timer;
    size_t append_count, memory_count;
    uint64_t append_failure_count;
    struct buffer pack, compressed;
    size_t full_size; /* lowered if the broker's message size limit turns out to be smaller */
};

static struct spool_usage get_spool_usage(const struct send_queue *queue)
{
    return queue->parent->spool ? spool_get_usage(queue->parent->spool, queue->destination) : (struct spool_usage){};
}

static struct spool_claim get_claim(const struct send_queues *queues, struct span destination)
{
    return queues->claims ? spool_claims_get(queues->claims, destination) : (struct spool_claim){};
}

static struct delivery get_delivery(const struct queued_delivery *queued)
{
    struct delivery delivery = queued->input->deliveries[queued->index];
    delivery.route = span_of(queued->route);
    delivery.previous_sequence = queued->previous_sequence;
    delivery.failure = span_of(queued->failure);
    delivery.deferred_filters = span_of(queued->deferred_filters);
    delivery.number = queued->number;
    return delivery;
}

static void drop_first_delivery(struct send_queue *queue)
{
    struct queued_delivery first = *fifo_at(&queue->deliveries, 0);
    fifo_pop(&queue->deliveries);
    queue->parent->memory_count--;
    free(first.failure);
    inbound_pack_release(first.input);
}

/* Reports and releases those deliveries in `range` that are still in memory. */
static void release_range(struct send_queue *queue, struct pack_range range)
{
    const struct queued_delivery *first = fifo_at(&queue->deliveries, 0);
    struct delivery_number end = pack_range_get_end(range);
    if (!first || !delivery_number_precedes(first->number, end))
        return;
    size_t count = end.value - first->number.value;
    AUTO_FREE struct delivery *deliveries = memory_resize(nullptr, count * sizeof *deliveries);
    for (size_t i = 0; i < count; i++)
        deliveries[i] = get_delivery(fifo_at(&queue->deliveries, i));
    const struct destination_publishers_handlers *handlers = &queue->parent->publisher_handlers;
    handlers->queued(handlers->context, queue->destination, deliveries, count);
    for (size_t i = 0; i < count; i++)
        drop_first_delivery(queue);
}

/* Starts the pack if `range` is empty. Returns false if `delivery` belongs in a later pack. */
static bool add_to_pack(struct send_queue *queue, struct pack_range *range, struct delivery *delivery,
                        uint64_t registry_version)
{
    struct buffer *pack = &queue->parent->pack;
    if (range->count == 0) {
        range->first = delivery->number;
        pack_start_numbered(pack, registry_version, range->first);
    } else if (delivery->number.epoch != range->first.epoch ||
               pack->size + delivery->event.body.size > queue->parent->full_size) {
        return false;
    }
    if (delivery->number.epoch == queue->too_large.epoch && delivery->number.value == queue->too_large.value) {
        delivery->failure = SPAN("the event is too near the broker's max_message_size; only the history has its body");
        delivery->event.body = delivery->deferred_filters = SPAN("");
    }
    pack_add(pack, delivery);
    range->count++;
    return true;
}

static struct pack_range build_from_memory(struct send_queue *queue)
{
    uint64_t registry_version = live_config_get_model(queue->parent->daemon->live_config)->registry_version;
    struct pack_range range = {};
    for (const struct queued_delivery *queued; (queued = fifo_at(&queue->deliveries, range.count));) {
        struct delivery delivery = get_delivery(queued);
        if (!add_to_pack(queue, &range, &delivery, registry_version))
            break;
    }
    return range;
}

/* The spooled pack is rebuilt, since it may be partly confirmed or exceed the broker's size limit. */
static enum spool_status build_from_spool(struct send_queue *queue, struct pack_range *range, struct error *error)
{
    AUTO_BUFFER storage = {};
    struct pack_reader reader;
    enum spool_status status = spool_read_first(queue->parent->spool, queue->destination, &reader, &storage, error);
    for (struct delivery delivery; status == SPOOL_OK && pack_next(&reader, &delivery, nullptr);)
        if (!delivery_number_precedes(delivery.number, queue->confirmed_end) &&
            !add_to_pack(queue, range, &delivery, reader.registry_version))
            break;
    if (status == SPOOL_DAMAGED)
        spool_claims_update(queue->parent->claims);
    return status;
}

static void record_append_failure(struct send_queue *queue, const char *failure)
{
    if (!queue->is_append_failing)
        log_warning("cannot spool the deliveries for %.*s: %s; routing will wait until the spool or the queue has them",
                    SPAN_PRINT(queue->destination), failure);
    queue->is_append_failing = true;
    queue->append_due_ms = (int64_t)uv_now(queue->parent->daemon->loop) + APPEND_RETRY_MS;
    queue->parent->append_failure_count++;
}

static void on_appended(void *context, const char *failure)
{
    struct send_queue *queue = context;
    struct send_queues *queues = queue->parent;
    queue->append_state = APPEND_NONE;
    queues->append_count--;
    timer_start(queues->append_timer, 0);
    if (failure) {
        record_append_failure(queue, failure);
        return;
    }
    queue->is_append_failing = false;
    spool_remove_before(queues->spool, queue->destination, queue->confirmed_end);
    spool_claims_update(queues->claims);
    release_range(queue, queue->appended);
    queues->handlers.appended(queue->owner);
}

static void start_append(struct send_queue *queue)
{
    struct send_queues *queues = queue->parent;
    if (!spool_has_capacity(queues->spool, queue->destination)) {
        record_append_failure(queue, "the spool is full");
        return;
    }
    queue->appended = build_from_memory(queue);
    queue->is_append_partial = queue->appended.count < queue->deliveries.count;
    queue->append_state = APPEND_RUNNING;
    queues->append_count++;
    spool_append(queues->spool, queue->destination, queue->appended,
                 pack_compress(buffer_span(&queues->pack), &queues->compressed), on_appended, queue);
    send_queues_release_pack(queues);
}

static void start_due_appends(void *context)
{
    struct send_queues *queues = context;
    for (struct send_queue *queue; queues->append_count < MAX_APPENDS && (queue = TAILQ_FIRST(&queues->due_appends));) {
        int64_t wait_ms = queue->append_due_ms - (int64_t)uv_now(queues->daemon->loop);
        if (wait_ms > 0) {
            timer_start(queues->append_timer, wait_ms);
            return;
        }
        TAILQ_REMOVE(&queues->due_appends, queue, due_appends);
        queue->append_state = APPEND_NONE;
        if (queue->deliveries.count > 0)
            start_append(queue);
    }
}

struct send_queues *send_queues_create(struct daemon *daemon,
                                       const struct destination_publishers_handlers *publisher_handlers,
                                       const struct send_queue_handlers *handlers)
{
    struct send_queues *queues = memory_new(sizeof *queues);
    *queues = (struct send_queues){.daemon = daemon,
                                   .publisher_handlers = *publisher_handlers,
                                   .handlers = *handlers,
                                   .epochs = epochs_create(daemon->directory),
                                   .append_timer = timer_new(daemon->loop, start_due_appends, queues),
                                   .full_size = PACK_FULL_SIZE};
    TAILQ_INIT(&queues->due_appends);
    return queues;
}

void send_queues_destroy(struct send_queues *queues)
{
    spool_claims_destroy(queues->claims);
    spool_close(queues->spool);
    epochs_destroy(queues->epochs);
    timer_free(queues->append_timer);
    buffer_free(&queues->pack);
    buffer_free(&queues->compressed);
    free(queues);
}

static void on_spool_damaged(void *context, const char *detail)
{
    const struct send_queues *queues = context;
    journal_report_damage(queues->daemon->journal, "webr-dispatch", detail);
}

bool send_queues_open(struct send_queues *queues, struct error *error)
{
    AUTO_FREE char *directory = memory_format("%s/spool", queues->daemon->directory);
    struct spool_options options = {directory, MAX_SPOOL_BYTES, MAX_DESTINATION_SPOOL_BYTES, on_spool_damaged, queues};
    queues->spool = spool_open(queues->daemon->loop, &options, error);
    if (!queues->spool)
        return false;
    queues->claims =
        spool_claims_create(queues->daemon, queues->spool, queues->handlers.claims_changed, queues->handlers.context);
    struct map_cursor cursor = {};
    for (const char *destination; (destination = spool_get_next_destination(queues->spool, &cursor));) {
        epochs_observe(queues->epochs, spool_get_usage(queues->spool, span_of(destination)).last_epoch);
        queues->handlers.found(queues->handlers.context, span_of(destination));
    }
    return true;
}

bool send_queues_are_open(const struct send_queues *queues)
{
    return queues->spool != nullptr;
}

size_t send_queues_count_in_memory(const struct send_queues *queues)
{
    return queues->memory_count;
}

bool send_queues_is_claimed(const struct send_queues *queues, struct span destination)
{
    return get_claim(queues, destination).first_epoch != 0;
}

void send_queues_release_pack(struct send_queues *queues)
{
    buffer_clear(&queues->pack);
    buffer_clear(&queues->compressed);
}

void send_queues_add_metrics(const struct send_queues *queues, struct buffer *out)
{
    metrics_add(out, "webr_dispatch_spool_failures_total", "Times that the spool was full or could not be written.",
                (double)queues->append_failure_count);
    if (!queues->spool)
        return;
    struct spool_usage total = spool_get_total_usage(queues->spool);
    metrics_add(out, "webr_dispatch_spooled_deliveries", "Deliveries that wait on disk for their queues.",
                (double)total.delivery_count);
    metrics_add(out, "webr_dispatch_spool_bytes", "Disk space that the spool takes.", (double)total.bytes);
}

struct send_queue *send_queue_create(struct send_queues *queues, const char *destination, void *owner)
{
    return MEMORY_COPY((struct send_queue){.parent = queues, .owner = owner, .destination = span_of(destination)});
}

void send_queue_shrink(struct send_queue *queue)
{
    fifo_free(&queue->deliveries);
    map_free(&queue->interned_texts, free);
}

void send_queue_destroy(struct send_queue *queue)
{
    if (queue->append_state == APPEND_DUE)
        TAILQ_REMOVE(&queue->parent->due_appends, queue, due_appends);
    for (const struct queued_delivery *queued; (queued = fifo_at(&queue->deliveries, 0));) {
        queued->input->is_abandoned = true;
        drop_first_delivery(queue);
    }
    send_queue_shrink(queue);
    free(queue);
}

void send_queue_end_epoch(struct send_queue *queue)
{
    queue->next = (struct delivery_number){};
}

static const char *intern_text(struct send_queue *queue, struct span text)
{
    char *copy = map_get(&queue->interned_texts, text);
    if (!copy) {
        copy = span_copy(text);
        map_put(&queue->interned_texts, text, copy);
    }
    return copy;
}

void send_queue_add(struct send_queue *queue, struct inbound_pack *input, size_t index,
                    const struct delivery_address *address)
{
    struct send_queues *queues = queue->parent;
    uint64_t claimed_epoch = get_claim(queues, queue->destination).last_epoch;
    if (queue->next.epoch <= claimed_epoch) {
        epochs_observe(queues->epochs, claimed_epoch);
        queue->next = (struct delivery_number){epochs_generate(queues->epochs, clock_get_wall_ms()), 1};
    }
    const char *deferred = address->deferred_filters;
    *fifo_push(&queue->deliveries) =
        (struct queued_delivery){.input = inbound_pack_retain(input),
                                 .route = intern_text(queue, address->route),
                                 .deferred_filters = deferred ? intern_text(queue, span_of(deferred)) : nullptr,
                                 .failure = memory_copy_text(address->failure),
                                 .previous_sequence = address->previous_sequence,
                                 .number = queue->next,
                                 .index = index};
    queue->next.value++;
    queues->memory_count++;
}

bool send_queue_is_empty(const struct send_queue *queue)
{
    return queue->deliveries.count == 0 && get_spool_usage(queue).pack_count == 0;
}

uint64_t send_queue_count_spooled_packs(const struct send_queue *queue)
{
    return get_spool_usage(queue).pack_count;
}

void send_queue_request_spooling(struct send_queue *queue)
{
    struct send_queues *queues = queue->parent;
    int64_t now_ms = (int64_t)uv_now(queues->daemon->loop);
    if (queue->append_state != APPEND_NONE || queue->deliveries.count == 0 || !queues->spool ||
        now_ms < queue->append_due_ms)
        return;
    queue->append_state = APPEND_DUE;
    queue->append_due_ms = now_ms + (queue->is_append_partial ? 0 : APPEND_DELAY_MS);
    TAILQ_INSERT_TAIL(&queues->due_appends, queue, due_appends);
    timer_ensure_started(queues->append_timer, 0);
}

bool send_queue_is_spooling(const struct send_queue *queue)
{
    return queue->append_state != APPEND_NONE;
}

bool send_queue_is_next_large(const struct send_queue *queue)
{
    struct spool_usage usage = get_spool_usage(queue);
    if (usage.pack_count > 0)
        return usage.first.count == 1 && usage.first_bytes > PACK_FULL_SIZE;
    const struct queued_delivery *first = fifo_at(&queue->deliveries, 0);
    return first->input->deliveries[first->index].event.body.size > PACK_FULL_SIZE;
}

bool send_queue_is_preceded(const struct send_queue *queue)
{
    uint64_t claimed_epoch = get_claim(queue->parent, queue->destination).first_epoch;
    if (!claimed_epoch)
        return false;
    struct spool_usage usage = get_spool_usage(queue);
    const struct queued_delivery *first = fifo_at(&queue->deliveries, 0);
    return claimed_epoch < (usage.pack_count > 0 ? usage.first.first.epoch : first->number.epoch);
}

enum spool_status send_queue_build_pack(struct send_queue *queue, struct outgoing_pack *pack, struct error *error)
{
    struct send_queues *queues = queue->parent;
    *pack = (struct outgoing_pack){};
    enum spool_status status = SPOOL_OK;
    if (get_spool_usage(queue).pack_count > 0)
        status = build_from_spool(queue, &pack->range, error);
    else
        pack->range = build_from_memory(queue);
    pack->message = pack_compress(buffer_span(&queues->pack), &queues->compressed);
    pack->expanded_size = queues->pack.size;
    return status;
}

void send_queue_confirm(struct send_queue *queue, struct pack_range range)
{
    queue->confirmed_end = pack_range_get_end(range);
    if (get_spool_usage(queue).pack_count > 0) {
        spool_remove_before(queue->parent->spool, queue->destination, queue->confirmed_end);
        spool_claims_update(queue->parent->claims);
    }
    release_range(queue, range);
}

void send_queue_mark_too_large(struct send_queue *queue, struct pack_range range, size_t size)
{
    if (range.count > 1)
        queue->parent->full_size = size / 2;
    else
        queue->too_large = range.first;
}
