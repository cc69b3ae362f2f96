#include "common/lib/http/linger.h"

#include <unistd.h>

#include "common/lib/base/list.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"
#include "common/lib/loop/watch.h"

enum { LINGER_MS = 5000, MAX_LINGERING_SOCKETS = 256, DISCARD_SIZE = 64 << 10 };

struct lingering_socket {
    LIST_ENTRY(lingering_socket) link;
    struct lingering_sockets *owner;
    int descriptor;
    struct watch *watch;
    struct timer *timer;
};

static void close_socket(void *context)
{
    AUTO_FREE struct lingering_socket *entry = context;
    LIST_REMOVE(entry, link);
    entry->owner->count--;
    watch_destroy(entry->watch);
    timer_free(entry->timer);
    close(entry->descriptor);
}

static void on_readable(void *context, int)
{
    struct lingering_socket *entry = context;
    char discarded[DISCARD_SIZE];
    ssize_t size = recv(entry->descriptor, discarded, sizeof discarded, MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        close_socket(entry);
}

void linger_start(struct lingering_sockets *sockets, uv_loop_t *loop, int descriptor)
{
    if (sockets->count == MAX_LINGERING_SOCKETS) {
        close(descriptor);
        return;
    }
    struct lingering_socket *entry = memory_new(sizeof *entry);
    entry->owner = sockets;
    entry->descriptor = descriptor;
    entry->watch = watch_create(loop, descriptor, on_readable, entry);
    entry->timer = timer_new(loop, close_socket, entry);
    LIST_INSERT_HEAD(&sockets->all, entry, link);
    sockets->count++;
    shutdown(descriptor, SHUT_WR);
    watch_set_events(entry->watch, UV_READABLE);
    timer_start(entry->timer, LINGER_MS);
}

void linger_close_all(struct lingering_sockets *sockets)
{
    LIST_FOREACH_SAFE (entry, &sockets->all, link)
        close_socket(entry);
}
