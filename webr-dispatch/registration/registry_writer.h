/* registry_writer.h: commits the API's changes one at a time: validates each against the current model, writes it to
 * the registry, and reads it back. If another dispatcher's change came first, the change is planned and validated
 * again. The response is sent once every event accepted from then on will be routed with the change. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "webr-dispatch/admin/admin_listener.h"
#include "webr-dispatch/registration/change_set.h"

struct registry_writer;

/* `key_usage` is read only while a change set is being built. */
struct registry_writer *registry_writer_create(struct daemon *daemon, const struct key_usage *key_usage);
/* Accepts NULL. Pending calls are left for the listener to free. */
void registry_writer_destroy(struct registry_writer *writer);

void registry_writer_add_metrics(const struct registry_writer *writer, struct buffer *out);

/* Fills `changes` with the call's edits and unsent response. Returns false on failure. May run repeatedly per call. */
typedef bool change_planner(struct admin_call *call, struct change_set *changes);

#define TEXT_BODY_SCHEMA "{\"type\":\"string\"}"

struct registration_route {
    const char *method, *path;
    change_planner *planner;
    const char *summary;
    const char *body_schema; /* or NULL. Unless it is TEXT_BODY_SCHEMA, the parsed body is in call->body. */
};

/* A GET is open to viewers, makes no edits, and sees every earlier change unless the broker is unreachable. Other
 * methods require an admin. `data` becomes the route's `data`. */
void registry_writer_add_route(struct registry_writer *writer, struct admin_listener *listener,
                               const struct registration_route *definition, enum api_dialect dialect, const void *data);
