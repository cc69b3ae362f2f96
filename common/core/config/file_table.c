/* file_table.c: Setting tables for the top level of the configuration file and for the daemons themselves. */
#include <stdlib.h>

#include "common/core/config/address_types.h"
#include "common/core/config/decoder.h"
#include "common/core/config/number_types.h"
#include "common/core/config/parsed_entries.h"
#include "common/core/config/text_types.h"
#include "common/lib/base/clock.h"
#include "common/lib/document/expansion.h"

constexpr int64_t KIB = 1024;
constexpr int64_t MIB = 1024 * KIB;
constexpr int64_t TIB = MIB * MIB;
#define FILE_FIELD(member) FIELD(struct parsed_file, member)

static const char *join_with_commas(const struct setting_decoder *decoder, struct string_list texts)
{
    struct buffer text = {};
    for (size_t i = 0; i < texts.count; i++)
        buffer_format(&text, "%s%s", i ? "," : "", texts.items[i]);
    return texts.count ? decoder_move_to_arena(decoder, &text) : nullptr;
}

static bool finish_listener_tls(const struct setting_decoder *decoder, const struct node *node, void *fields)
{
    const struct listener_options *listener = fields;
    return !listener->tls_cert == !listener->tls_key ||
           node_fail(node, decoder->error, "a listener needs both cert and key; add the other");
}

static const struct setting listener_tls_settings[] = {
    {"cert", &type_path, FIELD(struct listener_options, tls_cert),
     .help = "The server certificate and its chain, in PEM"},
    {"key", &type_path, FIELD(struct listener_options, tls_key), .help = "The certificate's private key, in PEM"},
    {},
};
static const struct setting_table listener_tls_table = {"a listener's tls", listener_tls_settings,
                                                        .finish = finish_listener_tls};

// NOLINTBEGIN(bugprone-macro-parentheses): `listener` names a member
// clang-format off
#define LISTENER_SETTINGS(listener, address, body_size)                                                                \
    {"listen", &type_listen, FILE_FIELD(listener.options), "`HOST:PORT`, or a port on 127.0.0.1",                      \
     SETTING_SHORTHAND, .default_value = (address)},                                                                   \
    {"tls", &type_section, FILE_FIELD(listener.options), "Enables HTTPS", .table = &listener_tls_table},               \
    {"max_body", &type_size, FILE_FIELD(listener.options.max_body),                                                    \
     "The maximum size of a request body", .default_value = (body_size), .min = 1, .max = 15 * MIB},                   \
    {"max_connections", &type_integer, FILE_FIELD(listener.options.max_connections),                                   \
     "The maximum number of open connections", .default_value = "1000", .min = 1, .max = 1000000},                     \
    {"request_timeout", &type_duration, FILE_FIELD(listener.options.request_timeout_ms),                               \
     "The time limit from a request's first byte to its last", .default_value = "30s", .min = 100, .max = HOUR_MS},    \
    {"trusted_proxies", &type_network, FILE_FIELD(listener.trusted_proxies),                                           \
     "The proxy addresses and ranges whose `X-Forwarded-For` header is trusted", .flags = SETTING_LIST}
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

static const struct setting ingest_settings[] = {
    LISTENER_SETTINGS(ingest, "127.0.0.1:3000", "8MiB"),
    {"public_url", &type_url_text, FILE_FIELD(settings.ingest.public_url),
     .help =
         "The external URL of this listener, used in callback and validation URLs; by default, derived from `listen`"},
    {"sync_timeout", &type_duration, FILE_FIELD(settings.ingest.sync_timeout_ms),
     "How long the publisher of a SYNC event waits for the response", .default_value = "10s", .min = 10,
     .max = HOUR_MS},
    {},
};
static const struct setting_table ingest_table = {"ingest", .settings = ingest_settings};

static const struct setting viewer_settings[] = {
    {"user", &type_line, FIELD(struct parsed_viewer, account.user), "The viewer's user name",
     .flags = SETTING_REQUIRED},
    {"password", &type_line, FIELD(struct parsed_viewer, account.password), "The viewer's password",
     .flags = SETTING_REQUIRED | SETTING_SECRET},
    {},
};
static const struct setting_table viewer_table = {"a viewer", viewer_settings,
                                                  .entry_size = sizeof(struct parsed_viewer)};

static bool finish_admin(const struct setting_decoder *decoder, const struct node *node, void *fields)
{
    (void)node;
    struct parsed_file *file = fields;
    const struct parsed_viewer *viewers = file->viewers.items;
    struct account *accounts = arena_new(decoder->arena, (1 + file->viewers.count) * sizeof *accounts);
    size_t count = 0;
    if (file->administrator.password)
        accounts[count++] = file->administrator;
    for (size_t i = 0; i < file->viewers.count; i++) {
        for (size_t j = 0; j < count; j++)
            if (strcmp(accounts[j].user, viewers[i].account.user) == 0)
                return node_fail(viewers[i].entry.node, decoder->error, "duplicate user; give each its own name");
        accounts[count] = viewers[i].account;
        accounts[count++].is_viewer = true;
    }
    file->settings.admin.accounts = accounts;
    file->settings.admin.account_count = count;
    return true;
}

static const struct setting admin_settings[] = {
    LISTENER_SETTINGS(admin, "127.0.0.1:3001", "8MiB"),
    {"user", &type_line, FILE_FIELD(administrator.user), "The administrator's user name", .default_value = "admin"},
    {"password", &type_line, FILE_FIELD(administrator.password),
     "The administrator's password. If it is unset, the administrator cannot log in", .flags = SETTING_SECRET},
    {"viewers", &type_entry, FILE_FIELD(viewers), "Read-only accounts", SETTING_LIST, .table = &viewer_table},
    {},
};
static const struct setting_table admin_table = {"admin", admin_settings, .finish = finish_admin};

static const struct setting worker_settings[] = {
    LISTENER_SETTINGS(worker, nullptr, "64KiB"),
    {"memory", &type_size, FILE_FIELD(settings.worker.memory_budget),
     "The memory for prefetched deliveries. The excess spills to disk", .default_value = "16MiB", .min = KIB,
     .max = TIB},
    {"consumer_timeout", &type_duration, FILE_FIELD(settings.worker.consumer_timeout_ms),
     "The value of RabbitMQ's `consumer_timeout`. Unacknowledged deliveries are requeued before it expires",
     .default_value = "30m", .min = SECOND_MS, .max = 365 * DAY_MS},
    {"script_timeout", &type_duration, FILE_FIELD(settings.worker.script_time_limit_ms),
     "The CPU time limit for one run of a script", .default_value = "1s", .min = 10, .max = HOUR_MS},
    {"script_memory", &type_size, FILE_FIELD(settings.worker.script_memory_limit),
     "The memory limit for one run of a script", .default_value = "64MiB", .min = MIB, .max = TIB},
    {"init_script", &type_code_file, FILE_FIELD(init_script), .help = "A script file that runs before every script"},
    {},
};
static const struct setting_table worker_table = {"worker", .settings = worker_settings};

static const struct setting proxy_settings[] = {
    {"url", &type_proxy_url, FILE_FIELD(settings.proxy.url),
     "The proxy for outgoing HTTP requests; by default, `$http_proxy` and `$https_proxy`", .flags = SETTING_SHORTHAND},
    {"no_proxy", &type_line, FILE_FIELD(no_proxy), "The hosts and domains that bypass the proxy",
     .flags = SETTING_LIST},
    {},
};
static const struct setting_table proxy_table = {"proxy", .settings = proxy_settings};

static const struct setting outbox_settings[] = {
    {"max_size", &type_size, FILE_FIELD(settings.outbox_max_size),
     "The size limit of each outbox. Each Gerrit has one outbox, and so has the ingest listener",
     .default_value = "1GiB", .min = KIB, .max = 64 * TIB},
    {},
};
static const struct setting_table outbox_table = {"outbox", .settings = outbox_settings};

static const struct setting dead_letters_settings[] = {
    {"max_size", &type_size, FILE_FIELD(settings.dead_letters_max_size),
     "The size limit of the copy. Beyond it, a dead letter's body is stored only in the broker",
     .default_value = "256MiB", .min = 1024 * KIB, .max = 64 * TIB},
    {},
};
static const struct setting_table dead_letters_table = {"dead_letters", .settings = dead_letters_settings};

static const struct setting history_settings[] = {
    {"enabled", &type_boolean, FILE_FIELD(settings.history.is_enabled), "Whether events and outcomes are recorded",
     SETTING_SHORTHAND, .default_value = "true"},
    {"max_age", &type_duration, FILE_FIELD(settings.history.max_age_ms), "The age at which records are deleted",
     .default_value = "7d", .min = SECOND_MS, .max = 3650 * DAY_MS},
    {"max_size", &type_size, FILE_FIELD(settings.history.max_size),
     "The size beyond which the oldest records are deleted", .default_value = "2GiB", .min = 64 * KIB, .max = 64 * TIB},
    {},
};
static const struct setting_table history_table = {"history", .settings = history_settings};

static const struct setting log_settings[] = {
    {"format", &type_choice, FILE_FIELD(settings.has_json_logs), "Plain text, or one JSON object per line",
     SETTING_SHORTHAND, "text", CHOICES("text", "json")},
    {},
};
static const struct setting_table log_table = {"log", .settings = log_settings};

static bool find_state_dir(const struct setting_decoder *decoder, const struct node *node, struct settings *settings)
{
    const char *service = getenv("STATE_DIRECTORY"), *user = getenv("XDG_STATE_HOME");
    struct buffer path = {};
    bool is_found = true;
    if (service && *service == '/')
        buffer_add(&path, (struct span){service, strcspn(service, ":")});
    else if (user && *user == '/')
        buffer_format(&path, "%s/webr", user);
    else
        is_found = expansion_add_path(&path, "~/.local/state/webr", decoder->directory, nullptr);
    settings->state_dir = decoder_move_to_arena(decoder, &path);
    return is_found ||
           node_fail(node, decoder->error, "there is no home directory for the default state directory; set state_dir");
}

static const char *make_public_url(const struct setting_decoder *decoder, const struct ingest_settings *ingest)
{
    struct buffer url = {};
    if (ingest->public_url)
        buffer_add_text(&url, ingest->public_url);
    else
        settings_add_listener_url(&url, &ingest->listener);
    while (span_ends_with(buffer_span(&url), SPAN("/")))
        url.size--;
    return decoder_move_to_arena(decoder, &url);
}

static struct listener_options make_listener_options(const struct setting_decoder *decoder,
                                                     const struct parsed_listener *parsed)
{
    struct listener_options options = parsed->options;
    options.trusted_proxies = join_with_commas(decoder, parsed->trusted_proxies);
    return options;
}

static bool finish_file(const struct setting_decoder *decoder, const struct node *node, void *fields)
{
    struct parsed_file *file = fields;
    struct settings *settings = &file->settings;
    settings->ingest.listener = make_listener_options(decoder, &file->ingest);
    settings->admin.listener = make_listener_options(decoder, &file->admin);
    settings->worker.listener = make_listener_options(decoder, &file->worker);
    settings->ingest.public_url = make_public_url(decoder, &settings->ingest);
    settings->proxy.no_proxy = join_with_commas(decoder, file->no_proxy);
    return settings->state_dir || find_state_dir(decoder, node, settings);
}

#define SUITE_LIST (SETTING_LIST | SETTING_SUITE)

static const struct setting file_settings[] = {
    {"state_dir", &type_path, FILE_FIELD(settings.state_dir),
     .help = "The directory for persistent state: outboxes, ledgers and the history; by default, `$STATE_DIRECTORY`, "
             "else `$XDG_STATE_HOME/webr`, else `~/.local/state/webr`"},
    {"log", &type_section, SAME_STRUCT, "The log, which is written to standard error", .table = &log_table},
    {"outbox", &type_section, SAME_STRUCT, "gerouter's on-disk buffer for events that the broker has not confirmed",
     .table = &outbox_table},
    {"proxy", &type_section, SAME_STRUCT, "The proxy for outgoing HTTP requests", .table = &proxy_table},
    {"ingest", &type_section, SAME_STRUCT, "gerouter's HTTP listener, which accepts events from publishers",
     SETTING_SUITE, .table = &ingest_table},
    {"admin", &type_section, SAME_STRUCT, "webr-dispatch's HTTP listener, which serves the API and the console",
     SETTING_SUITE, .table = &admin_table},
    {"worker", &type_section, SAME_STRUCT,
     "webr-worker's limits, and its optional HTTP listener for health checks and metrics", SETTING_SUITE,
     .table = &worker_table},
    {"history", &type_section, SAME_STRUCT, "webr-dispatch's searchable record of events and their outcomes",
     SETTING_SUITE, .table = &history_table},
    {"dead_letters", &type_section, SAME_STRUCT,
     "webr-dispatch's copy of the dead letters (the deliveries that failed permanently)", SETTING_SUITE,
     .table = &dead_letters_table},
    {"brokers", &type_entry, FILE_FIELD(brokers),
     "The RabbitMQ servers, such as `[{name: main, uri: \"amqp://127.0.0.1\"}]`", SETTING_LIST | SETTING_REQUIRED,
     .table = &broker_table},
    {"gerrits", &type_entry, FILE_FIELD(gerrits), "The Gerrit servers to read events from", SETTING_LIST,
     .table = &gerrit_table},
    {"events", &type_entry, FILE_FIELD(events), "The event types that may be published over HTTP", SUITE_LIST,
     .table = &event_table},
    {"publishers", &type_entry, FILE_FIELD(publishers), "The clients that may publish events over HTTP", SUITE_LIST,
     .table = &publisher_table},
    {"subscribers", &type_entry, FILE_FIELD(subscribers), "The receivers of events, each with its subscriptions",
     SUITE_LIST, .table = &subscriber_table},
    {"scripts", &type_entry, FILE_FIELD(scripts), "Stored scripts, for `orch://NAME` and `$include$NAME`", SUITE_LIST,
     .table = &script_table},
    {"endpoints", &type_entry, FILE_FIELD(endpoints), "The HTTP services that scripts may call", SUITE_LIST,
     .table = &endpoint_table},
    {},
};
const struct setting_table file_table = {"the file", file_settings, .finish = finish_file};
