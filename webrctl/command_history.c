/* command_history.c: show, search, why and incidents, which read the history. */
#include <stdio.h>

#include "common/core/journal/record.h"
#include "webrctl/api_reply.h"
#include "webrctl/listing.h"
#include "webrctl/printout.h"
#include "webrctl/status_advice.h"
#include "webrctl/trace_printer.h"

enum { SEARCH_LIMIT = 50, WHY_LIMIT = 3, RECENT_INCIDENTS = 10 };

#define CONDITIONS "event publisher filter since until"

static bool run_show(const struct invocation *invocation, struct error *error)
{
    return trace_printer_print_event(invocation, invocation->words[0], true, error);
}

static void set_conditions(struct api_client_call *call, const struct invocation *invocation)
{
    const struct webrctl_options *options = &invocation->options;
    api_client_set_text(call, "text", invocation->word_count ? invocation->words[0] : nullptr);
    api_client_set_text(call, "event", options->event);
    api_client_set_text(call, "publisher", options->publisher);
    api_client_set_text(call, "filter", options->filter);
    api_client_set_text(call, "since", options->since);
    api_client_set_text(call, "until", options->until);
}

static void print_limit_notice(const struct invocation *invocation, size_t count, size_t limit)
{
    if (count > 0 && count == limit && !invocation->options.limit)
        fprintf(stderr, "These are the newest %zu; --limit 0 gives all.\n", count);
}

static bool run_search(const struct invocation *invocation, struct error *error)
{
    static const struct text_table_column columns[] = {
        {"ID", "id", nullptr},
        {"ACCEPTED", "accepted", api_reply_add_time},
        {"EVENT", "event", nullptr},
        {"PUBLISHER", "publisher", nullptr},
        {"STATE", "state", nullptr},
        {"ABOUT", "preview", nullptr},
        {},
    };
    AUTO_API_CALL(call, "history");
    set_conditions(&call, invocation);
    api_client_set_text(&call, "subscriber", invocation->options.subscriber);
    api_client_set_text(&call, "state", invocation->options.state);
    size_t count, limit = options_get_limit(&invocation->options, SEARCH_LIMIT);
    if (!listing_print(invocation, &call, columns, limit, &count, error))
        return false;
    if (count)
        PRINT_HINT(invocation, 0, "For one event's details", "show", "ID");
    else
        PRINT_HINT(invocation, 0, "No such event is in the history. For those refused or missed", "incidents");
    print_limit_notice(invocation, count, limit);
    return true;
}

static void add_refusal(struct buffer *out, struct span incident)
{
    if (api_reply_is(incident, "source", RECORD_UNKNOWN_PUBLISHER) && api_reply_has(incident, "publisher")) {
        api_reply_add_text(out, incident, "publisher");
        buffer_add_byte(out, ' ');
    }
    buffer_add_text(out, "from ");
    api_reply_add_text(out, incident, "client");
    if (api_reply_get_count(incident, "count") > 1)
        buffer_format(out, ", the last of %ju requests", api_reply_get_count(incident, "count"));
    buffer_add_text(out, ": ");
}

static void add_incident(struct buffer *out, struct span incident, const char *path)
{
    if (api_reply_is(incident, "kind", "gerrit"))
        buffer_add_text(out, api_reply_has(incident, "streaming") ? "the stream opened" : "the stream is closed: ");
    if (api_reply_has(incident, "client"))
        add_refusal(out, incident);
    api_reply_add_outcome(out, incident, path);
    if (!api_reply_is(incident, "kind", "gap"))
        return;
    buffer_add_text(out, "; until ");
    api_reply_add_text(out, incident, "until");
    buffer_add_text(out, api_reply_has(incident, "caught_up") ? ", caught up" : ", not caught up");
}

static bool list_incidents(const struct invocation *invocation, size_t limit, size_t *count, struct error *error)
{
    static const struct text_table_column columns[] = {
        {"WHEN", "time", api_reply_add_time}, {"KIND", "kind", nullptr},          {"SOURCE", "source", nullptr},
        {"EVENT", "event", nullptr},          {"DETAIL", "detail", add_incident}, {},
    };
    AUTO_API_CALL(call, "incidents");
    api_client_set_text(&call, "since", invocation->options.since);
    bool is_listed = listing_print(invocation, &call, columns, limit, count, error);
    if (is_listed && *count == 0 && !invocation->options.json)
        puts("No publish was refused, and no Gerrit had a gap.");
    return is_listed;
}

static bool acknowledge_incidents(const struct invocation *invocation, struct error *error)
{
    AUTO_API_CALL(call, "incidents", "acknowledge");
    bool is_done = api_client_post(invocation->remote, &call, error);
    if (is_done)
        puts(invocation->options.json ? "{}" : "The incidents so far are acknowledged.");
    return is_done;
}

static bool run_incidents(const struct invocation *invocation, struct error *error)
{
    if (invocation->options.acknowledge)
        return acknowledge_incidents(invocation, error);
    size_t count, limit = options_get_limit(&invocation->options, SEARCH_LIMIT);
    if (!list_incidents(invocation, limit, &count, error))
        return false;
    print_limit_notice(invocation, count, limit);
    return true;
}

static bool explain_absence(const struct invocation *invocation, struct error *error)
{
    size_t count;
    puts("No such event is in the history. The latest incidents:\n");
    if (!list_incidents(invocation, RECENT_INCIDENTS, &count, error))
        return false;
    putchar('\n');
    PRINT_HINT(invocation, 0, "It may also be on its way; see whether events flow", "status");
    return true;
}

static void collect_id(void *ids, struct span item)
{
    api_reply_add_text(ids, item, "id");
    buffer_add_byte(ids, '\0');
}

static bool run_why(const struct invocation *invocation, struct error *error)
{
    AUTO_API_CALL(call, "history");
    AUTO_BUFFER ids = {};
    set_conditions(&call, invocation);
    size_t count = 0, limit = options_get_limit(&invocation->options, WHY_LIMIT);
    bool is_printed = api_client_list(invocation->remote, &call, limit, collect_id, &ids, error);
    for (struct span rest = buffer_span(&ids); is_printed && rest.size; count++) {
        fputs(count ? "\n\n" : "", stdout);
        is_printed = trace_printer_print_event(invocation, span_split(&rest, '\0').data, false, error);
    }
    print_limit_notice(invocation, count, limit);
    return is_printed && (count > 0 || explain_absence(invocation, error));
}

const struct command command_show = {"show",
                                     "ID",
                                     "one event's trace: each attempt, and why others did not match",
                                     .min_words = 1,
                                     .max_words = 1,
                                     .options = "subscriber json",
                                     .needs = NEEDS_ADMIN,
                                     .run = run_show};
const struct command command_search = {"search",
                                       "[TEXT]",
                                       "list the history's events, newest first",
                                       .max_words = 1,
                                       .options = CONDITIONS " subscriber state limit json",
                                       .needs = NEEDS_ADMIN,
                                       .run = run_search};
const struct command command_why = {"why",
                                    "[TEXT]",
                                    "what became of the newest events with this text",
                                    .max_words = 1,
                                    .options = CONDITIONS " subscriber limit",
                                    .needs = NEEDS_ADMIN,
                                    .run = run_why};
const struct command command_incidents = {"incidents",
                                          "",
                                          "list refused publishes, lost events, damaged files and Gerrits' gaps",
                                          .options = "since limit acknowledge json",
                                          .needs = NEEDS_ADMIN,
                                          .run = run_incidents};
