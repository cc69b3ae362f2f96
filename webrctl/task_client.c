#include "webrctl/task_client.h"

#include <stdio.h>
#include <unistd.h>

#include "common/lib/base/clock.h"
#include "webrctl/api_reply.h"
#include "webrctl/printout.h"

enum { POLL_MS = 50, TERMINAL_REPORT_MS = 250, LOG_REPORT_MS = 2000 };

void task_client_set_scope(struct api_client_call *call, const struct webrctl_options *options)
{
    api_client_set_text(call, "since", options->since);
    api_client_set_text(call, "until", options->until);
    if (options->dry_run)
        api_client_set_json(call, "dry_run", SPAN("true"));
}

static void print_progress(struct span task, bool is_terminal)
{
    uintmax_t done = api_reply_get_count(task, "done"), total = api_reply_get_count(task, "total");
    if (total > done)
        fprintf(stderr, "%ju of %ju (%ju%%)", done, total, done * 100 / total);
    else
        fprintf(stderr, "%ju so far", done);
    fputs(is_terminal ? "\033[K\r" : "\n", stderr);
}

/* call->reply holds the task on entry, and its final state on return. */
static bool wait_for_task(struct remote *remote, struct api_client_call *call, struct error *error)
{
    buffer_clear(&call->parameters);
    buffer_clear(&call->path);
    buffer_add_text(&call->path, "/api/v1/tasks/");
    api_reply_add_text(&call->path, call->reply, "id");
    bool is_terminal = isatty(STDERR_FILENO), is_ok = true;
    int64_t reported_ms = clock_get_steady_ms();
    while (is_ok && !api_reply_has(call->reply, "finished")) {
        if (clock_get_steady_ms() - reported_ms >= (is_terminal ? TERMINAL_REPORT_MS : LOG_REPORT_MS)) {
            print_progress(call->reply, is_terminal);
            reported_ms = clock_get_steady_ms();
        }
        uv_sleep(POLL_MS);
        is_ok = api_client_get(remote, call, error);
    }
    if (is_terminal)
        fputs("\033[K", stderr);
    if (is_ok && api_reply_has(call->reply, "error")) {
        struct arena texts = {};
        is_ok = error_set(error, "%s", api_reply_get_text(&texts, call->reply, "error"));
        arena_free(&texts);
    }
    if (api_reply_has(call->reply, "finished") && api_reply_get_count(call->reply, "total") == 0)
        return is_ok;
    return is_ok || error_prefix(error, "only %ju of %ju are known to be done",
                                 api_reply_get_count(call->reply, "done"), api_reply_get_count(call->reply, "total"));
}

bool task_client_run(const struct invocation *invocation, struct api_client_call *call, const char *count_path,
                     const char *noun, const char *result_text, struct error *error)
{
    const struct webrctl_options *options = &invocation->options;
    task_client_set_scope(call, options);
    if (!api_client_post(invocation->remote, call, error) || !wait_for_task(invocation->remote, call, error))
        return false;
    uintmax_t count = api_reply_get_count(call->reply, count_path);
    if (options->json)
        printf("%.*s\n", SPAN_PRINT(call->reply));
    else if (options->dry_run)
        printf("%ju %s%s would be %s. Nothing was changed.\n", count, noun, PRINTOUT_PLURAL(count), result_text);
    else
        printf("%ju %s%s %s.\n", count, noun, PRINTOUT_PLURAL(count), result_text);
    return true;
}
