/* playground.h: routes a stored or supplied event to one subscription, whose filter and script may be overridden, and
 * dry-runs its delivery. Nothing is sent. */
#pragma once

#include "webr-dispatch/api/operations_api.h"

struct playground;

struct playground *playground_create(struct operations *ops);
/* Accepts NULL. Call after operations_destroy. Runs in progress get no response. */
void playground_destroy(struct playground *playground);
