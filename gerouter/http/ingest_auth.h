/* ingest_auth.h: authenticates publishers and authorizes their events. On false or NULL the request is handled, and the
 * caller just returns. Before the body is read, authentication always returns false: nothing else can be done. */
#pragma once

#include "gerouter/http/ingest_request.h"

/* Records `publisher` and `event` in the request if they are known, without authenticating. */
void ingest_auth_identify(struct ingest_request *request, struct span publisher, struct span event);
/* Both set request->publisher: the first from the name or id in the path, the second from the key. */
bool ingest_auth_authenticate_named(struct ingest_request *request, struct span publisher, struct span event);
bool ingest_auth_authenticate_by_key(struct ingest_request *request, struct span event);

/* Records that `key` authenticated the request's publisher. */
void ingest_auth_record_key_use(struct ingest_request *request, const char *key);

/* Returns the event's type if it is known and the publisher may send it. Sets request->event_name. */
const struct event_type *ingest_auth_authorize_event(struct ingest_request *request, struct span event);

/* Refuses for a publisher-related cause; at once for one in the config file, which no registration can change. */
bool ingest_auth_refuse(struct ingest_request *request, int status, const char *cause);
