/* registry_wait.h: parks requests that name an unknown publisher or event until the registry is known to be current.
 * However many requests wait, one broker query runs at a time, at most ten a second. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "common/lib/http/server.h"

struct registry_wait;

typedef void registry_wait_callback(void *context, struct http_request *request, bool is_current);

struct registry_wait *registry_wait_create(struct daemon *daemon, registry_wait_callback *on_checked, void *context);
/* Call only at shutdown, since a pending live_config query cannot be cancelled. No callback is called. */
void registry_wait_destroy(struct registry_wait *registry_wait);
void registry_wait_add(struct registry_wait *registry_wait, struct http_request *request);
/* Whether to read an unauthenticated request's large body, whose publisher may be newly registered. Rate-limited. */
bool registry_wait_allow_large_body(struct registry_wait *registry_wait);
