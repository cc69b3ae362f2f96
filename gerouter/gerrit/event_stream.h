/* event_stream.h: delivers one connection's stream-events lines to the event loop. Reconnects with back-off. */
#pragma once

#include <uv.h>

#include "common/core/config/brokers.h"
#include "gerouter/gerrit/line_splitter.h"

/* With its stamp and headers, the longest line still fits RabbitMQ's 16 MiB. */
enum { EVENT_STREAM_MAX_LINE = 15 << 20 };

struct event_stream;

/* The callbacks must not destroy the stream. */
struct event_stream_listener {
    void (*opened)(void *context, struct span version);
    void (*line)(void *context, const struct line *line);
    /* Called after the lines of each read. */
    void (*batch_ended)(void *context);
    /* Called when the stream closes or fails to connect. `last_alive_ms` is when it was last known to be alive. */
    void (*closed)(void *context, const char *cause, int64_t last_alive_ms);
};

/* `gerrit` must stay valid until replaced. `directory`, the daemon's state directory, must outlive the stream. */
struct event_stream *event_stream_create(uv_loop_t *loop, const struct gerrit *gerrit, const char *directory,
                                         const struct event_stream_listener *listener, void *context);
/* Accepts NULL. First emits the lines already received. */
void event_stream_destroy(struct event_stream *stream);

/* Reconnects if the server or login settings differ. A pending reconnect starts immediately. */
void event_stream_set_gerrit(struct event_stream *stream, const struct gerrit *gerrit);
void event_stream_set_paused(struct event_stream *stream, bool is_paused);
/* When the stream, which must be open, was last known to be alive. */
int64_t event_stream_get_last_alive_ms(const struct event_stream *stream);
/* Closes the connection, if any, so that it is reopened. `cause` must be a string literal. */
void event_stream_reconnect(struct event_stream *stream, const char *cause);
