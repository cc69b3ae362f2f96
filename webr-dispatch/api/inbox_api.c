/* inbox_api.c: WEBR's two routes that search published messages. */
#include "common/lib/base/memory.h"
#include "webr-dispatch/api/operations_api.h"
#include "webr-dispatch/history/history_search.h"
#include "webr-dispatch/history/text_search.h"

enum { MAX_ROWS = 1000, MAX_REPLY_SIZE = 8 << 20 };

struct inbox_search {
    struct admin_call *call;
    struct history_search search;
    struct filter *filter;
    struct text_search header_search;
    size_t row_count;
    struct buffer out, headers;
};

static bool is_full(const struct inbox_search *inbox)
{
    return inbox->row_count == MAX_ROWS || inbox->out.size >= MAX_REPLY_SIZE;
}

static bool add_row(void *context, int64_t, const struct stored_event *stored)
{
    struct inbox_search *inbox = context;
    const struct event *event = &stored->event;
    buffer_clear(&inbox->headers);
    json_write_headers(&inbox->headers, nullptr, event->headers);
    if (!text_search_matches(&inbox->header_search, buffer_span(&inbox->headers)))
        return true;
    json_write_raw(&inbox->out, nullptr, "{");
    json_write_number(&inbox->out, "InboxId", (int64_t)event->position.sequence);
    json_write_text(&inbox->out, "PublisherName", event->publisher);
    json_write_text(&inbox->out, "EventName", event->name);
    json_write_text(&inbox->out, "MessageHeader", buffer_span(&inbox->headers));
    json_write_text(&inbox->out, "MessageBody", event->body);
    json_write_time(&inbox->out, "CreatedDate", event->accepted_ms);
    json_write_close(&inbox->out, "}");
    inbox->row_count++;
    return !is_full(inbox);
}

static bool find_rows(void *context, struct history_db *db, int64_t deadline_ms)
{
    struct inbox_search *inbox = context;
    return history_search_run(&inbox->search, db, deadline_ms) || is_full(inbox);
}

static void send_rows(void *context, bool is_complete)
{
    struct inbox_search *inbox = context;
    filter_destroy(inbox->filter);
    text_search_free(&inbox->header_search);
    buffer_free(&inbox->headers);
    json_write_close(&inbox->out, "]");
    operations_reply_to_query(inbox->call, is_complete, &inbox->out);
}

/* Takes ownership of `filter`. */
static void start_search(struct admin_call *call, struct search_criteria criteria, struct span header_text,
                         struct filter *filter, bool is_backward)
{
    struct inbox_search *inbox = arena_new(&call->arena, sizeof *inbox);
    criteria.filter = filter;
    *inbox =
        (struct inbox_search){call,
                              {criteria, is_backward, is_backward ? INT64_MAX : 1, .found = add_row, .context = inbox},
                              .filter = filter,
                              .header_search = text_search_create(header_text, false)};
    json_write_raw(&inbox->out, nullptr, "[");
    history_run_query(((struct operations *)call->context)->history,
                      &(struct history_query){find_rows, send_rows, inbox});
}

static void search_inbox(struct admin_call *call)
{
    struct api_args args;
    if (!operations_require_history(call) || !api_args_from_body(&args, call, nullptr))
        return;
    int64_t last_id = api_args_get_number(&args, "ToInboxId", 0, EXTENT_ALL);
    struct search_criteria criteria = {
        .publisher = api_args_get_text(&args, "PublisherName"),
        .pattern = api_args_get_text(&args, "EventName"),
        .text = api_args_get_text(&args, "MessageBody"),
        .times = api_args_get_times(&args, "FromDate", "ToDate"),
        .sequences = {api_args_get_number(&args, "FromInboxId", 0, EXTENT_ALL), last_id ? last_id : INT64_MAX}};
    struct span direction = api_args_get_text(&args, "SortDirection");
    bool is_forward = span_starts_with_any_case(direction, SPAN("asc"));
    if (direction.data && !is_forward && !span_starts_with_any_case(direction, SPAN("desc")))
        api_args_reject(&args, "SortDirection must be ASC or DESC");
    if (api_args_validate(&args))
        start_search(call, criteria, api_args_get_text(&args, "MessageHeader"), nullptr, !is_forward);
}

static void query_inbox(struct admin_call *call)
{
    if (!operations_require_history(call))
        return;
    struct error error;
    struct filter *filter = filter_compile(call->request->body, &error);
    if (filter)
        start_search(call, SEARCH_CRITERIA_NONE, SPAN_ABSENT, filter, true);
    else
        admin_call_fail(call, 400, "the body is not a filter: %s", error.text);
}

const struct api_route inbox_api_routes[] = {
    {"POST", "/inbox/v4/search", ACCESS_VIEWER, DIALECT_WEBR, search_inbox, .summary = "Search the messages",
     .body_schema =
         "{\"type\":\"object\",\"properties\":{\"FromInboxId\":{\"type\":\"integer\"},"
         "\"ToInboxId\":{\"type\":\"integer\"},\"PublisherName\":{\"type\":\"string\"},"
         "\"EventName\":{\"type\":\"string\"},\"MessageHeader\":{\"type\":\"string\"},"
         "\"MessageBody\":{\"type\":\"string\"},\"FromDate\":{\"type\":\"string\"},"
         "\"ToDate\":{\"type\":\"string\"},\"SortDirection\":{\"type\":\"string\",\"enum\":[\"ASC\",\"DESC\"]}}}"},
    {"POST", "/inbox/v4/jsonquery", ACCESS_VIEWER, DIALECT_WEBR, query_inbox,
     .summary = "The messages that a filter matches", .body_schema = "{\"type\":\"string\"}"},
    {},
};
