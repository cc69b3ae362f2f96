/* broker_tables.c: Setting tables for brokers, Gerrit servers and client-side TLS. */
#include "common/core/config/address_types.h"
#include "common/core/config/decoder.h"
#include "common/core/config/number_types.h"
#include "common/core/config/parsed_entries.h"
#include "common/core/config/text_types.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"

enum { AMQP_NAME_SIZE = 255 };

#define BROKER(member) FIELD(struct parsed_broker, broker.member)
#define GERRIT(member) FIELD(struct parsed_gerrit, gerrit.member)

static bool finish_tls(const struct setting_decoder *decoder, const struct node *node, void *fields)
{
    struct tls_options *tls = fields;
    if (tls->key && !tls->cert)
        return node_fail(node, decoder->error, "key is set without its certificate; add cert");
    tls->key = tls->key ? tls->key : tls->cert;
    return true;
}

static const struct setting tls_settings[] = {
    {"ca", &type_path, FIELD(struct tls_options, ca),
     "A PEM file of the certificate authorities to trust instead of the system's", .flags = SETTING_FILE_ONLY},
    {"cert", &type_path, FIELD(struct tls_options, cert), "The client certificate, in PEM", .flags = SETTING_FILE_ONLY},
    {"key", &type_path, FIELD(struct tls_options, key),
     "The client certificate's private key, unless the `cert` file contains it", .flags = SETTING_FILE_ONLY},
    {"verify", &type_boolean, FIELD(struct tls_options, is_unverified), "Whether the server's certificate is verified",
     .default_value = "true", .min = true, .max = false},
    {},
};
const struct setting_table tls_table = {"tls", tls_settings, .finish = finish_tls};

static bool finish_exchange(const struct setting_decoder *decoder, const struct node *node, void *fields)
{
    const struct parsed_broker *parsed = fields;
    return !span_starts_with(span_of(parsed->broker.exchange_name), SPAN("webr.")) ||
           node_fail(node_get_member_or_map(node, "name"), decoder->error,
                     "exchanges named webr.* are reserved; choose another name");
}

static const struct setting exchange_settings[] = {
    {"name", &type_line, BROKER(exchange_name), "The name of the exchange, which is declared durable",
     SETTING_SHORTHAND, "gerrit.event", .max = AMQP_NAME_SIZE},
    {"type", &type_word, BROKER(exchange_type),
     "The AMQP exchange type, which decides how events reach other consumers' queues", .default_value = "topic",
     CHOICES("topic", "direct", "fanout")},
    {},
};
static const struct setting_table exchange_table = {"an exchange", exchange_settings, .finish = finish_exchange};

static bool finish_broker(const struct setting_decoder *decoder, const struct node *node, void *fields)
{
    struct parsed_broker *parsed = fields;
    struct broker *broker = &parsed->broker;
    broker->name = parsed->entry.identity.name;
    broker->heartbeat_s = (int)((parsed->heartbeat_ms + SECOND_MS - 1) / SECOND_MS);
    for (size_t i = 0; i < broker->node_count; i++)
        if ((broker->tls.ca || broker->tls.cert) && !broker->nodes[i].is_tls)
            return node_fail(node_get_item(node_get_member_or_map(node, "uri"), i), decoder->error,
                             "amqp:// is not encrypted, though tls is set; write amqps://, or remove tls");
    return true;
}

static const struct setting broker_settings[] = {
    {"name", &type_name, FIELD(struct config_entry, identity.name), "The name that a Gerrit's `broker` key refers to",
     .flags = SETTING_REQUIRED},
    {"uri", &type_amqp_uri, BROKER(nodes),
     "`amqp://USER:PASSWORD@HOST:PORT/VHOST` or `amqps://...`; one URI for each cluster node",
     .flags = SETTING_LIST | SETTING_REQUIRED},
    {"mode", &type_choice, BROKER(is_raw), "`normal` appends the member `provider` to JSON events, and `raw` omits it",
     .default_value = "normal", CHOICES("normal", "raw")},
    {"exchange", &type_section, SAME_STRUCT, "The exchange that Gerrit events are published to",
     .table = &exchange_table},
    {"heartbeat", &type_duration, FIELD(struct parsed_broker, heartbeat_ms),
     "The AMQP heartbeat interval. A connection that is silent for 1.5 intervals is closed", .default_value = "5s",
     .min = SECOND_MS, .max = HOUR_MS},
    {"tls", &type_section, BROKER(tls), "TLS options for `amqps://` URIs", .table = &tls_table},
    {},
};
const struct setting_table broker_table = {"a broker", broker_settings, sizeof(struct parsed_broker), finish_broker};

static bool finish_events_log(const struct setting_decoder *decoder, const struct node *node, void *fields)
{
    const struct events_log *log = fields;
    return !log->user == !log->password ||
           node_fail(node, decoder->error, "needs both user and password (the account's HTTP password); add the other");
}

static const struct setting events_log_settings[] = {
    {"url", &type_url, FIELD(struct events_log, base), .help = "Gerrit's base URL; by default, `weburl`"},
    {"user", &type_line, FIELD(struct events_log, user), .help = "A Gerrit account that may read the events"},
    {"password", &type_line, FIELD(struct events_log, password), "The account's HTTP password",
     .flags = SETTING_SECRET},
    {"check_after", &type_duration, FIELD(struct events_log, check_after_ms),
     "The idle time after which gerouter asks the plugin whether the stream has missed events", .default_value = "60s",
     .min = 100, .max = DAY_MS},
    {"tls", &type_section, FIELD(struct events_log, tls), "TLS options for an `https://` URL", .table = &tls_table},
    {},
};
static const struct setting_table events_log_table = {"events_log", events_log_settings, .finish = finish_events_log};

static bool is_valid_key_template(const char *key)
{
    static const char *const fields[] = {"{type}", "{project}", "{branch}"};
    while ((key = strpbrk(key, "{}"))) {
        size_t i = 0;
        while (i < COUNT_OF(fields) && !span_starts_with(span_of(key), span_of(fields[i])))
            i++;
        if (i == COUNT_OF(fields))
            return false;
        key += strlen(fields[i]);
    }
    return true;
}

static bool finish_gerrit(const struct setting_decoder *decoder, const struct node *node, void *fields)
{
    struct parsed_gerrit *parsed = fields;
    struct gerrit *gerrit = &parsed->gerrit;
    gerrit->name = parsed->entry.identity.name;
    gerrit->weburl = parsed->weburl.url;
    /* Accept the Gerrit. prefix here too, because subscriptions use it (Gerrit.change-merged). */
    const char **types = (const char **)gerrit->event_types.items;
    for (size_t i = 0; i < gerrit->event_types.count; i++)
        types[i] += event_name_has_gerrit_prefix(span_of(types[i])) ? strlen("Gerrit.") : 0;
    if (!gerrit->routing_key) {
        struct buffer key = {};
        buffer_format(&key, "gerrit.event.%s", gerrit->name);
        gerrit->routing_key = decoder_move_to_arena(decoder, &key);
    } else if (!is_valid_key_template(gerrit->routing_key)) {
        return node_fail(node_get_member_or_map(node, "routing_key"), decoder->error,
                         "unknown field in braces; use {type}, {project} or {branch}");
    }
    const struct node *log = node_get_member(node, "events_log");
    if (!log || log->kind != NODE_MAP || gerrit->events_log.base.url)
        return true;
    gerrit->events_log.base = parsed->weburl;
    return gerrit->weburl || node_fail(log, decoder->error, "has no base URL; add its url, or the Gerrit's weburl");
}

static const struct setting gerrit_settings[] = {
    {"name", &type_name, FIELD(struct config_entry, identity.name),
     "The publisher name of this Gerrit's events, also sent as `provider.name`", .flags = SETTING_REQUIRED},
    {"uri", &type_ssh_uri, FIELD(struct parsed_gerrit, gerrit),
     "`ssh://USER@HOST:PORT`; by default, the user that runs gerouter and port 29418", .flags = SETTING_REQUIRED},
    {"weburl", &type_url, FIELD(struct parsed_gerrit, weburl),
     .help = "The URL of Gerrit's web interface, sent as `provider.url`"},
    {"ssh_keys", &type_path, GERRIT(ssh_keys),
     "Private key files, tried in order; by default, ssh-agent and the standard keys in `~/.ssh`",
     .flags = SETTING_LIST},
    {"passphrase", &type_text, GERRIT(passphrase), "The passphrase of the private keys", .flags = SETTING_SECRET},
    {"known_hosts", &type_path, GERRIT(known_hosts),
     .help = "The host key file; by default, OpenSSH's. An unknown host's key is pinned on first use, and a changed "
             "key is rejected"},
    {"receive_timeout", &type_duration, GERRIT(receive_timeout_ms),
     "gerouter reconnects after this long without data or a keepalive response", .default_value = "60s", .min = 100,
     .max = DAY_MS},
    {"broker", &type_name, FIELD(struct parsed_gerrit, broker),
     .help = "The broker that this Gerrit's events are published to; by default, the first broker"},
    {"routing_key", &type_line, GERRIT(routing_key),
     "The AMQP routing key, which may contain `{type}`, `{project}` and `{branch}`; by default, `gerrit.event.NAME`",
     .max = AMQP_NAME_SIZE},
    {"app_id", &type_line, GERRIT(app_id), "The AMQP `app_id` property. Jenkins requires `gerrit`",
     .default_value = "gerouter", .max = AMQP_NAME_SIZE},
    {"events", &type_event_name, GERRIT(event_types),
     "The Gerrit event types to publish, such as `change-merged`; by default, all", .flags = SETTING_LIST},
    {"events_log", &type_section, GERRIT(events_log), "Fetches missed events from Gerrit's events-log plugin",
     .table = &events_log_table},
    {},
};
const struct setting_table gerrit_table = {"a Gerrit", gerrit_settings, sizeof(struct parsed_gerrit), finish_gerrit};
