#include "webr-dispatch/status/queue_poller.h"

#include "common/core/broker/topology.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"

enum { COOLDOWN_PER_DESTINATION_MS = 20, COUNT_TIMEOUT_MS = 1000 };

struct queue_poller {
    struct daemon *daemon;
    struct status_table *status_table;
    void (*done)(void *context);
    void *context;
    struct channel *channel;
    struct map declared;       /* queues declared on `channel`; counting a nonexistent queue would close the channel */
    const struct model *model; /* non-NULL during a poll */
    size_t next_index;
    int64_t due_ms;
    struct timer *timeout;
    struct map slow_counts; /* by destination */
};

/* A hung queue blocks its channel, so its count waits on a dedicated channel, and polls skip the queue meanwhile. */
struct slow_count {
    struct queue_poller *poller;
    const struct model *model;
    const struct destination *destination;
    struct channel *channel;
};

static void record_count(struct queue_poller *poller, const struct destination *destination, uint32_t consumers)
{
    destination_status_set_counts(status_table_get_destination(poller->status_table, span_of(destination->name)),
                                  consumers, clock_get_steady_ms());
}

static void free_slow_count(void *value)
{
    AUTO_FREE struct slow_count *count = value;
    channel_destroy(count->channel);
    model_release(count->model);
}

static void end_slow_count(struct slow_count *count)
{
    free_slow_count(map_remove(&count->poller->slow_counts, span_of(count->destination->name)));
}

static void on_slow_counted(void *context, uint32_t, uint32_t consumers)
{
    struct slow_count *count = context;
    record_count(count->poller, count->destination, consumers);
    end_slow_count(count);
}

static void on_slow_prepare(void *context, struct channel *channel)
{
    struct slow_count *count = context;
    topology_declare_destination(channel, count->destination->name);
    AUTO_FREE char *queue = topology_format_queue_name(count->destination->name);
    channel_count_messages(channel, queue, on_slow_counted, count);
}

static void on_slow_lost(void *context, int, const char *)
{
    end_slow_count(context);
}

/* Applies to the destination that is currently being counted. */
static void start_slow_count(struct queue_poller *poller)
{
    static const struct channel_handlers handlers = {.prepare = on_slow_prepare, .lost = on_slow_lost};
    struct slow_count *count = memory_new(sizeof *count);
    *count =
        (struct slow_count){poller, model_retain(poller->model), &poller->model->destinations[poller->next_index++],
                            channel_create(poller->daemon->reader, &handlers, count)};
    map_put(&poller->slow_counts, span_of(count->destination->name), count);
}

static void finish_poll(struct queue_poller *poller)
{
    timer_stop(poller->timeout);
    if (!poller->model)
        return;
    poller->due_ms = clock_get_steady_ms() + (int64_t)poller->model->destination_count * COOLDOWN_PER_DESTINATION_MS;
    model_release(poller->model);
    poller->model = nullptr;
    poller->done(poller->context);
}

static void on_counted(void *context, uint32_t, uint32_t consumers);

static void count_next_queue(void *context)
{
    struct queue_poller *poller = context;
    const struct model *model = poller->model;
    while (model && poller->next_index < model->destination_count &&
           map_get(&poller->slow_counts, span_of(model->destinations[poller->next_index].name)))
        poller->next_index++;
    if (!model || poller->next_index == model->destination_count) {
        finish_poll(poller);
        return;
    }
    timer_start(poller->timeout, COUNT_TIMEOUT_MS);
    const char *destination = poller->model->destinations[poller->next_index].name;
    if (!map_put(&poller->declared, span_of(destination), poller))
        topology_declare_destination(poller->channel, destination);
    AUTO_FREE char *queue = topology_format_queue_name(destination);
    channel_count_messages(poller->channel, queue, on_counted, poller);
}

static void on_counted(void *context, uint32_t, uint32_t consumers)
{
    struct queue_poller *poller = context;
    record_count(poller, &poller->model->destinations[poller->next_index++], consumers);
    count_next_queue(poller);
}

static void on_timeout(void *context)
{
    struct queue_poller *poller = context;
    start_slow_count(poller);
    map_free(&poller->declared, nullptr);
    channel_restart(poller->channel);
}

static void on_lost(void *context, int code, const char *)
{
    struct queue_poller *poller = context;
    map_free(&poller->declared, nullptr);
    if (code != 0 && timer_is_running(poller->timeout)) {
        timer_stop(poller->timeout);
        start_slow_count(poller);
    } else {
        finish_poll(poller);
    }
}

struct queue_poller *queue_poller_create(struct daemon *daemon, struct status_table *status_table,
                                         void (*done)(void *context), void *context)
{
    static const struct channel_handlers handlers = {.ready = count_next_queue, .lost = on_lost};
    struct queue_poller *poller = memory_new(sizeof *poller);
    *poller = (struct queue_poller){daemon,
                                    status_table,
                                    done,
                                    context,
                                    .channel = channel_create(daemon->reader, &handlers, poller),
                                    .timeout = timer_new(daemon->loop, on_timeout, poller)};
    return poller;
}

void queue_poller_destroy(struct queue_poller *poller)
{
    channel_destroy(poller->channel);
    timer_free(poller->timeout);
    map_free(&poller->slow_counts, free_slow_count);
    map_free(&poller->declared, nullptr);
    model_release(poller->model);
    free(poller);
}

void queue_poller_start_poll(struct queue_poller *poller)
{
    const struct model *model = live_config_get_model(poller->daemon->live_config);
    if (poller->model || model->destination_count == 0 || !channel_is_ready(poller->channel) ||
        clock_get_steady_ms() < poller->due_ms)
        return;
    poller->model = model_retain(model);
    poller->next_index = 0;
    count_next_queue(poller);
}

bool queue_poller_is_running(const struct queue_poller *poller)
{
    return poller->model != nullptr;
}
