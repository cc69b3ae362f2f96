/* command_erase.c: removes one event's body and headers. */
#include <stdio.h>

#include "webrctl/api_client.h"
#include "webrctl/api_reply.h"
#include "webrctl/command.h"
#include "webrctl/printout.h"

static void print_holders(struct arena *arena, struct span reply, const char *list, const char *title)
{
    API_REPLY_FOREACH (holder, reply, list)
        printout_line("%s: %s%s%s.", title, api_reply_get_text(arena, holder, "subscriber"),
                      api_reply_has(holder, "subscriber") ? ": " : "", api_reply_get_text(arena, holder, "detail"));
}

static void print_outcome(struct span reply)
{
    struct arena arena = {};
    printout_line("Erased the body and headers of event %s from the history.", api_reply_get_text(&arena, reply, "id"));
    if (api_reply_get_count(reply, "deleted_files") > 0)
        printout_line("Deleted %ju quarantined file%s.", PRINTOUT_COUNT(api_reply_get_count(reply, "deleted_files")));
    print_holders(&arena, reply, "copies", "Not erased");
    print_holders(&arena, reply, "unverified", "Not verified");
    arena_free(&arena);
}

static bool erase_event(const struct invocation *invocation, struct error *error)
{
    AUTO_API_CALL(call, "history", invocation->words[0]);
    bool is_done = api_client_delete(invocation->remote, &call, error);
    if (is_done && invocation->options.json)
        printf("%.*s\n", SPAN_PRINT(call.reply));
    else if (is_done)
        print_outcome(call.reply);
    return is_done;
}

const struct command command_erase = {
    "erase", "ID", "remove an event's body and headers", 1, 1, "json", .needs = NEEDS_ADMIN, .run = erase_event};
