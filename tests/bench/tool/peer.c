#include "tests/bench/tool/peer.h"

#include <err.h>

#include "common/lib/base/buffer.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"

enum { READ_SIZE = 1 << 16 };

struct load_peer {
    uv_tcp_t socket;
    struct peer_handler handler;
    struct timer *delay_timer;
    SSL_CTX *tls;          /* only for a listener */
    struct cipher *cipher; /* only for a connection */
    struct buffer input, head;
};

struct load_peer_write {
    uv_write_t request;
    struct buffer bytes;
};

static void check_status(int status, const char *action)
{
    if (status < 0)
        errx(1, "cannot %s: %s", action, uv_strerror(status));
}

static void resume_peer(void *context)
{
    struct load_peer *peer = context;
    peer->handler.resumed(peer->handler.context, peer);
}

static struct load_peer *peer_new(uv_loop_t *loop, struct peer_handler handler)
{
    struct load_peer *peer = memory_new(sizeof *peer);
    uv_tcp_init(loop, &peer->socket);
    uv_tcp_nodelay(&peer->socket, 1);
    peer->socket.data = peer;
    peer->handler = handler;
    peer->delay_timer = timer_new(loop, resume_peer, peer);
    return peer;
}

static void on_closed(uv_handle_t *socket)
{
    struct load_peer *peer = socket->data;
    cipher_free(peer->cipher);
    buffer_free(&peer->input);
    buffer_free(&peer->head);
    free(peer);
}

static void allocate_read_buffer(uv_handle_t *socket, size_t, uv_buf_t *buffer)
{
    struct load_peer *peer = socket->data;
    *buffer = uv_buf_init(buffer_reserve(&peer->input, READ_SIZE), READ_SIZE);
}

/* Neither end pipelines, so the input holds at most one message. */
static void parse_message(struct load_peer *peer)
{
    static const char length_name[] = "\r\ncontent-length:";
    const char *head = buffer_text(&peer->input), *end = head + peer->input.size;
    const char *blank_line = strstr(head, "\r\n\r\n");
    if (!blank_line)
        return;
    const char *length = strcasestr(head, length_name);
    struct span body = span_between(blank_line + 4, end);
    if (length && length < blank_line && body.size < strtoul(length + sizeof length_name - 1, nullptr, 10))
        return;
    peer->input.size = 0;
    peer->handler.received(peer->handler.context, peer, head, body);
}

static void on_written(uv_write_t *request, int)
{
    struct load_peer_write *pending = (struct load_peer_write *)request;
    buffer_free(&pending->bytes);
    free(pending);
}

static void send_bytes(struct load_peer *peer, struct span head, struct span body)
{
    if (head.size == 0)
        return;
    uv_stream_t *socket = (uv_stream_t *)&peer->socket;
    uv_buf_t parts[] = {uv_buf_init((char *)head.data, head.size), uv_buf_init((char *)body.data, body.size)};
    int status = uv_try_write(socket, parts, COUNT_OF(parts));
    size_t sent = status < 0 ? 0 : (size_t)status;
    if (sent == head.size + body.size)
        return;

    struct load_peer_write *pending = memory_new(sizeof *pending);
    buffer_add(&pending->bytes, head);
    buffer_add(&pending->bytes, body);
    uv_buf_t rest = uv_buf_init(pending->bytes.data + sent, pending->bytes.size - sent);
    check_status(uv_write(&pending->request, socket, &rest, 1, on_written), "write");
}

static void on_read(uv_stream_t *socket, ssize_t size, const uv_buf_t *buffer)
{
    struct load_peer *peer = socket->data;
    if (size < 0) {
        timer_free(peer->delay_timer);
        uv_close((uv_handle_t *)socket, on_closed);
        return;
    }
    if (peer->cipher) {
        cipher_read(peer->cipher, (struct span){buffer->base, (size_t)size}, &peer->input);
        send_bytes(peer, cipher_take_output(peer->cipher), SPAN(""));
    } else {
        peer->input.size += (size_t)size;
    }
    parse_message(peer);
}

static struct sockaddr_in make_loopback_address(size_t port)
{
    return (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

struct load_peer *peer_connect(uv_loop_t *loop, size_t port, SSL_CTX *tls, struct peer_handler handler)
{
    struct sockaddr_in address = make_loopback_address(port);
    int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    if (descriptor < 0 || connect(descriptor, (struct sockaddr *)&address, sizeof address) < 0)
        err(1, "cannot connect to port %zu", port);
    struct load_peer *peer = peer_new(loop, handler);
    peer->cipher = tls ? cipher_new(tls) : nullptr;
    check_status(uv_tcp_open(&peer->socket, descriptor), "connect");
    check_status(uv_read_start((uv_stream_t *)&peer->socket, allocate_read_buffer, on_read), "read");
    return peer;
}

static void accept_peer(uv_stream_t *socket, int status)
{
    check_status(status, "accept");
    struct load_peer *listener = socket->data, *peer = peer_new(socket->loop, listener->handler);
    peer->cipher = listener->tls ? cipher_new(listener->tls) : nullptr;
    check_status(uv_accept(socket, (uv_stream_t *)&peer->socket), "accept");
    check_status(uv_read_start((uv_stream_t *)&peer->socket, allocate_read_buffer, on_read), "read");
}

void peer_listen(uv_loop_t *loop, size_t port, SSL_CTX *tls, struct peer_handler handler)
{
    struct sockaddr_in address = make_loopback_address(port);
    struct load_peer *listener = peer_new(loop, handler);
    listener->tls = tls;
    check_status(uv_tcp_bind(&listener->socket, (struct sockaddr *)&address, 0), "bind");
    check_status(uv_listen((uv_stream_t *)&listener->socket, SOMAXCONN, accept_peer), "listen");
}

void peer_send(struct load_peer *peer, struct span head, struct span body)
{
    if (!peer->cipher) {
        send_bytes(peer, head, body);
        return;
    }
    cipher_write(peer->cipher, head);
    cipher_write(peer->cipher, body);
    send_bytes(peer, cipher_take_output(peer->cipher), SPAN(""));
}

void peer_post(struct load_peer *peer, const struct load_options *options, const char *suffix, struct span body)
{
    peer->head.size = 0;
    buffer_format(&peer->head,
                  "POST %s%s HTTP/1.1\r\nHost: 127.0.0.1:%zu\r\n%s\r\nContent-Type: application/json\r\n"
                  "Content-Length: %zu\r\n\r\n",
                  options->path, suffix, options->port, options->header, body.size);
    peer_send(peer, buffer_span(&peer->head), body);
}

void peer_require_200(const char *head)
{
    static const char success[] = "HTTP/1.1 200";
    if (strncmp(head, success, sizeof success - 1) != 0)
        errx(1, "a request was refused: %s", head);
}

void peer_resume(struct load_peer *peer, size_t delay_ms)
{
    if (delay_ms)
        timer_start(peer->delay_timer, (int64_t)delay_ms);
    else
        resume_peer(peer);
}
