/* admin_listener.h: the admin HTTP listener. Finds each request's route and enforces the route's access level. Serves
 * /login, /logout, /api/v1/session and /openapi.json; other modules add their own routes. */
#pragma once

#include "common/core/registry/live_config.h"
#include "webr-dispatch/admin/admin_call.h"

struct admin_listener;

[[nodiscard]] struct admin_listener *admin_listener_create(uv_loop_t *loop, const struct live_config *live_config,
                                                           struct error *error);
/* Accepts NULL. Frees pending calls without responding. */
void admin_listener_destroy(struct admin_listener *listener);

/* Copies `routes` up to a zeroed entry; their calls receive `context`. Call only before the event loop runs. */
void admin_listener_add_routes(struct admin_listener *listener, const struct api_route *routes, void *context);

/* On failure, keeps the previous settings, logs the cause and returns false. */
[[nodiscard]] bool admin_listener_apply_model(struct admin_listener *listener, struct error *error);
/* Stops accepting requests, and calls `drained` once every pending call has its response. */
void admin_listener_drain(struct admin_listener *listener, void (*drained)(void *context), void *context);
void admin_listener_add_metrics(const struct admin_listener *listener, struct buffer *out);
