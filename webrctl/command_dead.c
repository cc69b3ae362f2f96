/* command_dead.c: lists, replays and discards dead letters. */
#include <stdio.h>

#include "common/lib/base/memory.h"
#include "common/lib/json/writer.h"
#include "webrctl/api_reply.h"
#include "webrctl/listing.h"
#include "webrctl/status_advice.h"
#include "webrctl/task_client.h"

#define SCOPE "subscriber since until dry-run json"

static void add_reason(struct buffer *out, struct span dead_letter, const char *path)
{
    if (api_reply_is(dead_letter, "state", "replaying"))
        buffer_add_text(out, "(being replayed) ");
    api_reply_add_text(out, dead_letter, path);
}

/* The hint selects the same dead letters as the listing. */
static void print_replay_hint(const struct invocation *invocation)
{
    const struct webrctl_options *options = &invocation->options;
    const char *const scope[][2] = {
        {"--subscriber", options->subscriber}, {"--since", options->since}, {"--until", options->until}};
    const char *words[10] = {"dead", "replay", "--all"}, **word = words + 3;
    for (size_t i = 0; i < COUNT_OF(scope); i++)
        if (scope[i][1]) {
            *word++ = scope[i][0];
            *word++ = scope[i][1];
        }
    status_advice_print_command(invocation, 0, "Once the cause is fixed", words);
}

static bool run_list(const struct invocation *invocation, struct error *error)
{
    static const struct text_table_column columns[] = {
        {"ID", "id", nullptr},
        {"ACCEPTED", "accepted", api_reply_add_time},
        {"EVENT", "event", nullptr},
        {"SUBSCRIPTION", "subscription", nullptr},
        {"ATTEMPTS", "deliveryAttempts", nullptr},
        {"REASON", "deadLetterReason", add_reason},
        {},
    };
    const struct webrctl_options *options = &invocation->options;
    AUTO_API_CALL(call, "dead");
    api_client_set_text(&call, "subscriber", options->subscriber);
    api_client_set_text(&call, "since", options->since);
    api_client_set_text(&call, "until", options->until);
    size_t count;
    bool is_listed = listing_print(invocation, &call, columns, options_get_limit(options, 0), &count, error);
    if (!is_listed || options->json)
        return is_listed;
    if (count == 0) {
        puts(options->subscriber || options->since || options->until ? "No such dead letters." : "No dead letters.");
        return true;
    }
    PRINT_HINT(invocation, 0, "For a dead letter's details", "show", "ID");
    print_replay_hint(invocation);
    return true;
}

static void set_ids(struct api_client_call *call, const struct invocation *invocation)
{
    AUTO_BUFFER ids = {};
    json_write_raw(&ids, nullptr, "[");
    for (size_t i = 0; i < invocation->word_count; i++)
        json_write_text(&ids, nullptr, span_of(invocation->words[i]));
    json_write_close(&ids, "]");
    api_client_set_json(call, "ids", buffer_span(&ids));
}

static const char *check_selection(const struct invocation *invocation)
{
    const struct webrctl_options *options = &invocation->options;
    if (invocation->word_count)
        return options->all ? "takes ids or --all, not both" : nullptr;
    bool has_selection = options->all || options->subscriber || options->since || options->until;
    return has_selection ? nullptr : "needs ids, --all, --subscriber, --since or --until";
}

static bool run_task(const struct invocation *invocation, const char *action, const char *result_text,
                     struct error *error)
{
    AUTO_API_CALL(call, "dead", action);
    api_client_set_text(&call, "subscriber", invocation->options.subscriber);
    if (invocation->word_count)
        set_ids(&call, invocation);
    else
        api_client_set_json(&call, "all", SPAN("true"));
    bool is_done = task_client_run(invocation, &call, "done", "dead letter", result_text, error);
    uintmax_t already_queued_count = api_reply_get_count(call.reply, "already_queued");
    if (is_done && already_queued_count > 0 && !invocation->options.json)
        printf("Of those, %ju had been queued before.\n", already_queued_count);
    return is_done;
}

static bool run_replay(const struct invocation *invocation, struct error *error)
{
    if (!run_task(invocation, "replay", "queued for delivery", error))
        return false;
    if (!invocation->options.dry_run)
        PRINT_HINT(invocation, 0, "Each leaves the list once it is delivered", "dead", "list");
    return true;
}

static bool run_discard(const struct invocation *invocation, struct error *error)
{
    return run_task(invocation, "discard", "discarded", error);
}

const struct command command_dead_list = {
    "dead list",    "", "list dead letters in replay order", .options = SCOPE " limit", .needs = NEEDS_ADMIN,
    .run = run_list};
const struct command command_dead_replay = {"dead replay",
                                            "--all | ID...",
                                            "deliver dead letters again, in their order",
                                            .max_words = SIZE_MAX,
                                            .options = SCOPE " all",
                                            .needs = NEEDS_ADMIN,
                                            .check_usage = check_selection,
                                            .run = run_replay};
const struct command command_dead_discard = {
    "dead discard",          "--all | ID...",      "remove dead letters permanently", .max_words = SIZE_MAX,
    .options = SCOPE " all", .needs = NEEDS_ADMIN, .check_usage = check_selection,    .run = run_discard};
