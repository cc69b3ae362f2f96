/* command_tail.c: prints each outcome as it happens, and survives a restart of webr-dispatch. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "common/lib/base/clock.h"
#include "webrctl/api_client.h"
#include "webrctl/api_reply.h"
#include "webrctl/command.h"
#include "webrctl/printout.h"

static void print_outcome(struct span outcome)
{
    struct arena texts = {};
    AUTO_BUFFER detail = {}, flat = {};
    api_reply_add_outcome(&detail, outcome, "detail");
    printout_escape_flat(&flat, buffer_span(&detail));
    printout_line("%s  %-9s  %s  %s -> %s  attempt %ju, %ju ms%s%s", api_reply_get_text(&texts, outcome, "time"),
                  api_reply_get_text(&texts, outcome, "kind"), api_reply_get_text(&texts, outcome, "event_id"),
                  api_reply_get_text(&texts, outcome, "event"), api_reply_get_text(&texts, outcome, "subscription"),
                  api_reply_get_count(outcome, "attempt"), api_reply_get_count(outcome, "duration_ms"),
                  flat.size ? ": " : "", buffer_text(&flat));
    arena_free(&texts);
}

static void print_page(struct span page, bool is_json)
{
    API_REPLY_FOREACH (outcome, page, "items")
        if (is_json)
            printf("%.*s\n", SPAN_PRINT(outcome));
        else
            print_outcome(outcome);
}

static bool wait_for_page(struct remote *remote, struct api_client_call *call, struct error *error)
{
    for (bool is_reported = false; !api_client_get_page(remote, call, error); is_reported = true) {
        if (remote_get_failure(remote) != REMOTE_UNREACHABLE)
            return false;
        if (!is_reported)
            fputs("webr-dispatch is unreachable; waiting for it\n", stderr);
        uv_sleep(SECOND_MS / 2);
    }
    return true;
}

static void on_signal(int)
{
    _exit(0);
}

static bool run_tail(const struct invocation *invocation, struct error *error)
{
    signal(SIGINT, on_signal);
    signal(SIGTERM, on_signal);
    AUTO_API_CALL(call, "outcomes");
    api_client_set_text(&call, "subscriber", invocation->options.subscriber);
    bool is_running = api_client_get_page(invocation->remote, &call, error);
    if (is_running)
        fputs("Following outcomes until Ctrl-C\n", stderr);
    api_client_set_text(&call, "wait", "20");
    api_client_set_text(&call, "limit", "1000");
    while (is_running) {
        print_page(call.reply, invocation->options.json != nullptr);
        is_running = fflush(stdout) == 0 ? wait_for_page(invocation->remote, &call, error)
                                         : error_set(error, "cannot write the output");
    }
    return false;
}

const struct command command_tail = {
    "tail", "", "follow outcomes as they happen", .options = "subscriber json", .needs = NEEDS_ADMIN, .run = run_tail};
