#include "webr-worker/delivery/worker_context.h"

#include "common/lib/base/memory.h"

static struct script_limits get_script_limits(const struct model *model)
{
    return (struct script_limits){model->settings.worker.script_time_limit_ms,
                                  model->settings.worker.script_memory_limit};
}

static bool may_send(void *fencing)
{
    return fencing_may_send(fencing);
}

struct worker_context *worker_context_create(struct daemon *daemon, struct error *error)
{
    struct ledger *ledger = ledger_open(daemon->directory, error);
    struct worker_state_db *state_db = ledger ? worker_state_open(daemon->directory, error) : nullptr;
    if (!state_db) {
        ledger_close(ledger);
        return nullptr;
    }
    const struct model *model = live_config_get_model(daemon->live_config);
    struct worker_context *worker = memory_new(sizeof *worker);
    *worker = (struct worker_context){
        .daemon = daemon,
        .ledger = ledger,
        .state_db = state_db,
        .pipeline = {.loop = daemon->loop,
                     .scripts = script_pool_create(daemon->loop, get_script_limits(model)),
                     .http = http_client_create(daemon->loop, &model->settings.proxy)},
        .dead_queue = dead_letter_queue_create(daemon->loop, daemon->writer, daemon->journal),
        .fencing = fencing_create(daemon),
        .budget = {.limit = model->settings.worker.memory_budget, .directory = daemon->directory}};
    http_client_set_send_guard(worker->pipeline.http, may_send, worker->fencing);
    return worker;
}

static void destroy_publisher(void *publisher)
{
    confirmed_publisher_destroy(publisher);
}

void worker_context_destroy(struct worker_context *worker)
{
    if (!worker)
        return;
    map_free(&worker->publishers, destroy_publisher);
    side_numbers_free(&worker->side_numbers);
    rate_limit_free(&worker->rate_limiter);
    fencing_destroy(worker->fencing);
    dead_letter_queue_destroy(worker->dead_queue);
    script_pool_destroy(worker->pipeline.scripts);
    http_client_destroy(worker->pipeline.http);
    worker_state_close(worker->state_db);
    ledger_close(worker->ledger);
    free(worker);
}

void worker_context_update_model(struct worker_context *worker)
{
    const struct model *model = worker_context_get_model(worker);
    http_client_set_proxy(worker->pipeline.http, &model->settings.proxy);
    script_pool_set_limits(worker->pipeline.scripts, get_script_limits(model));
    worker->budget.limit = model->settings.worker.memory_budget;
}

struct confirmed_publisher *worker_context_get_publisher(struct worker_context *worker, const char *queue)
{
    struct confirmed_publisher *publisher = map_get(&worker->publishers, span_of(queue));
    if (!publisher) {
        publisher = confirmed_publisher_create(worker->daemon->loop, worker->daemon->writer,
                                               &(struct queue){queue, .kind = QUEUE_SHARED});
        map_put(&worker->publishers, span_of(queue), publisher);
    }
    return publisher;
}
