#include "webr-dispatch/api/drained_destinations.h"

#include "webr-dispatch/api/operations_api.h"

void drained_destinations_collect(struct drained_destinations *drained, struct operations *ops)
{
    /* After a crash, the history may have events that are still in webr.dispatch and have yet to be routed again. */
    if (!dispatcher_is_healthy(ops->dispatcher))
        return;
    MAP_FOREACH (const struct destination_status, status, &ops->status_table->destinations)
        if (status->backlog == 0 && dispatcher_is_idle(ops->dispatcher, MAP_KEY_OF(status)))
            map_put(&drained->names, MAP_KEY_OF(status), drained);
}

void drained_destinations_free(struct drained_destinations *drained)
{
    map_free(&drained->names, nullptr);
}

void drained_destinations_apply(const struct drained_destinations *drained, struct event_outcome *outcome)
{
    struct delivery_outcome *delivery;
    for (size_t i = 0; (delivery = fifo_at(&outcome->deliveries, i)); i++)
        if ((delivery->state == DELIVERY_STATE_WAITING || delivery->state == DELIVERY_STATE_RETRYING) &&
            map_get(&drained->names, delivery->destination))
            delivery->state = DELIVERY_STATE_UNKNOWN;
}
