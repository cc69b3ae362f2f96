#include "webrctl/status_advice.h"

#include "webrctl/api_reply.h"
#include "webrctl/printout.h"

static void add_shell_word(struct buffer *line, const char *word)
{
    static const char safe_characters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789@%+=:,./_-";
    if (*word && !word[strspn(word, safe_characters)]) {
        buffer_format(line, " %s", word);
        return;
    }
    buffer_add_text(line, " '");
    for (; *word; word++)
        buffer_add(line, *word == '\'' ? SPAN("'\\''") : (struct span){word, 1});
    buffer_add_byte(line, '\'');
}

void status_advice_print_command(const struct invocation *invocation, int indent, const char *purpose,
                                 const char *const *words)
{
    if (invocation->options.json)
        return;
    AUTO_BUFFER line = {};
    add_shell_word(&line, invocation->config);
    for (; *words; words++)
        add_shell_word(&line, *words);
    printout_line("%*s%s: webrctl -c%s", indent, "", purpose, buffer_text(&line));
}

static void print_stuck_advice(const struct invocation *invocation, int indent, struct span subscriber,
                               struct arena *texts)
{
    const char *name = api_reply_get_text(texts, subscriber, "name");
    printout_line(
        "%*s%s is stuck%s: %s", indent, "", name,
        api_reply_is(subscriber, "state", "holding") ? ", and holds its backlog as its endpoint seems at fault" : "",
        api_reply_get_text(texts, subscriber, "stuck.detail"));
    if (api_reply_has(subscriber, "stuck.next_attempt"))
        printout_line("%*s  Event %s has had %ju attempt%s; the next is due %s.", indent, "",
                      api_reply_get_text(texts, subscriber, "stuck.event_id"),
                      PRINTOUT_COUNT(api_reply_get_count(subscriber, "stuck.attempts")),
                      api_reply_get_time(texts, subscriber, "stuck.next_attempt"));
    PRINT_HINT(invocation, indent + 2, "Try again now", "retry", name);
    PRINT_HINT(invocation, indent + 2, "Or make it a dead letter and go on", "skip", name,
               api_reply_get_text(texts, subscriber, "stuck.id"));
    uintmax_t stuck_count = api_reply_get_count(subscriber, "stuck_count");
    if (stuck_count < 2)
        return;
    printout_line("%*s  %ju deliveries are stuck:", indent, "", stuck_count);
    API_REPLY_FOREACH (stuck, subscriber, "stuck_deliveries")
        printout_line("%*s    %s to %s: %s", indent, "", api_reply_get_text(texts, stuck, "event_id"),
                      api_reply_get_text(texts, stuck, "subscription"), api_reply_get_text(texts, stuck, "detail"));
    PRINT_HINT(invocation, indent + 2, "List them all", "skip", name, "--all", "--dry-run");
    PRINT_HINT(invocation, indent + 2, "Make them all dead letters", "skip", name, "--all");
}

bool status_advice_print_subscriber(const struct invocation *invocation, int indent, struct span subscriber)
{
    struct arena texts = {};
    const char *name = api_reply_get_text(&texts, subscriber, "name");
    bool is_halted = true;
    if (api_reply_is(subscriber, "state", "paused")) {
        printout_line("%*s%s is paused, and its events are kept.", indent, "", name);
        PRINT_HINT(invocation, indent + 2, "Deliver them", "resume", name);
    } else if (api_reply_is(subscriber, "state", "no_worker")) {
        printout_line("%*sNo worker serves %s, and its events are kept. Start webr-worker.", indent, "", name);
    } else if (api_reply_is(subscriber, "state", "stalled")) {
        printout_line("%*s%s has a backlog, and its worker reports nothing. webr-worker's log may have the cause.",
                      indent, "", name);
    } else if (api_reply_is(subscriber, "state", "blocked")) {
        printout_line("%*sThe queue of %s takes no events, and they are kept: %s", indent, "", name,
                      api_reply_get_text(&texts, subscriber, "detail"));
    } else if (api_reply_is(subscriber, "state", "unknown")) {
        printout_line("%*sThe state of %s is unknown: %s", indent, "", name,
                      api_reply_get_text(&texts, subscriber, "detail"));
    } else if (api_reply_is(subscriber, "state", "removed")) {
        printout_line("%*s%s was removed, and a worker has yet to settle its backlog.", indent, "", name);
    } else if (api_reply_is(subscriber, "state", "validating")) {
        printout_line("%*s%s waits for its endpoint to answer the validation handshake.", indent, "", name);
    } else if (api_reply_is(subscriber, "state", "needs_reload")) {
        printout_line("%*s%s waits because its worker's file has no subscription %s. Give webr-worker the current file "
                      "and reload it (SIGHUP) within a minute, or the deliveries become dead letters.",
                      indent, "", name, api_reply_get_text(&texts, subscriber, "stuck.subscription"));
    } else if (api_reply_is(subscriber, "state", "retrying") || api_reply_is(subscriber, "state", "holding")) {
        print_stuck_advice(invocation, indent, subscriber, &texts);
    } else {
        is_halted = false;
    }
    uintmax_t missing_count = api_reply_get_count(subscriber, "missing");
    if (missing_count)
        printout_line(
            "%*sThe broker no longer has %ju event%s for %s; those that were not delivered become dead letters.",
            indent, "", PRINTOUT_COUNT(missing_count), name);
    arena_free(&texts);
    return is_halted || missing_count;
}
