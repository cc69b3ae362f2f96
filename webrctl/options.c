#include "webrctl/options.h"

#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "webrctl/time_argument.h"

static int64_t normalise_time(const struct command_line *line, const char *name, const char **text, struct arena *arena)
{
    int64_t wall_ms = 0;
    if (!*text)
        return 0;
    if (!time_argument_parse(*text, strcmp(name, "until") == 0, clock_get_wall_ms(), &wall_ms))
        command_line_fail(line, "--%s takes a time ago, such as 15m, 2h or 1d, or one such as 2030-01-31T09:00:00Z",
                          name);
    AUTO_BUFFER iso = {};
    clock_format(&iso, wall_ms);
    *text = arena_copy(arena, buffer_span(&iso));
    return wall_ms;
}

void options_parse(struct webrctl_options *options, struct command_line *line, int argc, char **argv,
                   struct arena *arena)
{
    options->headers = arena_new(arena, (size_t)argc * sizeof *options->headers);
    const struct command_option table[] = {
        {"publisher", 0, "NAME", "the publisher to send as, or to search for", &options->publisher, nullptr},
        {"header", 'H', "'NAME: VALUE'", "try, publish: a header to send; may be repeated", options->headers,
         &options->header_count},
        {"subscriber", 0, "NAME", "only this subscriber's", &options->subscriber, nullptr},
        {"subscription", 0, "LABEL", "replay, skip: only to this SUBSCRIBER/NAME", &options->subscription, nullptr},
        {"event", 0, "PATTERN", "search, why: only events of this name", &options->event, nullptr},
        {"filter", 0, "FILTER", "search, why, replay: only events that pass it", &options->filter, nullptr},
        {"state", 0, "STATE",
         "search, replay: unmatched, waiting, retrying, delivered, dead, dropped, duplicate or unknown",
         &options->state, nullptr},
        {"since", 0, "TIME", "only from then on: 15m, 2h, 1d, or ISO 8601", &options->since, nullptr},
        {"until", 0, "TIME", "only up to then", &options->until, nullptr},
        {"limit", 0, "N", "list at most N items; 0 lists all", &options->limit, nullptr},
        {"all", 0, nullptr, "dead replay, dead discard: every one; skip: every stuck delivery", &options->all, nullptr},
        {"dry-run", 0, nullptr, "dead, skip, replay: only say what would be done", &options->dry_run, nullptr},
        {"check", 0, nullptr, "status: exit 1 if something needs attention", &options->check, nullptr},
        {"acknowledge", 0, nullptr, "incidents: stop lost events and damaged files from failing status --check",
         &options->acknowledge, nullptr},
        {"json", 0, nullptr, "print JSON; a listing is an array", &options->json, nullptr},
    };
    line->options = memcpy(arena_new(arena, sizeof table), table, sizeof table);
    line->option_count = COUNT_OF(table);
    command_line_parse(line, argc, argv);
    int64_t since_ms = normalise_time(line, "since", &options->since, arena);
    if (normalise_time(line, "until", &options->until, arena) < since_ms && options->until)
        command_line_fail(line, "--until is before --since");
    if (options->limit && !span_to_unsigned(span_of(options->limit), &(uint64_t){}))
        command_line_fail(line, "--limit takes a number");
    /* An unset shell variable must not widen a command to every subscriber. */
    for (const struct command_option *option = table; option < table + COUNT_OF(table); option++)
        if (option->argument && *option->value && !**option->value)
            command_line_fail(line, "--%s is empty", option->name);
}

size_t options_get_limit(const struct webrctl_options *options, size_t default_limit)
{
    return options->limit ? strtoull(options->limit, nullptr, 10) : default_limit;
}
