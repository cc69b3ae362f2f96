#include "webrctl/trace_printer.h"

#include <stdio.h>

#include "webrctl/api_client.h"
#include "webrctl/api_reply.h"
#include "webrctl/printout.h"
#include "webrctl/status_advice.h"
#include "webrctl/text_table.h"

enum { INDENT = 4, MAX_ATTEMPTS = 10 };

struct trace_printer {
    const struct invocation *invocation;
    struct span event, status;
    bool is_verbose;
    uintmax_t left_out;
    struct arena texts;
};

static const char *get_text(struct trace_printer *printer, struct span object, const char *path)
{
    return api_reply_get_text(&printer->texts, object, path);
}

static size_t count_items(struct span object, const char *path)
{
    size_t count = 0;
    API_REPLY_FOREACH (item, object, path)
        count++;
    return count;
}

static const char *get_subscriber_name(struct trace_printer *printer, struct span entry)
{
    struct span label = span_of(get_text(printer, entry, "subscription"));
    return arena_copy(&printer->texts, span_split(&label, '/'));
}

static bool is_selected(struct trace_printer *printer, struct span entry)
{
    const char *expected = printer->invocation->options.subscriber;
    /* A QUEUE job belongs to its group, and may go to any member. */
    return !expected || strcmp(get_subscriber_name(printer, entry), expected) == 0 ||
           !strchr(get_text(printer, entry, "subscription"), '/');
}

static void print_heading(struct trace_printer *printer)
{
    struct span event = printer->event, other;
    printout_line("%s from %s, accepted %s (%s)", get_text(printer, event, "event"),
                  get_text(printer, event, "publisher"), api_reply_get_time(&printer->texts, event, "accepted"),
                  get_text(printer, event, "accepted"));
    if (!printer->is_verbose)
        printout_line("  about   %s", get_text(printer, event, "preview"));
    printout_line("  id      %s", get_text(printer, event, "id"));
    printout_line("  digest  %s", get_text(printer, event, "digest"));
    if (count_items(event, "repeats"))
        printf("  It arrived %ju more time%s.\n", PRINTOUT_COUNT(count_items(event, "repeats")));
    struct json_cursor others = api_reply_get_items(event, "others");
    AUTO_BUFFER scratch = {};
    if (json_next(&others, nullptr, &other))
        printout_line("  Other events have the same bytes, most recently %.*s.",
                      SPAN_PRINT(json_get_text(other, &scratch)));
}

static void add_duration(struct buffer *out, struct span attempt, const char *path)
{
    buffer_format(out, "%ju ms", api_reply_get_count(attempt, path));
}

static void print_attempts(struct span delivery)
{
    static const struct text_table_column columns[] = {
        {"ATTEMPT", "attempt", nullptr},
        {"WHEN", "time", api_reply_add_time},
        {"OUTCOME", "kind", nullptr},
        {"TOOK", "duration_ms", add_duration},
        {"DETAIL", "detail", api_reply_add_outcome},
        {},
    };
    struct text_table table = {.columns = columns};
    size_t remaining = count_items(delivery, "attempts");
    API_REPLY_FOREACH (attempt, delivery, "attempts")
        if (remaining-- < MAX_ATTEMPTS || table.row_count == 0)
            text_table_add_row(&table, attempt);
    AUTO_BUFFER lines = {};
    text_table_finish(&table, &lines, 0);
    printout_block(INDENT, buffer_span(&lines));
}

/* Prints the calls and log of the last attempt that ran a script. */
static void print_script_trace(struct trace_printer *printer, struct span delivery)
{
    struct span last = SPAN_ABSENT;
    API_REPLY_FOREACH (attempt, delivery, "attempts")
        last = count_items(attempt, "calls") + count_items(attempt, "log") > 0 ? attempt : last;
    if (!last.data)
        return;
    printout_line("%*sThe script, at attempt %ju:", INDENT, "", api_reply_get_count(last, "attempt"));
    API_REPLY_FOREACH (item, last, "calls")
        printout_line("%*s  called %s: %s %s: %s", INDENT, "", get_text(printer, item, "endpoint"),
                      get_text(printer, item, "method"), get_text(printer, item, "path"),
                      api_reply_has(item, "status") ? get_text(printer, item, "status") : "no answer");
    AUTO_BUFFER scratch = {};
    API_REPLY_FOREACH (item, last, "log") {
        struct span line = json_get_text(item, &scratch);
        printout_line("%*s  logged: %.*s", INDENT, "", SPAN_PRINT(line));
    }
}

static void explain_wait(struct trace_printer *printer, struct span delivery)
{
    const char *name = get_text(printer, delivery, "subscriber");
    API_REPLY_FOREACH (subscriber, printer->status, "subscribers")
        if (api_reply_is(subscriber, "name", name) &&
            !status_advice_print_subscriber(printer->invocation, INDENT, subscriber))
            printout_line("%*s%s is flowing, with a backlog of %ju.", INDENT, "", name,
                          api_reply_get_count(subscriber, "backlog"));
}

static void print_delivery(struct trace_printer *printer, struct span delivery)
{
    bool is_open = api_reply_is(delivery, "state", "waiting") || api_reply_is(delivery, "state", "retrying");
    bool has_refused_calls = api_reply_get_count(delivery, "refused_calls") > 0;
    printout_line(
        "%c %s: %s%s%s%s%s", is_open || has_refused_calls || api_reply_is(delivery, "state", "dead") ? '!' : '+',
        get_text(printer, delivery, "subscription"), get_text(printer, delivery, "state"),
        api_reply_has(delivery, "member") ? " at " : "", get_text(printer, delivery, "member"),
        api_reply_has(delivery, "replay") ? " (a replay)" : "", has_refused_calls ? ", with refused calls" : "");
    print_attempts(delivery);
    print_script_trace(printer, delivery);
    if (is_open)
        explain_wait(printer, delivery);
    else if (api_reply_has(delivery, "dead_letter"))
        PRINT_HINT(printer->invocation, INDENT, "Once the cause is fixed", "dead", "replay",
                   get_text(printer, delivery, "dead_letter"));
}

static void print_unmatched(struct trace_printer *printer, struct span miss)
{
    const char *label = get_text(printer, miss, "subscription");
    if (api_reply_has(miss, "for_other_events") && !printer->is_verbose && !printer->invocation->options.subscriber) {
        printer->left_out++;
        return;
    }
    if (!api_reply_has(miss, "matches_now")) {
        printout_line("- %s did not match: %s", label, get_text(printer, miss, "why"));
        return;
    }
    printout_line("- %s did not match then, but does now", label);
    PRINT_HINT(printer->invocation, INDENT, "Deliver it", "replay", get_subscriber_name(printer, miss),
               get_text(printer, printer->event, "id"), "--subscription", label);
}

static size_t print_each(struct trace_printer *printer, const char *path,
                         void (*print)(struct trace_printer *printer, struct span entry))
{
    size_t count = 0;
    API_REPLY_FOREACH (entry, printer->event, path)
        if (is_selected(printer, entry)) {
            print(printer, entry);
            count++;
        }
    return count;
}

static void print_outcomes(struct trace_printer *printer)
{
    const char *subscriber = printer->invocation->options.subscriber;
    size_t deliveries = print_each(printer, "deliveries", print_delivery);
    size_t misses = print_each(printer, "unmatched", print_unmatched);
    if (printer->left_out)
        printf("- %ju subscription%s for other events; `show` lists them\n", PRINTOUT_COUNT(printer->left_out));
    if (deliveries == 0 && misses == 0)
        printout_line("There is no subscription%s%s.", subscriber ? " of " : "", subscriber ? subscriber : "");
    else if (deliveries == 0)
        PRINT_HINT(printer->invocation, 0, "After correcting a subscription, deliver it", "replay",
                   subscriber ? subscriber : "SUBSCRIBER", get_text(printer, printer->event, "id"));
}

static void print_message(struct trace_printer *printer)
{
    struct span event = printer->event, name, value;
    AUTO_BUFFER name_text = {}, value_text = {};
    for (struct json_cursor headers = api_reply_get_items(event, "headers"); json_next(&headers, &name, &value);) {
        name = json_get_text(name, &name_text);
        value = json_get_text(value, &value_text);
        printout_line("  %.*s: %.*s", SPAN_PRINT(name), SPAN_PRINT(value));
    }
    putchar('\n');
    if (api_reply_has(event, "body_base64"))
        printf("  %ju bytes that are not text; --json has them in base64\n", api_reply_get_count(event, "size"));
    else
        printout_block(2, json_get_text(json_get_member(event, SPAN("body")), &value_text));
    putchar('\n');
}

/* The outcomes come last, so that a long body does not scroll them off the screen. */
static void print_event_trace(struct trace_printer printer)
{
    print_heading(&printer);
    putchar('\n');
    if (printer.is_verbose)
        print_message(&printer);
    print_outcomes(&printer);
    arena_free(&printer.texts);
}

bool trace_printer_print_event(const struct invocation *invocation, const char *id, bool is_verbose,
                               struct error *error)
{
    AUTO_API_CALL(event, "history", id);
    AUTO_API_CALL(status, "status");
    if (!api_client_get(invocation->remote, &event, error) || !api_client_get(invocation->remote, &status, error))
        return false;
    if (invocation->options.json)
        printf("%.*s\n", SPAN_PRINT(event.reply));
    else
        print_event_trace((struct trace_printer){invocation, event.reply, status.reply, .is_verbose = is_verbose});
    return true;
}
