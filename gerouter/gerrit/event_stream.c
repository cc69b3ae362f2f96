#include "gerouter/gerrit/event_stream.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "common/lib/base/backoff.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/redact.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/dial.h"
#include "common/lib/loop/timer.h"
#include "common/lib/loop/watch.h"
#include "gerouter/gerrit/ssh/thread.h"

enum { READ_SIZE = 128 << 10 };

constexpr int64_t DIAL_TIMEOUT_MS = 10 * SECOND_MS;
constexpr int64_t LOGIN_TIMEOUT_MS = 30 * SECOND_MS;
constexpr int64_t STOP_TIMEOUT_MS = 500;
/* The back-off resets after a stream that lasted this long or delivered data. */
constexpr int64_t STABLE_AFTER_MS = 5 * SECOND_MS;

static constexpr struct backoff reconnect_backoff = {.first_ms = 250, .max_ms = 30 * SECOND_MS};

struct event_stream {
    uv_loop_t *loop;
    const struct gerrit *gerrit;
    const char *directory;
    const struct event_stream_listener *listener;
    void *context;

    struct timer *retry_timer, *login_timer;
    int64_t delay_ms;
    struct dial *dial;
    struct ssh_thread *thread;
    struct watch *watch;
    bool is_open, is_paused;
    int64_t opened_ms;
    const char *local_cause; /* why this side is ending the connection */
    struct buffer chunk;
    struct line_splitter lines;
};

static void schedule_reconnect(struct event_stream *stream, const char *cause, int64_t last_alive_ms)
{
    struct error redacted;
    error_set(&redacted, "%s", cause);
    redact_message(stream->gerrit->redacted_words, &redacted);
    stream->delay_ms = backoff_get_next_ms(reconnect_backoff, stream->delay_ms);
    int64_t delay_ms = stream->delay_ms - (int64_t)(crypto_get_random_number() % (uint64_t)(stream->delay_ms / 4));
    log_warning("gerrit %s: %s. Reconnecting in %.1f s", stream->gerrit->name, redacted.text,
                (double)delay_ms / SECOND_MS);
    timer_start(stream->retry_timer, delay_ms);
    stream->is_open = false;
    stream->listener->closed(stream->context, redacted.text, last_alive_ms);
}

static void emit_lines(struct event_stream *stream, struct span bytes)
{
    for (struct line line; line_splitter_next(&stream->lines, &bytes, &line);)
        stream->listener->line(stream->context, &line);
    stream->listener->batch_ended(stream->context);
}

/* Returns false at the end of the thread's output. */
static bool read_chunk(struct event_stream *stream)
{
    char *destination = buffer_reserve(&stream->chunk, READ_SIZE);
    ssize_t size = recv(ssh_thread_get_descriptor(stream->thread), destination, READ_SIZE, MSG_DONTWAIT);
    if (size <= 0)
        return size < 0 && errno == EAGAIN;
    struct span bytes = {destination, (size_t)size};
    if (!stream->is_open) {
        bytes = span_after(bytes, 1);
        stream->is_open = true;
        stream->opened_ms = clock_get_steady_ms();
        stream->listener->opened(stream->context, buffer_span(&ssh_thread_get_session(stream->thread)->version));
    }
    if (bytes.size > 0)
        stream->delay_ms = 0;
    emit_lines(stream, bytes);
    return true;
}

static void close_thread(struct event_stream *stream)
{
    timer_stop(stream->login_timer);
    watch_destroy(stream->watch);
    ssh_thread_destroy(stream->thread);
    line_splitter_free(&stream->lines);
    stream->watch = nullptr;
    stream->thread = nullptr;
    stream->local_cause = nullptr;
}

static void on_readable(void *context, int)
{
    struct event_stream *stream = context;
    if (read_chunk(stream))
        return;
    if (stream->lines.size > 0)
        emit_lines(stream, SPAN("\n"));
    if (stream->is_open && clock_get_steady_ms() - stream->opened_ms >= STABLE_AFTER_MS)
        stream->delay_ms = 0;
    const struct ssh_session *session = ssh_thread_get_session(stream->thread);
    schedule_reconnect(stream, stream->local_cause ? stream->local_cause : session->close_reason.text,
                       stream->is_open ? event_stream_get_last_alive_ms(stream) : 0);
    close_thread(stream);
}

static void on_login_timeout(void *context)
{
    struct event_stream *stream = context;
    if (!ssh_thread_get_session(stream->thread)->is_logging_in)
        return;
    log_error("gerrit %s: the login is stuck; if ssh-agent hangs or waits for a confirmation, confirm the request or "
              "restart it",
              stream->gerrit->name);
    event_stream_reconnect(stream, "the login timed out");
}

static void on_connected(void *context, int socket, const char *problem)
{
    struct event_stream *stream = context;
    struct error error;
    stream->dial = nullptr;
    if (socket < 0)
        error_set(&error, "cannot connect to %s:%d: %s; check that Gerrit is running, and the host and port in uri",
                  stream->gerrit->host, stream->gerrit->port, problem);
    else
        stream->thread = ssh_thread_create(stream->gerrit, stream->directory, socket, &error);
    if (!stream->thread) {
        schedule_reconnect(stream, error.text, 0);
        return;
    }
    timer_start(stream->login_timer, LOGIN_TIMEOUT_MS);
    stream->watch = watch_create(stream->loop, ssh_thread_get_descriptor(stream->thread), on_readable, stream);
    event_stream_set_paused(stream, stream->is_paused);
}

static void on_retry(void *context)
{
    struct event_stream *stream = context;
    stream->dial =
        dial_start(stream->loop, stream->gerrit->host, stream->gerrit->port, DIAL_TIMEOUT_MS, on_connected, stream);
}

struct event_stream *event_stream_create(uv_loop_t *loop, const struct gerrit *gerrit, const char *directory,
                                         const struct event_stream_listener *listener, void *context)
{
    struct event_stream *stream = memory_new(sizeof *stream);
    *stream = (struct event_stream){
        .loop = loop,
        .gerrit = gerrit,
        .directory = directory,
        .listener = listener,
        .context = context,
        .retry_timer = timer_new(loop, on_retry, stream),
        .login_timer = timer_new(loop, on_login_timeout, stream),
        .lines = {.limit = EVENT_STREAM_MAX_LINE},
    };
    timer_start(stream->retry_timer, 0);
    return stream;
}

static void read_to_end(struct event_stream *stream)
{
    ssh_thread_stop(stream->thread);
    struct pollfd input = {.fd = ssh_thread_get_descriptor(stream->thread), .events = POLLIN};
    while (poll(&input, 1, STOP_TIMEOUT_MS) > 0 && read_chunk(stream))
        continue;
}

void event_stream_destroy(struct event_stream *stream)
{
    if (!stream)
        return;
    if (stream->thread)
        read_to_end(stream);
    close_thread(stream);
    dial_cancel(stream->dial);
    timer_free(stream->retry_timer);
    timer_free(stream->login_timer);
    buffer_free(&stream->chunk);
    free(stream);
}

static bool is_same_text(const char *a, const char *b)
{
    return span_equals(span_of(a), span_of(b));
}

static bool is_same_connection(const struct gerrit *a, const struct gerrit *b)
{
    bool is_same = is_same_text(a->host, b->host) && a->port == b->port && is_same_text(a->user, b->user) &&
                   is_same_text(a->known_hosts, b->known_hosts) && a->receive_timeout_ms == b->receive_timeout_ms &&
                   a->ssh_keys.count == b->ssh_keys.count;
    for (size_t i = 0; is_same && i < a->ssh_keys.count; i++)
        is_same = is_same_text(a->ssh_keys.items[i], b->ssh_keys.items[i]);
    return is_same;
}

void event_stream_set_gerrit(struct event_stream *stream, const struct gerrit *gerrit)
{
    bool is_same = is_same_connection(stream->gerrit, gerrit);
    stream->gerrit = gerrit;
    stream->delay_ms = 0;
    if (!stream->thread) {
        dial_cancel(stream->dial);
        stream->dial = nullptr;
        timer_start(stream->retry_timer, 0);
    } else if (!is_same) {
        event_stream_reconnect(stream, "its connection settings have changed");
    }
}

void event_stream_set_paused(struct event_stream *stream, bool is_paused)
{
    stream->is_paused = is_paused;
    if (stream->watch)
        watch_set_events(stream->watch, is_paused ? 0 : UV_READABLE);
}

int64_t event_stream_get_last_alive_ms(const struct event_stream *stream)
{
    return ssh_thread_get_session(stream->thread)->last_alive_ms;
}

void event_stream_reconnect(struct event_stream *stream, const char *cause)
{
    if (!stream->thread)
        return;
    stream->local_cause = cause;
    ssh_thread_stop(stream->thread);
}
