#include "common/core/config/address_types.h"

#include <arpa/inet.h>
#include <pwd.h>
#include <unistd.h>

#include "common/core/config/brokers.h"
#include "common/core/config/decoder.h"
#include "common/core/config/routing.h"
#include "common/core/config/uri.h"
#include "common/lib/base/memory.h"
#include "common/lib/json/json.h"

enum { AMQP_PORT = 5672, AMQPS_PORT = 5671, GERRIT_PORT = 29418, MAX_PORT = 65535, MAX_QUEUE_NAME_SIZE = 255 };

static const char *copy_trimmed_text(const struct setting_value *value)
{
    return arena_copy(value->decoder->arena, span_trim(span_of(value->text)));
}

static bool parse_url(const struct setting_value *value, const char *text, const char *schemes, struct uri *url)
{
    struct error cause;
    return uri_parse(url, text, schemes, value->decoder->arena, &cause) ||
           node_fail(value->node, value->decoder->error, "%s", cause.text);
}

static const char *make_display_url(const struct setting_value *value, struct span unexpanded)
{
    struct buffer display = {};
    uri_add_without_secrets(&display, span_trim(unexpanded));
    return decoder_move_to_arena(value->decoder, &display);
}

static void format_url(struct buffer *out, const struct setting *, const struct node *node)
{
    AUTO_BUFFER display = {};
    uri_add_without_secrets(&display, span_of(node->text));
    json_add_string(out, buffer_span(&display));
}

static bool read_url(const struct setting_value *value)
{
    struct address *address = value->field;
    *address = (struct address){copy_trimmed_text(value), make_display_url(value, span_of(value->node->text))};
    return parse_url(value, address->url, "http https", &(struct uri){});
}

static bool read_url_text(const struct setting_value *value)
{
    const char **text = value->field;
    *text = copy_trimmed_text(value);
    return parse_url(value, *text, "http https", &(struct uri){});
}

static bool read_proxy_url(const struct setting_value *value)
{
    const char **text = value->field;
    *text = copy_trimmed_text(value);
    return parse_url(value, *text, "http https socks5 socks5h", &(struct uri){});
}

/* Removes a METHOD: prefix from `text` and returns the method, or "POST" if there is no prefix. */
static const char *consume_method(struct span *text)
{
    static const char *const methods[] = {"POST", "PUT", "PATCH", "DELETE", "GET"};
    struct span rest = *text;
    struct span prefix = span_trim(span_split(&rest, ':'));
    for (size_t i = 0; rest.data && i < COUNT_OF(methods); i++)
        if (span_equals_any_case(prefix, span_of(methods[i]))) {
            *text = span_trim(rest);
            return methods[i];
        }
    return "POST";
}

static bool check_queue_name(const struct setting_value *value, struct span name)
{
    if (name.size > MAX_QUEUE_NAME_SIZE || strpbrk(name.data, "\r\n"))
        return node_fail(value->node, value->decoder->error, "a queue's name is one line of at most %d bytes",
                         MAX_QUEUE_NAME_SIZE);
    if (span_starts_with_any_case(name, SPAN("webr.")) || span_starts_with_any_case(name, SPAN("amq.")))
        return node_fail(value->node, value->decoder->error,
                         "queues named webr.* and amq.* are reserved; choose another name");
    return true;
}

static bool read_builtin_target(const struct setting_value *value, struct span scheme, bool takes_name)
{
    struct subscription *subscription = value->field;
    struct span name = span_after(span_of(subscription->address.url), scheme.size);
    if (takes_name != (name.size > 0))
        return node_fail(value->node, value->decoder->error, "write %s%s", scheme.data,
                         takes_name ? "NAME, with the name" : " with nothing after it");
    if (subscription->target != TARGET_QUEUE)
        return true;
    subscription->queue = name.data;
    return check_queue_name(value, name);
}

static bool read_target(const struct setting_value *value)
{
    static const char *const schemes[] = {[TARGET_RESPONSE_SCRIPT] = "webr://",
                                          [TARGET_ORCHESTRATION] = "orch://",
                                          [TARGET_QUEUE] = "queue://",
                                          [TARGET_PULL] = "pull://"};
    struct subscription *subscription = value->field;
    struct span text = span_trim(span_of(value->text)), unexpanded = span_of(value->node->text);
    subscription->method = consume_method(&text);
    consume_method(&unexpanded);
    subscription->address =
        (struct address){arena_copy(value->decoder->arena, text), make_display_url(value, unexpanded)};
    for (enum target target = TARGET_RESPONSE_SCRIPT; target < COUNT_OF(schemes); target++)
        if (span_starts_with_any_case(text, span_of(schemes[target]))) {
            subscription->target = target;
            return read_builtin_target(value, span_of(schemes[target]),
                                       target == TARGET_ORCHESTRATION || target == TARGET_QUEUE);
        }
    if (!span_starts_with_any_case(text, SPAN("http")))
        return node_fail(value->node, value->decoder->error,
                         "not a URL that can be delivered to; start it with http:// or https:// (after PUT:, PATCH:, "
                         "DELETE: or GET:, if need be), or with webr://, orch://, queue:// or pull://");
    return parse_url(value, subscription->address.url, "http https", &(struct uri){});
}

/* Returns the user, host, port and path of `uri` that came from ${...}, not from `unexpanded`, and so may be secret. */
static struct string_list collect_redacted_words(const struct uri *uri, const char *unexpanded, struct arena *arena)
{
    if (!strstr(unexpanded, "${"))
        return (struct string_list){};
    AUTO_BUFFER port = {}, known_host = {}; /* known_hosts has host names in lower case */
    if (uri->port)
        buffer_format(&port, "%d", uri->port);
    buffer_add_lower_case(&known_host, span_of(uri->host));
    const char *parts[] = {uri->host, buffer_text(&known_host), uri->path + 1, uri->user, buffer_text(&port)};
    const char **hidden = arena_new(arena, sizeof parts);
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i] && *parts[i] && strcmp(parts[i], "/") != 0 && !redact_has_word(unexpanded, parts[i]))
            hidden[count++] = arena_copy(arena, span_of(parts[i]));
    return (struct string_list){hidden, count};
}

static bool read_amqp_uri(const struct setting_value *value)
{
    struct uri url = {};
    const char *text = copy_trimmed_text(value);
    if (!parse_url(value, text, "amqp amqps", &url))
        return false;
    if (url.query || url.fragment || (!url.user && strchr(text, '@')))
        return node_fail(value->node, value->decoder->error,
                         "expected amqp://USER:PASSWORD@HOST:PORT/VHOST; percent-encode any / ? # or @ in a password, "
                         "and set heartbeat and tls beside the URI, not in a query");
    bool is_tls = strcmp(url.scheme, "amqps") == 0;
    int default_port = is_tls ? AMQPS_PORT : AMQP_PORT;
    *(struct broker_node *)value->field = (struct broker_node){
        .host = url.host,
        .port = url.port ? url.port : default_port,
        .vhost = url.path[1] ? url.path + 1 : "/",
        .user = url.user ? url.user : "guest",
        .password = url.password ? url.password : "guest",
        .has_user = url.user != nullptr,
        .is_tls = is_tls,
        .display_url = make_display_url(value, span_of(value->node->text)),
        .redacted_words = collect_redacted_words(&url, value->node->text, value->decoder->arena),
    };
    return true;
}

static bool read_ssh_uri(const struct setting_value *value)
{
    struct gerrit *gerrit = value->field;
    struct uri url = {};
    if (!parse_url(value, copy_trimmed_text(value), "ssh", &url))
        return false;
    /* The user defaults to the local account, as in ssh and the original gerouter. */
    const struct passwd *account = url.user ? nullptr : getpwuid(geteuid());
    gerrit->user = account ? arena_copy(value->decoder->arena, span_of(account->pw_name)) : url.user;
    if (!gerrit->user || !*gerrit->user || url.password)
        return node_fail(value->node, value->decoder->error,
                         "takes a user and no password, since Gerrit requires SSH keys; write ssh://USER@HOST:29418");
    gerrit->host = url.host;
    gerrit->port = url.port ? url.port : GERRIT_PORT;
    gerrit->redacted_words = collect_redacted_words(&url, value->node->text, value->decoder->arena);
    return true;
}

bool address_parse_listener(struct listener_options *listener, const char *text, struct arena *arena,
                            struct error *error)
{
    const char *colon = strrchr(text, ':');
    struct span host = colon ? span_between(text, colon) : SPAN("127.0.0.1");
    bool has_brackets = span_starts_with(host, SPAN("[")) && span_ends_with(host, SPAN("]"));
    if (has_brackets)
        host = (struct span){host.data + 1, host.size - 2};
    listener->host = host.size && *host.data != '*' ? arena_copy(arena, host) : "0.0.0.0";
    uint64_t port = 0;
    if (!span_to_unsigned(span_of(colon ? colon + 1 : text), &port) || !port || port > MAX_PORT ||
        strpbrk(listener->host, has_brackets ? "/@[] " : "/@[] :"))
        return error_set(error,
                         "expected HOST:PORT with a port from 1 to 65535, such as \"127.0.0.1:3000\" or \"[::]:3000\"");
    listener->port = (int)port;
    return true;
}

static bool read_listen(const struct setting_value *value)
{
    struct error cause;
    return address_parse_listener(value->field, copy_trimmed_text(value), value->decoder->arena, &cause) ||
           node_fail(value->node, value->decoder->error, "%s", cause.text);
}

static bool read_network(const struct setting_value *value)
{
    const char *text = copy_trimmed_text(value);
    struct span prefix = span_of(text);
    const char *address = arena_copy(value->decoder->arena, span_split(&prefix, '/'));
    bool is_v6 = strchr(address, ':') != nullptr;
    struct in6_addr parsed;
    uint64_t bits = 0;
    if (inet_pton(is_v6 ? AF_INET6 : AF_INET, address, &parsed) != 1 ||
        (prefix.data && !span_to_unsigned(prefix, &bits)) || bits > (is_v6 ? 128 : 32))
        return node_fail(value->node, value->decoder->error,
                         "\"%s\" is not an IP address or range; write one like 10.0.0.7 or 10.0.0.0/8",
                         value->node->text);
    *(const char **)value->field = text;
    return true;
}

const struct value_type type_url = {"URL", read_url, format_url, .is_url = true};
const struct value_type type_url_text = {"URL", read_url_text, format_url, sizeof(const char *), .is_url = true};
const struct value_type type_proxy_url = {"URL", read_proxy_url, format_url, .is_url = true};
const struct value_type type_target = {"URL", read_target, format_url, .is_url = true};
const struct value_type type_amqp_uri = {"URL", read_amqp_uri, format_url, sizeof(struct broker_node), .is_url = true};
const struct value_type type_ssh_uri = {"URL", read_ssh_uri, format_url, .is_url = true};
const struct value_type type_listen = {"address", .read = read_listen};
const struct value_type type_network = {"address", read_network, .item_size = sizeof(const char *)};
