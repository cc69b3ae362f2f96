/* events_log_reader.h: reads the events-log plugin in passes, from a given second to the present, at the caller's pace.
 * Holds one page at a time. Rows arrive oldest first, and the last rows of a page repeat on the next page. */
#pragma once

#include "common/core/config/brokers.h"
#include "common/lib/http/client.h"
#include "gerouter/gerrit/gerrit_event.h"

struct events_log_reader;

struct events_log_failure {
    struct error cause;
    bool is_permanent; /* retrying is not expected to help */
};

struct events_log_listener {
    /* Read the page with events_log_reader_next, now or later; the pass continues when its rows are exhausted. */
    void (*page_arrived)(void *context);
    /* `second` has more rows than the plugin returns in one response. */
    void (*overflowed)(void *context, int64_t second);
    /* `failure` is NULL if every row was read. */
    void (*pass_ended)(void *context, const struct events_log_failure *failure);
    /* The time on the server, from the Date header of its reply. */
    void (*clock_read)(void *context, int64_t server_s);
};

/* `client` must outlive the reader. */
struct events_log_reader *events_log_reader_create(struct http_client *client,
                                                   const struct events_log_listener *listener, void *context);
/* Accepts NULL. */
void events_log_reader_destroy(struct events_log_reader *reader);

/* `settings` must stay valid until replaced. */
void events_log_reader_set_settings(struct events_log_reader *reader, const struct events_log *settings);
/* Both abandon the pass in progress, if any. */
void events_log_reader_start(struct events_log_reader *reader, int64_t from_s);
void events_log_reader_cancel(struct events_log_reader *reader);
/* Gets the page's next row, valid until the next call. Returns false if no row is buffered. */
bool events_log_reader_next(struct events_log_reader *reader, struct gerrit_event *row);
/* Requests the server's time, independently of any pass. On failure, no callback is called. */
void events_log_reader_read_clock(struct events_log_reader *reader);
