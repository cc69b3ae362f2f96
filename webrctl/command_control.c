/* command_control.c: pause, resume, retry, skip and replay, each for one subscriber. */
#include <stdio.h>

#include "webrctl/api_reply.h"
#include "webrctl/listing.h"
#include "webrctl/printout.h"
#include "webrctl/status_advice.h"
#include "webrctl/task_client.h"

static bool post_action(const struct invocation *invocation, const char *action, const char *result,
                        struct error *error)
{
    AUTO_API_CALL(call, "subscribers", invocation->options.subscriber, action);
    bool is_done = api_client_post(invocation->remote, &call, error);
    if (is_done)
        printout_line("%s %s", invocation->options.subscriber, result);
    return is_done;
}

static bool run_pause(const struct invocation *invocation, struct error *error)
{
    if (!post_action(invocation, "pause", "is paused, and its events are kept.", error))
        return false;
    PRINT_HINT(invocation, 0, "Deliver them", "resume", invocation->options.subscriber);
    return true;
}

static bool run_resume(const struct invocation *invocation, struct error *error)
{
    return post_action(invocation, "resume", "is no longer paused.", error);
}

static bool run_retry(const struct invocation *invocation, struct error *error)
{
    if (!post_action(invocation, "retry", "is trying again now.", error))
        return false;
    PRINT_HINT(invocation, 0, "Watch it", "tail", "--subscriber", invocation->options.subscriber);
    return true;
}

static size_t print_stuck_list(const struct invocation *invocation, struct span reply, const char *path)
{
    static const struct text_table_column columns[] = {{"EVENT ID", "event_id", nullptr},
                                                       {"SUBSCRIPTION", "subscription", nullptr},
                                                       {"EVENTS", "batch_size", nullptr},
                                                       {"STUCK ON", "detail", nullptr},
                                                       {}};
    struct item_listing listing = {invocation->options.json != nullptr, .table.columns = columns};
    API_REPLY_FOREACH (item, reply, path)
        listing_add(&listing, item);
    listing_finish(&listing);
    return listing.count;
}

/* Returns false if a skip is still pending. */
static bool print_skip_result(const struct invocation *invocation, struct span reply, struct error *error)
{
    const struct webrctl_options *options = &invocation->options;
    size_t skipped_count = print_stuck_list(invocation, reply, "skipped");
    if (options->dry_run && !options->json)
        printf("%zu would be skipped. Nothing was changed.\n", skipped_count);
    else if (skipped_count > 0)
        PRINT_HINT(invocation, 0, "Skipped, and kept among the dead letters", "dead", "list", "--subscriber",
                   options->subscriber);
    struct arena texts = {};
    API_REPLY_FOREACH (item, reply, "delivered")
        if (!options->json)
            printout_line("Event %s got through meanwhile, and was not skipped.",
                          api_reply_get_text(&texts, item, "event_id"));
    AUTO_BUFFER pending_ids = {};
    API_REPLY_FOREACH (item, reply, "pending")
        buffer_format(&pending_ids, " %s", api_reply_get_text(&texts, item, "event_id"));
    bool is_complete =
        pending_ids.size == 0 ||
        error_set(error, "not skipped yet; each becomes a dead letter unless the attempt in flight succeeds:%s",
                  buffer_text(&pending_ids));
    arena_free(&texts);
    return is_complete;
}

static const char *check_skip_usage(const struct invocation *invocation)
{
    return invocation->word_count && invocation->options.all ? "takes an ID or --all, not both" : nullptr;
}

static bool run_skip(const struct invocation *invocation, struct error *error)
{
    AUTO_API_CALL(call, "subscribers", invocation->options.subscriber, "skip");
    api_client_set_text(&call, "event_id", invocation->word_count ? invocation->words[0] : nullptr);
    api_client_set_text(&call, "subscription", invocation->options.subscription);
    if (invocation->options.all)
        api_client_set_json(&call, "all", SPAN("true"));
    task_client_set_scope(&call, &invocation->options);
    return api_client_post(invocation->remote, &call, error) && print_skip_result(invocation, call.reply, error);
}

static const char *check_replay_usage(const struct invocation *invocation)
{
    const struct webrctl_options *options = &invocation->options;
    bool has_selection = invocation->word_count || options->since || options->filter || options->state;
    return has_selection ? nullptr : "needs --since TIME, --filter, --state, or an event's ID";
}

static void print_request_counts(struct span task)
{
    uintmax_t request_count = api_reply_get_count(task, "requests"),
              may_drop_count = api_reply_get_count(task, "may_drop");
    uintmax_t batched_count = api_reply_get_count(task, "batched"), repeat_count = api_reply_get_count(task, "repeats");
    if (request_count > 0)
        printf("That makes %s%ju request%s, one for each event and subscription.\n",
               may_drop_count || batched_count ? "at most " : "", PRINTOUT_COUNT(request_count));
    if (may_drop_count > 0)
        printf("A script may still drop %ju of them.\n", may_drop_count);
    if (batched_count > 0)
        printf("Batching may combine %ju of them.\n", batched_count);
    if (repeat_count > 0)
        printf("Left out: %ju keyed repeat%s.\n", PRINTOUT_COUNT(repeat_count));
}

static bool run_replay(const struct invocation *invocation, struct error *error)
{
    const char *id = invocation->word_count ? invocation->words[0] : nullptr;
    AUTO_API_CALL(call, "subscribers", invocation->options.subscriber, "replay");
    api_client_set_text(&call, "event_id", id);
    api_client_set_text(&call, "subscription", invocation->options.subscription);
    api_client_set_text(&call, "filter", invocation->options.filter);
    api_client_set_text(&call, "state", invocation->options.state);
    bool is_done = task_client_run(invocation, &call, "events", "event", "queued for delivery", error);
    if (is_done && !invocation->options.json)
        print_request_counts(call.reply);
    return is_done;
}

#define CONTROL_COMMAND .names_subscriber = true, .needs = NEEDS_ADMIN

const struct command command_pause = {
    "pause",         "SUBSCRIBER",    "keep its events without delivering them", .options = "subscriber",
    CONTROL_COMMAND, .run = run_pause};
const struct command command_resume = {
    "resume",        "SUBSCRIBER",     "resume deliveries to a paused subscriber", .options = "subscriber",
    CONTROL_COMMAND, .run = run_resume};
const struct command command_retry = {
    "retry", "SUBSCRIBER", "retry its stuck delivery now", .options = "subscriber", CONTROL_COMMAND, .run = run_retry};
const struct command command_skip = {"skip",
                                     "SUBSCRIBER [ID]",
                                     "make a stuck delivery, or --all of them, a dead letter",
                                     .max_words = 1,
                                     .options = "subscriber subscription all since until dry-run json",
                                     CONTROL_COMMAND,
                                     .check_usage = check_skip_usage,
                                     .run = run_skip};
const struct command command_replay = {"replay",
                                       "SUBSCRIBER [ID]",
                                       "deliver events from the history: one, or by --since, --filter, --state",
                                       .max_words = 1,
                                       .options = "subscriber subscription since until filter state dry-run json",
                                       CONTROL_COMMAND,
                                       .check_usage = check_replay_usage,
                                       .run = run_replay};
