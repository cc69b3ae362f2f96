/* model.h: A validated snapshot of all settings and registrations, with filters compiled and names resolved. A model is
 * immutable: a reload or a registration builds a new one. Code that keeps a pointer into a model beyond the current
 * callback must hold a reference. Unset strings are NULL unless a default is documented. */
#pragma once

#include "common/core/config/brokers.h"
#include "common/core/config/routing.h"
#include "common/core/config/settings.h"
#include "common/lib/base/span.h"

struct model {
    const char *path; /* of the configuration file */
    /* False for a file with only brokers and Gerrits; then only exchanges are declared and used. */
    bool is_suite;
    uint64_t registry_version; /* of the included registrations; 0 for none */
    struct settings settings;

    const struct broker *brokers; /* at least one; the first hosts the suite's own queues */
    size_t broker_count;
    const struct gerrit *gerrits;
    size_t gerrit_count;

    const struct event_type *event_types;
    size_t event_type_count;
    const struct publisher *publishers;
    size_t publisher_count;
    const struct subscriber *subscribers;
    size_t subscriber_count;
    const struct subscription *subscriptions; /* of all subscribers, in order */
    size_t subscription_count;
    const struct destination *destinations; /* one per subscriber and per QUEUE group */
    size_t destination_count;
    const struct named_script *scripts;
    size_t script_count;
    const struct endpoint *endpoints;
    size_t endpoint_count;
};

const struct model *model_retain(const struct model *model);
/* Accepts NULL. */
void model_release(const struct model *model);

/* Each takes constant time and returns NULL for an unknown name. */
const struct event_type *model_find_event_type(const struct model *model, struct span name); /* case-insensitive */
const struct publisher *model_find_publisher(const struct model *model, struct span name_or_id);
const struct subscriber *model_find_subscriber(const struct model *model, struct span name);
const struct subscription *model_find_subscription(const struct model *model, struct span label);
const struct destination *model_find_destination(const struct model *model, struct span name);
const struct endpoint *model_find_endpoint(const struct model *model, struct span name);
