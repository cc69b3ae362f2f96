#include "common/lib/loop/dial.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"
#include "common/lib/loop/watch.h"

struct dial {
    uv_loop_t *loop;
    uv_getaddrinfo_t lookup;
    bool is_resolving;
    struct addrinfo *addresses, *untried;
    int socket;
    struct watch *watch;
    struct timer *deadline;
    int64_t timeout_ms;
    const char *problem;
    dial_callback *done; /* NULL once cancelled */
    void *context;
};

static int take_socket(struct dial *dial)
{
    int socket = dial->socket;
    watch_destroy(dial->watch);
    dial->watch = nullptr;
    dial->socket = -1;
    return socket;
}

static void close_socket(struct dial *dial)
{
    if (dial->socket >= 0)
        close(take_socket(dial));
}

static void destroy_dial(struct dial *dial)
{
    close_socket(dial);
    timer_free(dial->deadline);
    uv_freeaddrinfo(dial->addresses);
    free(dial);
}

static void finish_dial(struct dial *dial, int socket)
{
    struct dial ended = *dial;
    destroy_dial(dial);
    ended.done(ended.context, socket, socket < 0 ? ended.problem : nullptr);
}

static void on_writable(void *context, int events);

static void try_next_address(void *context)
{
    struct dial *dial = context;
    close_socket(dial);
    while (dial->untried) {
        const struct addrinfo *address = dial->untried;
        dial->untried = address->ai_next;
        dial->socket = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (dial->socket >= 0 &&
            (connect(dial->socket, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS)) {
            dial->watch = watch_create(dial->loop, dial->socket, on_writable, dial);
            watch_set_events(dial->watch, UV_WRITABLE);
            dial->problem = uv_strerror(UV_ETIMEDOUT);
            timer_start(dial->deadline, dial->timeout_ms);
            return;
        }
        dial->problem = uv_strerror(-errno);
        close_socket(dial);
    }
    finish_dial(dial, -1);
}

static void on_writable(void *context, int)
{
    struct dial *dial = context;
    int failure = 0;
    getsockopt(dial->socket, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    if (failure) {
        dial->problem = uv_strerror(-failure);
        try_next_address(dial);
        return;
    }
    setsockopt(dial->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    finish_dial(dial, take_socket(dial));
}

static void on_resolved(uv_getaddrinfo_t *lookup, int status, struct addrinfo *addresses)
{
    struct dial *dial = lookup->data;
    dial->is_resolving = false;
    dial->addresses = dial->untried = addresses;
    if (!dial->done) {
        destroy_dial(dial);
        return;
    }
    if (status != 0)
        dial->problem = uv_strerror(status);
    try_next_address(dial);
}

struct dial *dial_start(uv_loop_t *loop, const char *host, int port, int64_t timeout_ms, dial_callback *done,
                        void *context)
{
    struct dial *dial = memory_new(sizeof *dial);
    *dial = (struct dial){.loop = loop, .socket = -1, .timeout_ms = timeout_ms, .done = done, .context = context};
    dial->deadline = timer_new(loop, try_next_address, dial);
    dial->lookup.data = dial;
    AUTO_FREE char *service = memory_format("%d", port);
    int status =
        uv_getaddrinfo(loop, &dial->lookup, on_resolved, host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM});
    dial->is_resolving = status == 0;
    if (!dial->is_resolving) {
        dial->problem = uv_strerror(status);
        timer_start(dial->deadline, 0);
    }
    return dial;
}

void dial_cancel(struct dial *dial)
{
    if (dial && dial->is_resolving) {
        dial->done = nullptr;
        uv_cancel((uv_req_t *)&dial->lookup);
    } else if (dial) {
        destroy_dial(dial);
    }
}
