#include "common/core/registry/reload.h"

static bool is_same_text(const char *a, const char *b)
{
    return span_equals(span_of(a), span_of(b));
}

static bool is_same_node(const struct broker_node *a, const struct broker_node *b)
{
    return is_same_text(a->host, b->host) && a->port == b->port && is_same_text(a->vhost, b->vhost) &&
           is_same_text(a->user, b->user) && is_same_text(a->password, b->password) && a->has_user == b->has_user &&
           a->is_tls == b->is_tls;
}

static bool is_same_broker(const struct broker *a, const struct broker *b)
{
    bool is_same = is_same_text(a->name, b->name) && a->node_count == b->node_count &&
                   a->heartbeat_s == b->heartbeat_s && a->is_raw == b->is_raw &&
                   is_same_text(a->exchange_name, b->exchange_name) &&
                   is_same_text(a->exchange_type, b->exchange_type) && is_same_text(a->tls.ca, b->tls.ca) &&
                   is_same_text(a->tls.cert, b->tls.cert) && is_same_text(a->tls.key, b->tls.key) &&
                   a->tls.is_unverified == b->tls.is_unverified;
    for (size_t i = 0; is_same && i < a->node_count; i++)
        is_same = is_same_node(&a->nodes[i], &b->nodes[i]);
    return is_same;
}

static const char *get_restart_reason(const struct model *current, const struct model *next)
{
    if (current->is_suite != next->is_suite)
        return next->is_suite ? "it now has more than brokers and gerrits" : "it now has only brokers and gerrits";
    if (!is_same_text(current->settings.state_dir, next->settings.state_dir))
        return "state_dir has changed";
    bool is_same = current->broker_count == next->broker_count;
    for (size_t i = 0; is_same && i < next->broker_count; i++)
        is_same = is_same_broker(&current->brokers[i], &next->brokers[i]);
    return is_same ? nullptr : "the brokers have changed";
}

bool reload_is_possible(const struct model *current, const struct model *next, struct error *error)
{
    const char *cause = get_restart_reason(current, next);
    return !cause || error_set(error, "%s: %s, which needs a restart", next->path, cause);
}
