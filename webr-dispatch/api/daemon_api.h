/* daemon_api.h: the daemons in the status and the metrics, and the route that removes a daemon's entry. */
#pragma once

#include "webr-dispatch/api/operations_api.h"

/* Adds the members `daemons` and `config_mismatch` to the reply to `call`. */
void daemon_api_add_status(struct buffer *out, const struct admin_call *call);
void daemon_api_add_metrics(struct buffer *out, struct operations *ops);
/* A journal_commit callback; `context` is the admin_call. */
void daemon_api_reply_on_commit(void *context, bool is_confirmed);
