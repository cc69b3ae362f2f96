/* bridge.h: streams one Gerrit server's events into its outbox, across lost connections and restarts. */
#pragma once

#include "gerouter/outbox/outbox.h"

struct bridge;

/* `gerrit` names a server in the daemon's model. `app_id`, if not NULL, overrides the configured value. `outbox` must
 * be in store-first mode and outlive the bridge. */
[[nodiscard]] struct bridge *bridge_create(struct daemon *daemon, const char *gerrit, const char *app_id,
                                           struct outbox *outbox, struct error *error);
/* Accepts NULL. Submits the events already read, and closes the stream. */
void bridge_destroy(struct bridge *bridge);

/* Reloads the server's settings from the current model, which must still have it. Reconnects only if necessary. */
void bridge_apply_model(struct bridge *bridge);
/* Appends the metrics of all `bridges`, grouped by metric family. */
void bridge_add_metrics(struct bridge *const *bridges, size_t count, struct buffer *out);
void bridge_fill_report(const struct bridge *bridge, struct service_report *report);
