#include "common/lib/amqp/queue_creator.h"

#include <sys/param.h>

#include "common/lib/amqp/connection_internal.h"
#include "common/lib/amqp/declare.h"
#include "common/lib/amqp/queue_creation.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/fifo.h"
#include "common/lib/base/map.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"

enum {
    MAX_RUNNING = 8,
    BROKER_WRITE_MS = 1250, /* the broker writes after 1000 ms */
    SLOT_TIMEOUT_MS = 3000, /* so that waiting or hung requests do not block other requests */
    ELECTION_WAIT_MS = 10000,
    MIN_RETRY_MS = 50,
    MAX_RETRY_MS = 2000,
    EXPECTED_LOCK_MS = 25000,
    MAX_LOCK_MS = 60000,
    NAME_DIGEST_SIZE = 8,
};

struct creation_request {
    struct queue_creator *creator;
    struct queue queue;
    char *marker; /* names both the marker (an exchange) and the lock (an exclusive queue) */
    struct queue_creation creation;
    FIFO(struct channel_instance *) waiting; /* NULL where cancelled */
    struct channel_instance *instance;
    struct timer *timer, *slot_timer; /* `slot_timer` runs while the request counts as running */
    int64_t created_ms, locked_ms;    /* `locked_ms`: when the lock was first found taken, or 0 */
    uint32_t trial_id;                /* names the trial stream, since a corrupt stream cannot be deleted */
    char *logged_reason;
    TAILQ_ENTRY(creation_request) due;
};

struct queue_creator {
    struct broker_connection *connection;
    size_t running_count;
    struct map verified, requests; /* by the queue's name */
    TAILQ_HEAD(, creation_request) due;
    struct timer *start_timer;
};

static void run_step(struct creation_request *request);

static void on_answered(void *context)
{
    struct creation_request *request = context;
    queue_creation_advance(&request->creation, CREATION_OK);
    run_step(request);
}

static void on_counted(void *context, uint32_t messages, uint32_t consumers)
{
    struct creation_request *request = context;
    queue_creation_advance(&request->creation, messages > 0 || consumers > 0 ? CREATION_IN_USE : CREATION_OK);
    run_step(request);
}

static int64_t get_lock_wait_ms(const struct creation_request *request)
{
    return request->locked_ms ? clock_get_steady_ms() - request->locked_ms : 0;
}

static enum creation_result classify_error(const struct creation_request *request, int code)
{
    if (channel_instance_found_no_queue(request->instance))
        return CREATION_NO_QUEUE;
    if (code == AMQP_RESOURCE_LOCKED && get_lock_wait_ms(request) > MAX_LOCK_MS)
        return CREATION_LOCK_TIMEOUT;
    return code == CHANNEL_PRECONDITION_FAILED ? CREATION_REFUSED : CREATION_FAILED;
}

static void record_failure(struct creation_request *request, int code, const char *reason)
{
    if (code != AMQP_RESOURCE_LOCKED)
        request->locked_ms = 0;
    else if (!request->locked_ms)
        request->locked_ms = clock_get_steady_ms();
    bool is_expected = code == AMQP_RESOURCE_LOCKED && get_lock_wait_ms(request) < EXPECTED_LOCK_MS;
    if (is_expected || !broker_connection_is_alive(request->creator->connection) ||
        span_equals(span_of(request->logged_reason), span_of(reason)))
        return;
    log_warning("%s: %s is not ready: %s; trying again", broker_connection_get_name(request->creator->connection),
                request->queue.name, reason);
    free(request->logged_reason);
    request->logged_reason = memory_copy_text(reason);
}

static void on_ended(void *context, int code, const char *reason)
{
    struct creation_request *request = context;
    if (!queue_creation_advance(&request->creation, classify_error(request, code)))
        record_failure(request, code, reason);
    request->instance = nullptr;
    timer_stop(request->timer);
    run_step(request);
}

static void delete_queue(struct channel_instance *instance, const char *name, struct reply_handler handler)
{
    channel_instance_send_request(instance, AMQP_QUEUE_DELETE_METHOD, &(amqp_queue_delete_t){.queue = frame_text(name)},
                                  handler);
}

static void send_step_request(struct creation_request *request, enum creation_step step)
{
    struct channel_instance *instance = request->instance;
    struct reply_handler handler = {on_counted, on_answered, request};
    AUTO_FREE char *trial = memory_format("%s.trial%x", request->marker, request->trial_id);
    if (step == CREATION_DELETE)
        log_info("%s: %s was only partly created, and is empty and unused; recreating it",
                 broker_connection_get_name(request->creator->connection), request->queue.name);
    if (step == CREATION_CHECK_QUEUE)
        declare_existing_queue(instance, request->queue.name, handler);
    else if (step == CREATION_LOCK)
        declare_queue(instance, &(struct queue){.name = request->marker, .kind = QUEUE_EXCLUSIVE}, handler);
    else if (step == CREATION_DECLARE)
        declare_queue(instance, &request->queue, handler);
    else if (step == CREATION_DECLARE_TRIAL)
        declare_queue(instance, &(struct queue){.name = trial, .kind = request->queue.kind}, handler);
    else if (step == CREATION_DECLARE_MARKER)
        declare_exchange(instance, request->marker, "direct", nullptr, handler);
    else if (step == CREATION_BIND_MARKER)
        declare_exchange_binding(instance, request->marker, request->marker, request->queue.name, nullptr, handler);
    else if (step == CREATION_CHECK_MARKER || step == CREATION_DELETE_MARKER) /* succeeds if it is missing */
        channel_instance_send_request(instance, AMQP_EXCHANGE_DELETE_METHOD,
                                      &(amqp_exchange_delete_t){.exchange = frame_text(request->marker),
                                                                .if_unused = step == CREATION_CHECK_MARKER},
                                      handler);
    else if (step == CREATION_DELETE)
        delete_queue(instance, request->queue.name, handler);
    else
        delete_queue(instance, step == CREATION_UNLOCK ? request->marker : trial, handler);
}

static void free_request(void *value)
{
    struct creation_request *request = value;
    channel_instance_abandon(request->instance);
    timer_free(request->timer);
    timer_free(request->slot_timer);
    fifo_free(&request->waiting);
    free((char *)request->queue.name);
    free(request->marker);
    free(request->logged_reason);
    free(request);
}

static void remove_request(struct creation_request *request)
{
    free_request(map_remove(&request->creator->requests, span_of(request->queue.name)));
}

static void release_slot(void *context)
{
    struct creation_request *request = context;
    timer_stop(request->slot_timer);
    request->creator->running_count--;
    timer_start(request->creator->start_timer, 0);
}

static void stop_running(struct creation_request *request)
{
    channel_instance_abandon(request->instance);
    request->instance = nullptr;
    if (timer_is_running(request->slot_timer))
        release_slot(request);
}

static void finish_request(struct creation_request *request)
{
    stop_running(request);
    map_put(&request->creator->verified, span_of(request->queue.name), request->creator);
    struct channel_instance **waiting;
    for (size_t i = 0; (waiting = fifo_at(&request->waiting, i)); i++)
        channel_instance_resume(*waiting);
    remove_request(request);
}

static void schedule_retry(struct creation_request *request)
{
    stop_running(request);
    queue_creation_start(&request->creation);
    int64_t delay_ms = MIN_RETRY_MS + (clock_get_steady_ms() - request->created_ms) / 8;
    timer_start(request->timer, MIN(delay_ms, MAX_RETRY_MS));
}

/* A rejected request closes the channel and the next step reopens at once, so all steps use the lock's connection. */
static void run_step(struct creation_request *request)
{
    static const struct channel_instance_handlers handlers = {.ended = on_ended};
    enum creation_step step = *request->creation.step;
    if (step == CREATION_DONE) {
        finish_request(request);
        return;
    }
    if (!request->instance && step != CREATION_RETRY)
        request->instance = channel_instance_open(request->creator->connection, false, 0, &handlers, request);
    if (!request->instance || step == CREATION_RETRY)
        schedule_retry(request);
    else if (step == CREATION_AWAIT_WRITE || step == CREATION_AWAIT_ELECTION)
        timer_start(request->timer, step == CREATION_AWAIT_WRITE ? BROKER_WRITE_MS : ELECTION_WAIT_MS);
    else
        send_step_request(request, step);
}

static bool has_waiters(const struct creation_request *request)
{
    struct channel_instance **waiting;
    for (size_t i = 0; (waiting = fifo_at(&request->waiting, i)); i++)
        if (*waiting)
            return true;
    return false;
}

static void start_due_requests(void *context)
{
    struct queue_creator *creator = context;
    for (struct creation_request *request;
         creator->running_count < MAX_RUNNING && (request = TAILQ_FIRST(&creator->due));) {
        TAILQ_REMOVE(&creator->due, request, due);
        if (has_waiters(request)) {
            creator->running_count++;
            timer_start(request->slot_timer, SLOT_TIMEOUT_MS);
            request->trial_id = request->creation.is_stream ? (uint32_t)crypto_get_random_number() : 0;
            run_step(request);
        } else {
            remove_request(request);
        }
    }
}

static void on_timer(void *context)
{
    struct creation_request *request = context;
    if (request->instance) {
        on_answered(request);
        return;
    }
    TAILQ_INSERT_TAIL(&request->creator->due, request, due);
    timer_start(request->creator->start_timer, 0);
}

static struct creation_request *create_request(struct queue_creator *creator, const struct queue *queue)
{
    struct sha256 digest = crypto_sha256(span_of(queue->name));
    char digits[2 * NAME_DIGEST_SIZE + 1] = "";
    crypto_write_hex(digits, span_head(sha256_span(&digest), NAME_DIGEST_SIZE));
    struct creation_request *request = memory_new(sizeof *request);
    *request = (struct creation_request){
        .creator = creator,
        .queue = {memory_copy_text(queue->name), queue->kind, queue->max_age, queue->max_bytes},
        .marker = memory_format("%s.making.%s", broker_connection_get_product(creator->connection), digits),
        .creation = {.is_stream = queue->kind == QUEUE_STREAM},
        .timer = timer_new(broker_connection_get_loop(creator->connection), on_timer, request),
        .slot_timer = timer_new(broker_connection_get_loop(creator->connection), release_slot, request),
        .created_ms = clock_get_steady_ms()};
    queue_creation_start(&request->creation);
    map_put(&creator->requests, span_of(queue->name), request);
    timer_start(request->timer, 0);
    return request;
}

void queue_creator_ensure_queue(struct queue_creator *creator, const struct queue *queue,
                                struct channel_instance *instance)
{
    if (!instance || map_get(&creator->verified, span_of(queue->name)))
        return;
    struct creation_request *request = map_get(&creator->requests, span_of(queue->name));
    if (!request)
        request = create_request(creator, queue);
    if (!has_waiters(request))
        fifo_free(&request->waiting);
    *fifo_push(&request->waiting) = instance;
    channel_instance_defer(instance);
}

void queue_creator_cancel(struct queue_creator *creator, const struct channel_instance *instance)
{
    if (!channel_instance_is_deferred(instance))
        return;
    MAP_FOREACH (struct creation_request, request, &creator->requests) {
        struct channel_instance **waiting;
        for (size_t i = 0; (waiting = fifo_at(&request->waiting, i)); i++)
            if (*waiting == instance)
                *waiting = nullptr;
    }
}

void queue_creator_clear_cache(struct queue_creator *creator)
{
    map_free(&creator->verified, nullptr);
}

static void free_creator(void *value)
{
    struct queue_creator *creator = value;
    map_free(&creator->requests, free_request);
    map_free(&creator->verified, nullptr);
    timer_free(creator->start_timer);
    free(creator);
}

struct queue_creator *queue_creator_get(struct broker_connection *connection)
{
    struct connection_shared_state *shared_state = broker_connection_get_shared_state(connection);
    if (!shared_state->value) {
        struct queue_creator *creator = memory_new(sizeof *creator);
        *creator = (struct queue_creator){
            .connection = connection,
            .start_timer = timer_new(broker_connection_get_loop(connection), start_due_requests, creator)};
        TAILQ_INIT(&creator->due);
        *shared_state = (struct connection_shared_state){creator, free_creator};
    }
    return shared_state->value;
}
