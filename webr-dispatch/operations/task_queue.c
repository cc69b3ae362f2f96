#include "webr-dispatch/operations/task_queue.h"

#include "common/lib/base/crypto.h"
#include "common/lib/base/fifo.h"
#include "common/lib/base/memory.h"
#include "common/lib/json/writer.h"
#include "common/lib/loop/timer.h"

enum { MAX_FINISHED_TASKS = 100 };

struct task_queue {
    FIFO(struct task *) tasks; /* oldest first */
    size_t finished_count;
    struct timer *timer;
    void (*finished)(void *context); /* or NULL */
    void *context;
};

static struct task *get_task(const struct task_queue *queue, size_t index)
{
    struct task **task = fifo_at(&queue->tasks, index);
    return task ? *task : nullptr;
}

static void run_step(void *context)
{
    struct task_queue *queue = context;
    struct task *task = get_task(queue, queue->finished_count);
    if (task)
        task->run_step(task);
}

struct task_queue *task_queue_create(uv_loop_t *loop)
{
    struct task_queue *queue = memory_new(sizeof *queue);
    *queue = (struct task_queue){{}, 0, .timer = timer_new(loop, run_step, queue)};
    return queue;
}

static void remove_oldest_task(struct task_queue *queue)
{
    struct task *task = get_task(queue, 0);
    if (!task->is_finished)
        task->free_state(task->state);
    free(task->error);
    free(task);
    fifo_pop(&queue->tasks);
}

void task_queue_destroy(struct task_queue *queue)
{
    while (queue->tasks.count > 0)
        remove_oldest_task(queue);
    fifo_free(&queue->tasks);
    timer_free(queue->timer);
    free(queue);
}

bool task_queue_is_idle(const struct task_queue *queue)
{
    return queue->finished_count == queue->tasks.count;
}

struct task *task_queue_add(struct task_queue *queue, const struct task *task)
{
    struct task *copy = memory_new(sizeof *copy);
    *copy = *task;
    copy->queue = queue;
    uint64_t number = crypto_get_random_number();
    crypto_write_hex(copy->id, (struct span){(const char *)&number, sizeof number});
    if (task_queue_is_idle(queue))
        timer_start(queue->timer, 0);
    *fifo_push(&queue->tasks) = copy;
    return copy;
}

const struct task *task_queue_find(const struct task_queue *queue, const char *id)
{
    const struct task *task;
    for (size_t i = 0; (task = get_task(queue, i)) && strcmp(task->id, id) != 0;)
        i++;
    return task;
}

void task_queue_set_finish_callback(struct task_queue *queue, void (*finished)(void *context), void *context)
{
    queue->finished = finished;
    queue->context = context;
}

void task_continue(struct task *task)
{
    task_continue_after(task, 0);
}

void task_continue_after(struct task *task, int64_t delay_ms)
{
    timer_start(task->queue->timer, delay_ms);
}

void task_finish(struct task *task)
{
    struct task_queue *queue = task->queue;
    task->is_finished = true;
    if (queue->finished)
        queue->finished(queue->context);
    queue->finished = nullptr;
    task->free_state(task->state);
    if (queue->finished_count == MAX_FINISHED_TASKS)
        remove_oldest_task(queue);
    else
        queue->finished_count++;
    timer_start(queue->timer, 0);
}

void task_set_error(struct task *task, const char *cause)
{
    if (!task->error)
        task->error = memory_copy_text(cause);
}

void task_write_json(struct buffer *out, const struct task *task)
{
    json_write_raw(out, nullptr, "{");
    json_write_text(out, "id", span_of(task->id));
    json_write_text(out, "kind", span_of(task->kind));
    json_write_number(out, "total", (int64_t)task->total);
    json_write_number(out, "done", (int64_t)task->done);
    json_write_number(out, "refused", (int64_t)task->refused);
    for (size_t i = 0; task->counter_names && task->counter_names[i]; i++)
        json_write_number(out, task->counter_names[i], (int64_t)task->counters[i]);
    json_write_bool(out, "finished", task->is_finished);
    json_write_bool(out, "dry_run", task->is_dry_run);
    json_write_text_or_null(out, "error", span_of(task->error));
    json_write_close(out, "}");
}
