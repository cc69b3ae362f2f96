/* command_check.c: summarizes a valid configuration file, and warns about settings that look unintended. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "common/core/event/pattern.h"
#include "common/lib/base/memory.h"
#include "common/lib/document/spelling_suggestion.h"
#include "webrctl/command.h"

static void print_counts(const struct model *model)
{
    const struct {
        size_t count;
        const char *noun;
    } parts[] = {
        {model->broker_count, "broker"},         {model->gerrit_count, "Gerrit"},
        {model->event_type_count, "event"},      {model->publisher_count, "publisher"},
        {model->subscriber_count, "subscriber"}, {model->subscription_count, "subscription"},
        {model->script_count, "script"},         {model->endpoint_count, "endpoint"},
    };
    printf("%s is valid", model->path);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i].count)
            printf("%s%zu %s%s", i ? ", " : ": ", parts[i].count, parts[i].noun, parts[i].count == 1 ? "" : "s");
    putchar('\n');
}

static void print_listener(const char *name, const struct listener_options *listener)
{
    if (!listener->host)
        return;
    AUTO_BUFFER url = {};
    settings_add_listener_url(&url, listener);
    printf("  %-7s %s\n", name, buffer_text(&url));
}

/* Not an error: the program that needs the file may run on another machine, or as another user. */
static void check_file(const char *owner, const char *key, const char *path)
{
    if (path && access(path, R_OK) != 0)
        fprintf(stderr, "warning: %s: the file of tls.%s cannot be read here: %s\n", owner, key, strerror(errno));
}

static void check_listener(const char *owner, const struct listener_options *listener)
{
    check_file(owner, "cert", listener->tls_cert);
    check_file(owner, "key", listener->tls_key);
}

static void check_client(const char *owner, const struct tls_options *tls)
{
    check_file(owner, "ca", tls->ca);
    check_file(owner, "cert", tls->cert);
    check_file(owner, "key", tls->key == tls->cert ? nullptr : tls->key);
    if (tls->is_unverified)
        fprintf(stderr, "warning: %s: with verify: false, anyone can pose as the server; prefer tls.ca\n", owner);
}

/* Plugins add event types, so any type is allowed; but a near match of a built-in type is probably a typo. */
static void check_gerrit_types(const struct subscription *subscription)
{
    static const char *const types[] = {
        "assignee-changed", "batch-ref-updated",     "change-abandoned", "change-deleted",       "change-merged",
        "change-restored",  "comment-added",         "draft-published",  "hashtags-changed",     "merge-failed",
        "patchset-created", "private-state-changed", "project-created",  "project-head-updated", "ref-replicated",
        "ref-updated",      "reviewer-added",        "reviewer-deleted", "topic-changed",        "vote-deleted",
        "wip-state-changed"};
    for (size_t i = 0; i < subscription->events.count; i++) {
        const char *name = subscription->events.items[i];
        if (!event_name_has_gerrit_prefix(span_of(name)) || pattern_has_wildcard(span_of(name)))
            continue;
        struct spelling_suggestion suggestion = {.written = name + strlen("Gerrit.")};
        for (size_t j = 0; j < COUNT_OF(types); j++)
            spelling_suggestion_add_candidate(&suggestion, types[j]);
        if (suggestion.name && suggestion.distance)
            fprintf(stderr, "warning: %s: unless a plugin sends %s, did you mean Gerrit.%s?\n", subscription->label,
                    name, suggestion.name);
    }
}

static void print_warnings(const struct model *model)
{
    check_listener("ingest", &model->settings.ingest.listener);
    check_listener("admin", &model->settings.admin.listener);
    check_listener("worker", &model->settings.worker.listener);
    for (size_t i = 0; i < model->broker_count; i++)
        check_client(model->brokers[i].name, &model->brokers[i].tls);
    for (size_t i = 0; i < model->gerrit_count; i++)
        check_client(model->gerrits[i].name, &model->gerrits[i].events_log.tls);
    for (size_t i = 0; i < model->subscriber_count; i++)
        check_client(model->subscribers[i].identity.name, &model->subscribers[i].tls);
    for (size_t i = 0; i < model->endpoint_count; i++)
        check_client(model->endpoints[i].identity.name, &model->endpoints[i].tls);
    for (size_t i = 0; i < model->subscription_count; i++)
        check_gerrit_types(&model->subscriptions[i]);
    if (model->is_suite && !model->settings.admin.account_count)
        fputs("warning: admin has no password, so nobody can log in to the API or the console\n", stderr);
}

static bool run_check(const struct invocation *invocation, struct error *)
{
    const struct model *model = invocation->model;
    print_warnings(model);
    print_counts(model);
    printf("  %-7s %s\n", "state", model->settings.state_dir);
    if (model->is_suite) {
        print_listener("ingest", &model->settings.ingest.listener);
        print_listener("admin", &model->settings.admin.listener);
        print_listener("worker", &model->settings.worker.listener);
    }
    return true;
}

const struct command command_check = {"check", "", "validate the file, its filters and its scripts, offline",
                                      .run = run_check};
