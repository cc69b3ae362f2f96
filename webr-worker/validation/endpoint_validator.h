/* endpoint_validator.h: Repeats the Event Grid or CloudEvents validation handshake with each endpoint that has
 * `validate: true`, until it passes. The result is stored for as long as the URL is unchanged. */
#pragma once

#include "webr-worker/delivery/worker_context.h"

struct endpoint_validator;

/* `changed` is called when a subscription's block reason is cleared or changes. */
struct endpoint_validator *endpoint_validator_create(struct worker_context *worker, void (*changed)(void *context),
                                                     void *context);
/* Accepts NULL. */
void endpoint_validator_destroy(struct endpoint_validator *validator);

/* Returns NULL if `subscription` may be sent events. Otherwise returns why, and starts its handshake if needed. */
const char *endpoint_validator_block_reason(struct endpoint_validator *validator,
                                            const struct subscription *subscription);
/* Handles a fetch of a validationUrl. */
void endpoint_validator_confirm(struct endpoint_validator *validator, struct span label, struct span code);
/* Retries every pending handshake now, unless its request is in flight. */
void endpoint_validator_retry(struct endpoint_validator *validator);
