#include "gerouter/http/ingest_auth.h"

#include "common/lib/amqp/message.h"
#include "common/lib/base/clock.h"
#include "common/lib/http/fields.h"
#include "gerouter/http/credentials.h"

/* Unauthenticated path text stays out of the log and history, unless it names a known event or passes is_safe_name. */
static void set_known_event_name(struct ingest_request *request, struct span event)
{
    const struct event_type *type = model_find_event_type(request->model, event);
    if (type)
        request->event_name = span_of(type->identity.name);
}

bool ingest_auth_refuse(struct ingest_request *request, int status, const char *cause)
{
    bool is_final = request->publisher && request->publisher->identity.is_from_file;
    return (is_final ? ingest_request_refuse : ingest_request_refuse_unknown)(request, status, "%s", cause);
}

/* A client may send its key in place of its name. Generated keys are longer than MAX_NAME_SIZE. */
static bool is_safe_name(const struct model *model, struct span name)
{
    enum { MAX_NAME_SIZE = 31 };
    bool is_safe = name.size <= MAX_NAME_SIZE && http_is_token(name);
    for (size_t i = 0; is_safe && i < model->publisher_count; i++)
        is_safe = !credentials_match(model->publishers[i].keys, name);
    return is_safe;
}

void ingest_auth_identify(struct ingest_request *request, struct span publisher, struct span event)
{
    set_known_event_name(request, event);
    request->publisher = model_find_publisher(request->model, publisher);
    if (!request->publisher && is_safe_name(request->model, publisher))
        request->claimed_name = publisher;
}

void ingest_auth_record_key_use(struct ingest_request *request, const char *key)
{
    key_reporter_record_use(&request->services->key_reporter,
                            (struct key_owner){REGISTRATION_PUBLISHER, request->publisher->identity.id}, key);
}

bool ingest_auth_authenticate_named(struct ingest_request *request, struct span publisher, struct span event)
{
    ingest_auth_identify(request, publisher, event);
    if (!request->publisher)
        return ingest_auth_refuse(request, 401, "the publisher in the path is unknown; use its name or its id");
    if (request->stage == INGEST_BEFORE_BODY && credentials_need_body(request->publisher))
        return false;
    struct error error;
    const char *key = nullptr;
    if (!credentials_check(request->http, request->publisher, clock_get_wall_ms(), &key, &error))
        return ingest_auth_refuse(request, 401, error.text);
    ingest_auth_record_key_use(request, key);
    return request->stage != INGEST_BEFORE_BODY;
}

bool ingest_auth_authenticate_by_key(struct ingest_request *request, struct span event)
{
    set_known_event_name(request, event);
    struct error error;
    const char *key = nullptr;
    request->publisher = credentials_find(request->http, request->model, clock_get_wall_ms(), &key, &error);
    if (!request->publisher)
        return ingest_auth_refuse(request, 401, error.text);
    ingest_auth_record_key_use(request, key);
    return request->stage != INGEST_BEFORE_BODY;
}

const struct event_type *ingest_auth_authorize_event(struct ingest_request *request, struct span event)
{
    static const struct event_type gerrit_type = {.kind = EVENT_TOPIC, .content_type = "application/json"};
    const struct event_type *type = model_find_event_type(request->model, event);
    request->event_name = type ? span_of(type->identity.name) : span_head(event, MESSAGE_MAX_NAME);
    if (!type && event_name_has_gerrit_prefix(event) && event.size <= MESSAGE_MAX_NAME && http_is_token(event))
        type = &gerrit_type;
    if (!type) {
        ingest_request_refuse_unknown(request, 404, "the event %.*s is unknown; add it to `events`, or register it",
                                      SPAN_PRINT(request->event_name));
        return nullptr;
    }
    if (publisher_may_send(request->publisher, event))
        return type;
    struct error error;
    error_set(&error, "publisher %s may not send %.*s; name it in the publisher's `events`",
              request->publisher->identity.name, SPAN_PRINT(request->event_name));
    /* In Event Grid a key belongs to a topic, so another topic's key is an invalid key. */
    ingest_auth_refuse(request, request->is_event_grid ? 401 : 403, error.text);
    return nullptr;
}
