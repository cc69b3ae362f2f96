/* subscriptions.h: Adds subscriptions to a model builder: resolves and validates them, and forms QUEUE groups. */
#pragma once

#include "common/core/config/model_builder.h"

/* `entry` is the first member of a struct parsed_subscription. */
bool subscriptions_add(struct model_builder *builder, const struct config_entry *entry);
/* Call after the last subscriptions_add. Fills in each subscriber's subscriptions and each group's members. */
void subscriptions_sort_by_subscriber(struct model_builder *builder);
