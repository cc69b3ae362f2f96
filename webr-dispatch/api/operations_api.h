/* operations_api.h: the operators' API (status, history, dead letters and replays), and the helpers that its handlers
 * share. The context of each route is `struct operations`. */
#pragma once

#include "common/lib/json/writer.h"
#include "webr-dispatch/admin/admin_listener.h"
#include "webr-dispatch/api/api_args.h"
#include "webr-dispatch/operations/operations.h"

void operations_add_metrics(struct operations *ops, struct buffer *out);

/* For api_route.prepare: calls the handler once `scope`'s data is reconciled with the broker, or after one second. */
void operations_await_refresh(struct operations *ops, enum refresh_scope scope, struct admin_call *call);
void operations_refresh_status(struct admin_call *call);
void operations_refresh_dead_letters(struct admin_call *call);

/* These three functions respond with an error when they return false or NULL. */
bool operations_require_history(struct admin_call *call);
bool operations_require_broker(struct admin_call *call);
/* Returns the destination that the call's path names. */
const struct destination *operations_require_destination(struct admin_call *call);

/* These functions respond with 200, and free `json`. */
void operations_reply(struct admin_call *call, struct buffer *json);
/* For a history query: responds with 503 unless `is_complete`. */
void operations_reply_to_query(struct admin_call *call, bool is_complete, struct buffer *json);
void operations_reply_with_task(struct admin_call *call, const struct task *task);

/* Closes a page's array, adds the cursor `next` (null for 0), and closes the page's object. */
void operations_write_page_end(struct buffer *out, int64_t next);

/* JSON Schema properties that several request bodies share. */
#define TIME_RANGE_SCHEMA                                                                                              \
    "\"since\":{\"type\":\"string\"},\"until\":{\"type\":\"string\"},\"dry_run\":{\"type\":\"boolean\"}"

/* Each table is defined in the file of its name. */
extern const struct api_route playground_routes[], addresses_api_routes[], dependents_api_routes[], status_api_routes[],
    daemon_api_routes[], history_api_routes[], event_trace_api_routes[], journal_api_routes[], inbox_api_routes[],
    dead_letter_api_routes[], control_api_routes[], backup_api_routes[], erase_api_routes[];
