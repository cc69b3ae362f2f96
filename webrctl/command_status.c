/* command_status.c: summarizes the suite, each Gerrit and each subscriber, then lists what needs attention. */
#include <stdio.h>

#include "common/lib/base/clock.h"
#include "common/lib/json/writer.h"
#include "webrctl/api_reply.h"
#include "webrctl/daemon_status.h"
#include "webrctl/listing.h"
#include "webrctl/printout.h"
#include "webrctl/status_advice.h"

static void add_stream(struct buffer *out, struct span gerrit, const char *path)
{
    if (json_get_kind(json_get_member(gerrit, span_of(path))) == JSON_BOOLEAN)
        buffer_add_text(out, api_reply_has(gerrit, path) ? "open" : "closed");
    else
        buffer_add_text(out, "unknown");
}

static const struct text_table_column gerrit_columns[] = {
    {"GERRIT", "name", nullptr},
    {"STREAM", "streaming", add_stream},
    {"SINCE", "since", api_reply_add_time},
    {"GAPS", "gaps", nullptr},
    {"LAST EVENT", "last_event", api_reply_add_time},
    {},
};

static const struct text_table_column subscriber_columns[] = {
    {"SUBSCRIBER", "name", nullptr},
    {"STATE", "state", nullptr},
    {"BACKLOG", "backlog", nullptr},
    {"OLDEST", "oldest_waiting", api_reply_add_time},
    {"DELIVERED", "delivered", nullptr},
    {"DEAD", "dead", nullptr},
    {"LAST DELIVERY", "last_delivery", api_reply_add_time},
    {},
};

static void print_table(struct span status, const char *path, const struct text_table_column *columns)
{
    struct text_table table = {.columns = columns};
    API_REPLY_FOREACH (item, status, path)
        text_table_add_row(&table, item);
    fputs(table.row_count ? "\n" : "", stdout);
    text_table_print(&table);
}

/* Informational only, and never fails --check: gerouter may run on another machine, or with no listener. */
static void print_ingest(const struct model *model)
{
    struct remote *remote = remote_create(&model->settings.ingest.listener, "gerouter", nullptr);
    AUTO_BUFFER reply = {};
    struct error error;
    struct http_outgoing request = {"GET", "/healthz", .timeout_ms = 2 * SECOND_MS};
    printout_line("Ingest    %s", remote_call(remote, request, &reply, &error) ? "accepting events" : error.text);
    remote_destroy(remote);
}

static void print_suite(struct span status, struct arena *texts)
{
    printout_line("Dispatch  %s, version %s", api_reply_has(status, "dispatching") ? "routing" : "not routing",
                  api_reply_get_text(texts, status, "version"));
    printf("Broker    %s\n", api_reply_has(status, "broker.up") ? "up" : "down");
    if (!api_reply_has(status, "history.enabled"))
        puts("History   off");
    else
        printf("History   %ju event%s in %.1f MB%s%s\n", PRINTOUT_COUNT(api_reply_get_count(status, "history.events")),
               (double)api_reply_get_count(status, "history.bytes") / 1e6,
               api_reply_has(status, "history.oldest") ? ", the oldest from " : "",
               api_reply_get_time(texts, status, "history.oldest"));
}

static bool print_gerrit_advice(const struct invocation *invocation, struct span gerrit, struct arena *texts)
{
    const char *name = api_reply_get_text(texts, gerrit, "name");
    uintmax_t gaps = api_reply_get_count(gerrit, "gaps");
    if (!api_reply_has(gerrit, "streaming"))
        printout_line("Gerrit %s is not streaming: %s", name,
                      api_reply_has(gerrit, "detail") ? api_reply_get_text(texts, gerrit, "detail")
                                                      : "is gerouter running?");
    if (gaps) {
        printout_line("Gerrit %s had %ju gap%s in which events may have been missed, the last %s.", name,
                      PRINTOUT_COUNT(gaps), api_reply_get_time(texts, gerrit, "last_gap"));
        PRINT_HINT(invocation, 2, "See when", "incidents");
    }
    /* Nothing can be done to make a past gap go away, so it does not fail --check. */
    return !api_reply_has(gerrit, "streaming");
}

static bool print_advice(const struct invocation *invocation, struct span status, struct arena *texts)
{
    bool needs_attention = !api_reply_has(status, "broker.up");
    if (needs_attention)
        puts("The broker is unavailable, and events wait in gerouter's outbox. webr-dispatch's log has the cause.");
    if (invocation->file_error.text[0]) {
        printout_line("The configuration file has an error, so no daemon can reload or start: %s",
                      invocation->file_error.text);
        needs_attention = true;
    }
    needs_attention |= daemon_status_print_advice(invocation, status, texts);
    if (api_reply_get_count(status, "history.dropped"))
        printf(
            "The history lacks %ju events and outcomes that could not be written. webr-dispatch's log has the cause.\n",
            api_reply_get_count(status, "history.dropped"));
    API_REPLY_FOREACH (item, status, "gerrits")
        needs_attention |= print_gerrit_advice(invocation, item, texts);
    API_REPLY_FOREACH (item, status, "subscribers")
        needs_attention |= status_advice_print_subscriber(invocation, 0, item);
    uintmax_t dead = api_reply_get_count(status, "dead_letters");
    if (dead) {
        printf("%ju dead letter%s to replay or discard.\n", PRINTOUT_COUNT(dead));
        PRINT_HINT(invocation, 2, "See why", "dead", "list");
    }
    bool is_dead_unknown = json_get_kind(json_get_member(status, SPAN("dead_letters"))) == JSON_NULL;
    if (is_dead_unknown)
        puts("The number of dead letters is unknown while their index is rebuilt. webr-dispatch's log has the cause.");
    uintmax_t lost_count = api_reply_get_count(status, "lost_events"),
              damaged_count = api_reply_get_count(status, "damaged_files");
    if (lost_count)
        printf("No copy is left of %ju accepted event%s.\n", PRINTOUT_COUNT(lost_count));
    if (damaged_count)
        printf("Stored data was found damaged %ju time%s.\n", PRINTOUT_COUNT(damaged_count));
    if (lost_count || damaged_count) {
        PRINT_HINT(invocation, 2, "See what happened", "incidents");
        PRINT_HINT(invocation, 2, "Then clear this", "incidents", "--acknowledge");
    }
    return needs_attention || dead || is_dead_unknown || lost_count || damaged_count;
}

/* Lists `object` after `first`, the start of an object. Omits the suite's arrays, whose items have their own rows. */
static void add_row(struct item_listing *listing, const char *first, struct span object, bool keeps_arrays)
{
    AUTO_BUFFER row = {};
    json_write_raw(&row, nullptr, first);
    struct span name, value;
    for (struct json_cursor members = json_iterate_items(object); json_next(&members, &name, &value);)
        if (keeps_arrays || json_get_kind(value) != JSON_ARRAY)
            json_write_member(&row, name, value);
    json_write_close(&row, "}");
    listing_add(listing, buffer_span(&row));
}

static void print_json(struct span status)
{
    struct item_listing listing = {.is_json = true};
    API_REPLY_FOREACH (item, status, "subscribers")
        listing_add(&listing, item);
    API_REPLY_FOREACH (item, status, "gerrits")
        add_row(&listing, "{\"kind\":\"gerrit\"", item, true);
    API_REPLY_FOREACH (item, status, "daemons")
        add_row(&listing, "{\"kind\":\"daemon\"", item, true);
    add_row(&listing, "{\"name\":\"webr-dispatch\",\"kind\":\"suite\"", status, false);
    listing_finish(&listing);
}

static bool print_text(const struct invocation *invocation, struct span status, struct error *error)
{
    struct arena texts = {};
    if (invocation->model)
        print_ingest(invocation->model);
    print_suite(status, &texts);
    print_table(status, "daemons", daemon_status_columns);
    print_table(status, "gerrits", gerrit_columns);
    print_table(status, "subscribers", subscriber_columns);
    putchar('\n');
    bool needs_attention = print_advice(invocation, status, &texts);
    if (!needs_attention)
        puts("No subscriber is held up, and there are no dead letters.");
    arena_free(&texts);
    return !needs_attention || !invocation->options.check || error_set(error, "something needs attention");
}

static const char *check_status_usage(const struct invocation *invocation)
{
    return invocation->options.json && invocation->options.check ? "takes --check or --json, not both" : nullptr;
}

static bool run_status(const struct invocation *invocation, struct error *error)
{
    AUTO_API_CALL(call, "status");
    if (!daemon_status_fetch(invocation->remote, &call, error))
        return false;
    if (invocation->options.json)
        print_json(call.reply);
    return invocation->options.json || print_text(invocation, call.reply, error);
}

const struct command command_status = {"status",
                                       "",
                                       "backlogs and health, and what needs attention",
                                       .options = "check json",
                                       .needs = NEEDS_ADMIN,
                                       .check_usage = check_status_usage,
                                       .run = run_status};
