#include "common/lib/loop/watch.h"

#include "common/lib/base/memory.h"

struct watch {
    uv_poll_t poll;
    int events;
    void (*ready)(void *context, int events);
    void *context;
};

struct watch *watch_create(uv_loop_t *loop, int descriptor, void (*ready)(void *context, int events), void *context)
{
    struct watch *watch = memory_new(sizeof *watch);
    *watch = (struct watch){.ready = ready, .context = context};
    if (uv_poll_init(loop, &watch->poll, descriptor) != 0)
        abort(); /* the descriptor is already watched, or is not a socket or pipe */
    watch->poll.data = watch;
    return watch;
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

void watch_destroy(struct watch *watch)
{
    if (watch)
        uv_close((uv_handle_t *)&watch->poll, on_closed);
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct watch *watch = poll->data;
    if (status < 0) {
        /* libuv has stopped polling, but the owner may still have bytes to read before it sees the error. */
        uv_poll_start(poll, watch->events, on_poll);
        events = UV_READABLE | UV_WRITABLE;
    }
    watch->ready(watch->context, events);
}

void watch_set_events(struct watch *watch, int events)
{
    if (events == watch->events)
        return;
    watch->events = events;
    uv_poll_start(&watch->poll, events, on_poll);
}
