#include "webrctl/daemon_status.h"

#include <stdio.h>

#include "common/core/daemon/report.h"
#include "common/lib/base/clock.h"
#include "webrctl/api_reply.h"
#include "webrctl/printout.h"
#include "webrctl/status_advice.h"

enum { POLL_INTERVAL_MS = 200 };

static void add_last_reload(struct buffer *out, struct span daemon, const char *path)
{
    if (api_reply_has(daemon, "last_reload.error"))
        buffer_add_text(out, "failed ");
    api_reply_add_time(out, daemon, path);
}

const struct text_table_column daemon_status_columns[] = {
    {"DAEMON", "name", nullptr},
    {"HOST", "host", nullptr},
    {"ID", "id", nullptr},
    {"STATE", "state", nullptr},
    {"CONFIG", "config_digest", nullptr},
    {"LAST RELOAD", "last_reload.time", add_last_reload},
    {},
};

static bool is_heartbeat_awaited(struct span status)
{
    API_REPLY_FOREACH (daemon, status, "daemons")
        if (api_reply_is(daemon, "state", "unknown"))
            return api_reply_has(status, "broker.up") && api_reply_has(status, "dispatching");
    return false;
}

bool daemon_status_fetch(struct remote *remote, struct api_client_call *call, struct error *error)
{
    int64_t deadline_ms = clock_get_steady_ms() + HEARTBEAT_INTERVAL_MS + SECOND_MS;
    while (api_client_get(remote, call, error)) {
        if (!is_heartbeat_awaited(call->reply) || clock_get_steady_ms() >= deadline_ms)
            return true;
        uv_sleep(POLL_INTERVAL_MS);
    }
    return false;
}

static bool print_daemon_advice(const struct invocation *invocation, struct span daemon, struct arena *texts)
{
    const char *name = api_reply_get_text(texts, daemon, "name"), *host = api_reply_get_text(texts, daemon, "host");
    if (api_reply_is(daemon, "state", "silent")) {
        printout_line("Daemon %s on %s has been silent for %ju s: it was killed, hangs, or cannot reach the broker.",
                      name, host, api_reply_get_count(daemon, "heartbeat_age_s"));
        PRINT_HINT(invocation, 2, "If it is retired", "forget", api_reply_get_text(texts, daemon, "id"));
    } else if (api_reply_is(daemon, "state", "unknown")) {
        printout_line("The state of daemon %s on %s is unknown: webr-dispatch has read no recent heartbeat.", name,
                      host);
    }
    if (!api_reply_is(daemon, "state", "running"))
        return !api_reply_is(daemon, "state", "stopped");
    bool needs_attention = api_reply_has(daemon, "last_reload.error");
    if (needs_attention)
        printout_line("The last reload of daemon %s on %s failed: %s", name, host,
                      api_reply_get_text(texts, daemon, "last_reload.error"));
    API_REPLY_FOREACH (problem, daemon, "problems") {
        printout_line("Daemon %s on %s: %s.", name, host, api_reply_get_text(texts, problem, "detail"));
        needs_attention = true;
    }
    return needs_attention;
}

bool daemon_status_print_advice(const struct invocation *invocation, struct span status, struct arena *texts)
{
    bool needs_attention = api_reply_has(status, "config_mismatch");
    if (needs_attention)
        puts("The daemons run on different configurations. Give each the same file, and send it HUP.");
    API_REPLY_FOREACH (daemon, status, "daemons")
        needs_attention |= print_daemon_advice(invocation, daemon, texts);
    return needs_attention;
}

static bool forget_daemon(const struct invocation *invocation, struct error *error)
{
    AUTO_API_CALL(call, "daemons", invocation->words[0]);
    bool is_done = api_client_delete(invocation->remote, &call, error);
    if (is_done)
        printout_line("Daemon %s is forgotten. It is listed again if it sends a heartbeat.", invocation->words[0]);
    return is_done;
}

const struct command command_forget = {"forget",
                                       "ID",
                                       "remove a silent daemon that is retired from the status",
                                       .min_words = 1,
                                       .max_words = 1,
                                       .options = "",
                                       .needs = NEEDS_ADMIN,
                                       .run = forget_daemon};
