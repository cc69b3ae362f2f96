#include "common/lib/loop/work_thread.h"

#include <assert.h>

#include "common/lib/base/fifo.h"
#include "common/lib/base/memory.h"

struct work_call {
    void (*function)(void *context);
    void *context;
};

typedef FIFO(struct work_call) work_call_fifo;

/* Neither thread wakes the other while it holds `lock`, so an item costs one wake-up in each direction. */
struct work_thread {
    uv_async_t async;
    uv_thread_t handle;
    uv_sem_t submitted, finished; /* each is posted once per item; an extra `submitted` stops the thread */
    uv_mutex_t lock;              /* guards `work_calls` */
    work_call_fifo work_calls, done_calls;
};

/* Returns a zeroed call if `calls` is empty. */
static struct work_call pop_call(work_call_fifo *calls)
{
    if (calls->count == 0)
        return (struct work_call){};
    struct work_call call = *fifo_at(calls, 0);
    fifo_pop(calls);
    return call;
}

static void run_thread(void *context)
{
    struct work_thread *thread = context;
    for (;;) {
        uv_sem_wait(&thread->submitted);
        uv_mutex_lock(&thread->lock);
        struct work_call work = pop_call(&thread->work_calls);
        uv_mutex_unlock(&thread->lock);
        if (!work.function)
            return;
        work.function(work.context);
        uv_sem_post(&thread->finished);
        uv_async_send(&thread->async);
    }
}

static void complete_first_item(struct work_thread *thread)
{
    struct work_call done = pop_call(&thread->done_calls);
    assert(done.function);
    done.function(done.context);
}

/* Items that these callbacks submit are left for a later iteration, so that they cannot starve the loop. */
static void complete_finished_items(uv_async_t *async)
{
    struct work_thread *thread = async->data;
    for (size_t count = thread->done_calls.count; count > 0 && uv_sem_trywait(&thread->finished) == 0; count--)
        complete_first_item(thread);
}

struct work_thread *work_thread_create(uv_loop_t *loop)
{
    struct work_thread *thread = memory_new(sizeof *thread);
    *thread = (struct work_thread){.async.data = thread};
    if (uv_sem_init(&thread->submitted, 0) || uv_sem_init(&thread->finished, 0) || uv_mutex_init(&thread->lock) ||
        uv_async_init(loop, &thread->async, complete_finished_items) ||
        uv_thread_create(&thread->handle, run_thread, thread))
        abort();
    return thread;
}

static void on_closed(uv_handle_t *async)
{
    free(async->data);
}

void work_thread_destroy(struct work_thread *thread)
{
    uv_sem_post(&thread->submitted);
    uv_thread_join(&thread->handle);
    complete_finished_items(&thread->async);
    uv_sem_destroy(&thread->submitted);
    uv_sem_destroy(&thread->finished);
    uv_mutex_destroy(&thread->lock);
    fifo_free(&thread->work_calls);
    fifo_free(&thread->done_calls);
    uv_close((uv_handle_t *)&thread->async, on_closed);
}

void work_thread_submit(struct work_thread *thread, void (*work)(void *context), void (*done)(void *context),
                        void *context)
{
    assert(work && done);
    *fifo_push(&thread->done_calls) = (struct work_call){done, context};
    uv_mutex_lock(&thread->lock);
    *fifo_push(&thread->work_calls) = (struct work_call){work, context};
    uv_mutex_unlock(&thread->lock);
    uv_sem_post(&thread->submitted);
}

bool work_thread_is_busy(const struct work_thread *thread)
{
    return thread->done_calls.count > 0;
}

void work_thread_wait(struct work_thread *thread)
{
    while (work_thread_is_busy(thread)) {
        uv_sem_wait(&thread->finished);
        complete_first_item(thread);
    }
}
