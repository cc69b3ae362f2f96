/* router.h: Decides which subscriptions receive an event. No I/O. */
#pragma once

#include "common/core/config/model.h"
#include "common/core/event/event.h"
#include "common/core/filter/filter.h"
#include "common/lib/base/buffer.h"

struct router;

/* Holds a reference to the model, and indexes it by event name and by the equalities in its filters. */
struct router *router_create(const struct model *model);
/* Accepts NULL. */
void router_destroy(struct router *router);

struct route_match {
    const struct subscription *subscription; /* for a QUEUE event, the first active member of the group */
    const struct destination *destination;   /* NULL for a SYNC event */
    struct span route;                       /* the subscription's label, or the group's name */
    const char *failure;                     /* why filter evaluation failed, or NULL */
    /* Set if the filters exceeded their quota, leaving the match to match_result_evaluate_deferred. Never for SYNC. */
    const char *deferred_filters;
};

/* Returns the number of matching active subscriptions (or groups). `*matches` is in model order and valid until the
 * next call. The event's kind comes from its name in the model; an unregistered name is a TOPIC. */
size_t router_match(struct router *router, const struct event *event, const struct route_match **matches);

/* Whether `subscription`, in model->subscriptions, receives `event`. If not, appends why: inactive, another event or
 * publisher, or a filter that is not true or fails. No quota applies. The last router_match result stays valid. */
bool router_explain(struct router *router, const struct subscription *subscription, const struct event *event,
                    struct buffer *reason);
/* As router_explain, for any subscription or edited copy. FILTER_FAILED means a dead letter. Never FILTER_NULL. */
enum filter_result router_test_subscription(struct router *router, const struct subscription *subscription,
                                            const struct event *event, struct buffer *reason);
