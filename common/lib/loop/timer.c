#include "common/lib/loop/timer.h"

#include "common/lib/base/memory.h"

struct timer {
    uv_timer_t timeout;
    uv_idle_t idle; /* a libuv timer that restarts itself with no delay would starve the sockets */
    int open_handles;
    void (*expired)(void *context);
    void *context;
};

struct timer *timer_new(uv_loop_t *loop, void (*expired)(void *context), void *context)
{
    struct timer *timer = memory_new(sizeof *timer);
    *timer = (struct timer){.open_handles = 2, .expired = expired, .context = context};
    uv_timer_init(loop, &timer->timeout);
    uv_idle_init(loop, &timer->idle);
    timer->timeout.data = timer->idle.data = timer;
    return timer;
}

static void on_closed(uv_handle_t *handle)
{
    struct timer *timer = handle->data;
    if (--timer->open_handles == 0)
        free(timer);
}

void timer_free(struct timer *timer)
{
    if (!timer)
        return;
    uv_close((uv_handle_t *)&timer->timeout, on_closed);
    uv_close((uv_handle_t *)&timer->idle, on_closed);
}

static void on_timeout(uv_timer_t *handle)
{
    struct timer *timer = handle->data;
    timer->expired(timer->context);
}

static void on_idle(uv_idle_t *handle)
{
    struct timer *timer = handle->data;
    uv_idle_stop(handle);
    timer->expired(timer->context);
}

void timer_start(struct timer *timer, int64_t delay_ms)
{
    timer_stop(timer);
    if (delay_ms > 0)
        uv_timer_start(&timer->timeout, on_timeout, (uint64_t)delay_ms, 0);
    else
        uv_idle_start(&timer->idle, on_idle);
}

void timer_ensure_started(struct timer *timer, int64_t delay_ms)
{
    if (!timer_is_running(timer))
        timer_start(timer, delay_ms);
}

void timer_stop(struct timer *timer)
{
    uv_timer_stop(&timer->timeout);
    uv_idle_stop(&timer->idle);
}

bool timer_is_running(const struct timer *timer)
{
    return uv_is_active((const uv_handle_t *)&timer->timeout) || uv_is_active((const uv_handle_t *)&timer->idle);
}
