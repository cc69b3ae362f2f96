/* registration_api.h: the routes that read and change registrations, in the native, WEBR and Event Grid formats. */
#pragma once

#include "webr-dispatch/registration/registry_writer.h"

/* /api/v1/registrations/..., /api/v1/export, and pause and resume. */
void native_api_add_routes(struct admin_listener *listener, struct registry_writer *writer);
/* /api/v1/registrations/KIND/ID/keys and /secrets. */
void key_api_add_routes(struct admin_listener *listener, struct registry_writer *writer);
/* /events/v4, /publishers/v4 and the other WEBR collections. */
void webr_api_add_routes(struct admin_listener *listener, struct registry_writer *writer);
/* Event Grid's /topics/... */
void topic_api_add_routes(struct admin_listener *listener, struct registry_writer *writer);
void event_subscription_api_add_routes(struct admin_listener *listener, struct registry_writer *writer);
