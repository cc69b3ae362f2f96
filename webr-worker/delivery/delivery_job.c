#include "webr-worker/delivery/delivery_job.h"

#include "common/lib/base/memory.h"

/* Smaller bodies stay in memory, because rereading them costs more than it saves. */
enum { UNLOAD_MIN_SIZE = 16 << 10 };

struct delivery_job *delivery_job_list_pop(struct delivery_job_list *jobs)
{
    struct delivery_job *job = STAILQ_FIRST(jobs);
    if (job)
        STAILQ_REMOVE_HEAD(jobs, entries);
    return job;
}

static void set_loaded_size(struct delivery_job *job, size_t size)
{
    struct pack_store *store = job->ref->pack->store;
    pack_store_set_loaded_size(store, store->loaded_size - job->loaded_size + size);
    job->loaded_size = size;
}

static size_t get_full_size(const struct delivery_job *job)
{
    size_t message_size = job->stages.result ? job->stages.result->message.size : 0;
    return job->ref->size + (job->stored_message ? job->stored_message->size : message_size);
}

size_t delivery_job_get_load_size(const struct delivery_ref *ref)
{
    return ref->job ? get_full_size(ref->job) - ref->job->loaded_size : ref->size;
}

bool delivery_job_can_load(const struct delivery_ref *ref)
{
    return pack_store_can_load(ref->pack->store, delivery_job_get_load_size(ref), false);
}

/* `record` points into the job's pack, or into `storage`, of which the job takes ownership. */
static void decode_record(struct delivery_job *job, struct span record, struct buffer storage)
{
    const struct delivery_ref *ref = job->ref;
    buffer_free(&job->storage);
    job->storage = storage;
    pack_read_record(record, &job->delivery);
    job->delivery.number = ref->pack->first;
    job->delivery.number.value += ref->pack->first.epoch ? ref->index : 0;
    event_stages_apply_filter_result(&job->stages, &job->delivery);
}

static bool load_body(struct delivery_ref *ref)
{
    struct buffer storage = {};
    struct span record;
    if (!pack_store_try_read(ref->pack, ref->offset, ref->size, &storage, &record)) {
        buffer_free(&storage);
        return false;
    }
    struct delivery_job *job = ref->job = ref->job ? ref->job : memory_new(sizeof *job);
    job->ref = ref;
    job->has_body = true;
    decode_record(job, record, storage);
    job->id = delivery_get_webhook_id(job->delivery.event.id, job->delivery.route, job->delivery.replay_generation);
    return true;
}

struct delivery_job *delivery_job_load(struct delivery_ref *ref)
{
    if (ref->job && ref->job->loaded_size > 0)
        return ref->job;
    if (!(ref->job && ref->job->has_body) && !load_body(ref))
        return nullptr;
    struct delivery_job *job = ref->job;
    const struct held_pack *message = job->stored_message;
    if (message && !pack_store_try_read(message, 0, message->size, &job->message_storage, &job->stages.result->message))
        return nullptr;
    set_loaded_size(job, get_full_size(job));
    return job;
}

static void unload_body(struct delivery_job *job)
{
    struct buffer record = {};
    job->delivery.event.body = SPAN("");
    pack_add(&record, &job->delivery);
    decode_record(job, buffer_span(&record), record);
    job->has_body = false;
}

/* A result is a single allocation, so freeing the message requires copying the other fields. */
static struct script_result *copy_without_message(const struct script_result *result)
{
    struct script_result *copy = memory_new(sizeof *copy + result->headers.size + result->url.size +
                                            result->method.size + result->param.size + result->drop_reason.size);
    *copy = *result;
    copy->message = SPAN_ABSENT;
    struct span *fields[] = {&copy->headers, &copy->url, &copy->method, &copy->param, &copy->drop_reason};
    char *next = (char *)(copy + 1);
    for (size_t i = 0; i < COUNT_OF(fields); next += fields[i++]->size)
        if (fields[i]->data)
            fields[i]->data = memcpy(next, fields[i]->data, fields[i]->size);
    return copy;
}

/* The message is stored, not recomputed, because a script may call endpoints or be nondeterministic. */
static void unload_message(struct delivery_job *job)
{
    struct script_result *result = job->stages.result;
    if (!job->stored_message)
        job->stored_message = pack_store_add_blob(job->ref->pack->store, result->message);
    job->stages.result = copy_without_message(result);
    free(result);
    buffer_free(&job->message_storage);
}

void delivery_job_unload(struct delivery_job *job)
{
    if (job->stages.invocation)
        return;
    set_loaded_size(job, 0);
    if (job->has_body && !job->ref->pack->bytes && job->delivery.event.body.size >= UNLOAD_MIN_SIZE)
        unload_body(job);
    if (job->stages.result && job->stages.result->message.size >= UNLOAD_MIN_SIZE)
        unload_message(job);
}

static void free_stored_message(struct delivery_job *job)
{
    pack_store_free_blob(job->stored_message);
    job->stored_message = nullptr;
    buffer_free(&job->message_storage);
}

void delivery_job_release(struct delivery_ref *ref, bool is_settled)
{
    if (ref->job) {
        event_stages_free(&ref->job->stages);
        free_stored_message(ref->job);
        set_loaded_size(ref->job, 0);
        buffer_free(&ref->job->storage);
        free(ref->job);
    }
    pack_store_release(ref->pack, is_settled);
    free(ref);
}

static void on_stages_done(void *context)
{
    struct delivery_job *job = context;
    if (job->stages.input.subscription && job->stages_done)
        set_loaded_size(job, get_full_size(job));
    else
        delivery_job_unload(job);
    if (job->stages_done)
        job->stages_done(job->context);
}

bool delivery_job_run_stages(struct delivery_job *job, struct worker_context *worker,
                             const struct subscription *subscription, void (*done)(void *context), void *context)
{
    job->stages_done = done;
    job->context = context;
    bool is_stale = event_stages_are_stale(&job->stages, subscription);
    struct event_stages_input input = {
        &worker->pipeline, worker_context_get_model(worker),
        subscription,      subscription ? subscription->subscriber->identity.name : nullptr,
        &job->delivery,    &job->id,
        on_stages_done,    job};
    bool is_done = event_stages_run(&job->stages, &input);
    if (is_stale) {
        free_stored_message(job);
        set_loaded_size(job, get_full_size(job));
    }
    return is_done;
}
