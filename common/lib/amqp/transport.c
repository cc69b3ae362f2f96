#include "common/lib/amqp/transport.h"

#include <errno.h>
#include <unistd.h>

#include "common/lib/amqp/tls.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/dial.h"
#include "common/lib/loop/timer.h"
#include "common/lib/loop/watch.h"

enum { CONNECT_TIMEOUT_MS = 3000, READ_SIZE = 256 << 10 };

struct transport {
    uv_loop_t *loop;
    const struct broker_node *node;
    const struct tls_options *tls_options;
    const struct transport_handlers *handlers;
    void *context;
    struct dial *dial;
    int socket;
    struct tls *tls;
    struct watch *watch;       /* while it is connected and has not failed */
    struct timer *flush_timer; /* for work deferred to the end of the loop iteration */
    struct buffer input, output;
    size_t written; /* of the output */
    bool is_paused, is_resuming, awaits_writable;
};

static void fail_transport(struct transport *transport, const char *problem)
{
    watch_destroy(transport->watch);
    transport->watch = nullptr;
    transport->handlers->failed(transport->context, problem);
}

static void update_watch(struct transport *transport)
{
    if (transport->watch)
        watch_set_events(transport->watch,
                         (transport->is_paused ? 0 : UV_READABLE) | (transport->awaits_writable ? UV_WRITABLE : 0));
}

/* Returns the number of bytes transferred, or 0 if the socket would block or has failed. */
static size_t transfer_bytes(struct transport *transport, char *bytes, size_t size, bool is_writing)
{
    struct error problem;
    ssize_t count;
    if (transport->tls) {
        count = tls_transfer(transport->tls, bytes, size, is_writing, &transport->awaits_writable, &problem);
    } else {
        count = is_writing ? send(transport->socket, bytes, size, MSG_NOSIGNAL) : read(transport->socket, bytes, size);
        transport->awaits_writable |= is_writing && count < (ssize_t)size;
        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            return 0;
        if (count <= 0) {
            error_set(&problem, "%s", count == 0 ? "the connection was closed" : uv_strerror(-errno));
            count = -1;
        }
    }
    if (count < 0)
        fail_transport(transport, problem.text);
    return count < 0 ? 0 : (size_t)count;
}

void transport_flush(struct transport *transport)
{
    struct buffer *output = &transport->output;
    transport->awaits_writable = false;
    for (size_t count = 1;
         count > 0 && transport->watch && !transport->awaits_writable && transport_get_unwritten_size(transport);) {
        count =
            transfer_bytes(transport, output->data + transport->written, transport_get_unwritten_size(transport), true);
        transport->written += count;
    }
    if (transport->written >= output->size / 2) {
        buffer_drop(output, transport->written);
        transport->written = 0;
    }
    update_watch(transport);
}

static void deliver_input(struct transport *transport)
{
    struct buffer *input = &transport->input;
    transport->is_resuming = false;
    buffer_drop(input, transport->handlers->received(transport->context, buffer_span(input)));
}

static void read_input(struct transport *transport)
{
    struct buffer *input = &transport->input;
    size_t count = transfer_bytes(transport, buffer_reserve(input, READ_SIZE), READ_SIZE, false);
    input->size += count;
    if (count > 0)
        deliver_input(transport);
}

static void on_ready(void *context, int events)
{
    struct transport *transport = context;
    if (events & UV_READABLE)
        (transport->is_resuming ? deliver_input : read_input)(transport);
    /* A read may have finished the TLS handshake that the output waited for. */
    if ((events & UV_WRITABLE) || transport->tls)
        transport_flush(transport);
}

static void on_flush_timer(void *context)
{
    struct transport *transport = context;
    if (transport->is_resuming && transport->watch)
        deliver_input(transport);
    if (!transport->awaits_writable)
        transport_flush(transport);
}

static void on_connected(void *context, int socket, const char *problem)
{
    struct transport *transport = context;
    struct error error;
    transport->dial = nullptr;
    transport->socket = socket;
    if (!problem && transport->node->is_tls) {
        transport->tls = tls_create(socket, transport->node->host, transport->tls_options, &error);
        problem = transport->tls ? nullptr : error.text;
    }
    if (problem) {
        fail_transport(transport, problem);
        return;
    }
    transport->watch = watch_create(transport->loop, socket, on_ready, transport);
    transport_flush(transport);
}

struct transport *transport_create(uv_loop_t *loop, const struct broker_node *node, const struct tls_options *tls,
                                   const struct transport_handlers *handlers, void *context)
{
    struct transport *transport = memory_new(sizeof *transport);
    *transport = (struct transport){
        .loop = loop, .node = node, .tls_options = tls, .handlers = handlers, .context = context, .socket = -1};
    transport->flush_timer = timer_new(loop, on_flush_timer, transport);
    transport->dial = dial_start(loop, node->host, node->port, CONNECT_TIMEOUT_MS, on_connected, transport);
    return transport;
}

void transport_destroy(struct transport *transport)
{
    if (!transport)
        return;
    dial_cancel(transport->dial);
    watch_destroy(transport->watch);
    timer_free(transport->flush_timer);
    tls_destroy(transport->tls);
    if (transport->socket >= 0)
        close(transport->socket);
    buffer_free(&transport->input);
    buffer_free(&transport->output);
    free(transport);
}

struct buffer *transport_get_output(struct transport *transport)
{
    timer_ensure_started(transport->flush_timer, 0);
    return &transport->output;
}

size_t transport_get_unwritten_size(const struct transport *transport)
{
    return transport->output.size - transport->written;
}

void transport_pause(struct transport *transport, bool is_paused)
{
    transport->is_paused = is_paused;
    transport->is_resuming = !is_paused;
    timer_ensure_started(transport->flush_timer, 0);
    update_watch(transport);
}
