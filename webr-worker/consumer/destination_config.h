/* destination_config.h: A destination's current settings and subscriptions. Earlier subscriptions are stored, so its
 * backlog is processed even after its removal, a filter edit that renames its QUEUE group, or a change to TOPIC. */
#pragma once

#include "webr-worker/delivery/worker_context.h"

struct destination_config {
    const struct model *model;
    bool is_retired; /* removed from the model */
    bool is_group, is_paused, is_ordered;
    const struct filter *order_by;
    size_t concurrency;
    const struct subscription **members; /* the subscriber's subscriptions, or the group's members */
    size_t member_count;
};

struct destination_config destination_config_load(struct worker_context *worker, struct span destination);
void destination_config_free(struct destination_config *config);

/* Whether `config` and `other` assign events to the same lanes. */
bool destination_config_has_same_lanes(const struct destination_config *config, const struct destination_config *other);
/* Whether `route`, which the model lacks, was in an earlier model. If not, this worker's configuration may be stale. */
bool destination_config_had_route(const struct worker_context *worker, struct span destination, struct span route);
