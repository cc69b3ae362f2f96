#include "gerouter/gerrit/events_log_reader.h"

#include <curl/curl.h>
#include <sys/param.h>
#include <time.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "gerouter/gerrit/events_log_pager.h"

/* A response truncated at our limit is paged like one the plugin truncated. The limit grows only if no row is new. */
enum { PROBE_LIMIT = 64 << 10, PAGE_LIMIT = 4 << 20, MAX_LIMIT = 64 << 20, PLUGIN_ROW_LIMIT = 5000 };

constexpr int64_t TIMEOUT_MS = 30 * SECOND_MS;
/* A query needs an end time, but the local clock says nothing about the server's, so the end is far in the future. */
constexpr int64_t QUERY_SPAN_S = 3650 * DAY_MS / SECOND_MS;

struct events_log_reader {
    struct http_client *client;
    const struct events_log_listener *listener;
    void *context;
    const struct events_log *settings;
    struct events_log_pager pager;
    struct http_call *call, *clock_call;
    size_t limit;

    bool has_page, is_truncated;
    struct buffer page;
    struct span unread;
    size_t row_count;
    int64_t last_s;
};

struct events_log_reader *events_log_reader_create(struct http_client *client,
                                                   const struct events_log_listener *listener, void *context)
{
    return MEMORY_COPY((struct events_log_reader){.client = client, .listener = listener, .context = context});
}

void events_log_reader_destroy(struct events_log_reader *reader)
{
    if (!reader)
        return;
    events_log_reader_cancel(reader);
    if (reader->clock_call)
        http_call_cancel(reader->clock_call);
    free(reader);
}

void events_log_reader_cancel(struct events_log_reader *reader)
{
    if (reader->call)
        http_call_cancel(reader->call);
    reader->call = nullptr;
    reader->has_page = false;
    buffer_free(&reader->page);
}

static void add_time(struct buffer *url, const char *parameter, int64_t second)
{
    struct tm parts;
    gmtime_r(&(time_t){MAX(second, 0)}, &parts);
    buffer_format(url, "%s%04d-%02d-%02d%%20%02d:%02d:%02d", parameter, parts.tm_year + 1900, parts.tm_mon + 1,
                  parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec);
}

static void on_reply(void *context, const struct http_reply *reply);

static struct http_call *send_query(struct events_log_reader *reader, int64_t first_s, int64_t last_s, size_t limit,
                                    void (*done)(void *context, const struct http_reply *reply))
{
    const struct events_log *settings = reader->settings;
    AUTO_BUFFER url = {};
    buffer_format(&url, "%s%sa/plugins/events-log/events/", settings->base.url,
                  span_ends_with(span_of(settings->base.url), SPAN("/")) ? "" : "/");
    add_time(&url, "?t1=", first_s);
    add_time(&url, "&t2=", last_s);
    const struct http_outgoing request = {
        .method = "GET",
        .url = buffer_text(&url),
        .user = settings->user,
        .password = settings->password,
        .tls = &settings->tls,
        .timeout_ms = TIMEOUT_MS,
        .reply_limit = limit,
    };
    return http_client_send(reader->client, &request, done, reader);
}

static void request_page(struct events_log_reader *reader, size_t limit)
{
    reader->limit = limit;
    reader->call = send_query(reader, reader->pager.query_s, reader->pager.query_s + QUERY_SPAN_S, limit, on_reply);
}

static void on_clock_reply(void *context, const struct http_reply *reply)
{
    struct events_log_reader *reader = context;
    reader->clock_call = nullptr;
    struct span header = reply->outcome == HTTP_ANSWERED ? headers_get(reply->headers, SPAN("Date")) : SPAN_ABSENT;
    AUTO_FREE char *text = header.data ? span_copy(header) : nullptr;
    time_t server_s = text ? curl_getdate(text, nullptr) : -1;
    if (server_s > 0)
        reader->listener->clock_read(reader->context, server_s);
}

void events_log_reader_read_clock(struct events_log_reader *reader)
{
    if (!reader->clock_call)
        reader->clock_call =
            send_query(reader, DAY_MS / SECOND_MS, DAY_MS / SECOND_MS + 1, PROBE_LIMIT, on_clock_reply);
}

static void continue_pass(struct events_log_reader *reader)
{
    if (reader->pager.step == PAGER_DONE)
        reader->listener->pass_ended(reader->context, nullptr);
    else
        request_page(reader, reader->pager.step == PAGER_PROBE ? PROBE_LIMIT : PAGE_LIMIT);
}

void events_log_reader_set_settings(struct events_log_reader *reader, const struct events_log *settings)
{
    reader->settings = settings;
}

void events_log_reader_start(struct events_log_reader *reader, int64_t from_s)
{
    events_log_reader_cancel(reader);
    events_log_pager_start(&reader->pager, from_s);
    continue_pass(reader);
}

/* Skips truncated rows, which are invalid JSON, and rows without a timestamp, which cannot be ordered. */
static bool read_row(struct span *text, struct gerrit_event *row)
{
    while (text->size > 0)
        if (gerrit_event_parse(row, span_split(text, '\n'), nullptr) && row->key.created_s != 0)
            return true;
    return false;
}

static const char *get_status_hint(int status)
{
    if (status == 401)
        return "check events_log's user and password, which is the HTTP password in that account's settings";
    if (status == 403)
        return "let events_log's user read the plugin";
    if (status == 404)
        return "install the events-log plugin, or correct events_log's url";
    return status < 400 ? "set events_log's url to Gerrit's own address" : "check the server's log";
}

static bool is_reply_usable(const struct events_log_reader *reader, const struct http_reply *reply,
                            struct events_log_failure *failure)
{
    const char *address = reader->settings->base.display_url;
    if (reply->outcome != HTTP_ANSWERED)
        return error_set(&failure->cause, "no answer from %s: %s", address, reply->problem);
    failure->is_permanent = reply->status < 500 && reply->status != 408 && reply->status != 429;
    if (reply->status != 200)
        return error_set(&failure->cause, "%s answered %d: %s", address, reply->status, get_status_hint(reply->status));
    struct span body = span_trim(reply->body);
    if (body.size > 0 && body.data[0] != '{')
        return error_set(&failure->cause, "%s answered with something other than events: %s", address,
                         get_status_hint(200));
    failure->is_permanent = false;
    return !reply->is_truncated || reply->body.size >= reader->limit ||
           error_set(&failure->cause, "the response from %s was truncated", address);
}

static bool retry_with_higher_limit(struct events_log_reader *reader)
{
    bool can_grow = reader->is_truncated && reader->limit < MAX_LIMIT;
    if (can_grow)
        request_page(reader, reader->limit * 4);
    return can_grow;
}

static void end_probe(struct events_log_reader *reader, struct span body)
{
    struct gerrit_event row;
    bool has_row = read_row(&body, &row);
    if (!has_row && retry_with_higher_limit(reader))
        return;
    events_log_pager_end_probe(&reader->pager, has_row ? row.key.created_s : 0);
    continue_pass(reader);
}

static void on_reply(void *context, const struct http_reply *reply)
{
    struct events_log_reader *reader = context;
    struct events_log_failure failure = {};
    reader->call = nullptr;
    reader->is_truncated = reply->is_truncated;
    if (!is_reply_usable(reader, reply, &failure)) {
        reader->listener->pass_ended(reader->context, &failure);
    } else if (reader->pager.step == PAGER_PROBE) {
        end_probe(reader, reply->body);
    } else {
        buffer_add(&reader->page, reply->body);
        reader->unread = buffer_span(&reader->page);
        reader->has_page = true;
        reader->row_count = 0;
        reader->last_s = 0;
        reader->listener->page_arrived(reader->context);
    }
}

static void end_page(struct events_log_reader *reader)
{
    events_log_reader_cancel(reader);
    if (events_log_pager_is_stuck(&reader->pager, reader->last_s)) {
        if (retry_with_higher_limit(reader))
            return;
        if ((reader->is_truncated || reader->row_count >= PLUGIN_ROW_LIMIT) && reader->last_s >= reader->pager.from_s)
            reader->listener->overflowed(reader->context, reader->last_s);
    }
    events_log_pager_end_page(&reader->pager, reader->last_s);
    continue_pass(reader);
}

bool events_log_reader_next(struct events_log_reader *reader, struct gerrit_event *row)
{
    if (!reader->has_page)
        return false;
    while (read_row(&reader->unread, row)) {
        reader->row_count++;
        reader->last_s = MAX(reader->last_s, row->key.created_s);
        if (row->key.created_s >= reader->pager.from_s)
            return true;
    }
    end_page(reader);
    return false;
}
