/* inbox_routes.c: WEBR's two routes for publishers. */
#include "common/core/api/json_response.h"
#include "common/lib/base/headers.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"
#include "common/lib/json/writer.h"
#include "gerouter/http/credentials.h"
#include "gerouter/http/ingest.h"
#include "gerouter/http/ingest_auth.h"
#include "gerouter/http/login_token.h"
#include "gerouter/http/routes.h"

/* The segments that name the event and the publisher, or NULL. */
static const struct span *get_path_names(const struct ingest_request *request)
{
    size_t first = request->segment_count > 0 && span_equals_any_case(request->segments[0], SPAN("v4"));
    return request->segment_count - first == 2 ? &request->segments[first] : nullptr;
}

void inbox_routes_identify(struct ingest_request *request)
{
    const struct span *names = get_path_names(request);
    if (names)
        ingest_auth_identify(request, names[1], names[0]);
}

void inbox_routes_publish(struct ingest_request *request)
{
    const struct span *names = get_path_names(request);
    if (!names) {
        ingest_request_refuse(request, 404, "publish to /inbox/v4/EVENT/PUBLISHER; searches go to the admin listener");
        return;
    }
    struct span event = names[0];
    if (!ingest_auth_authenticate_named(request, names[1], event))
        return;
    const struct event_type *type = ingest_auth_authorize_event(request, event);
    if (!type)
        return;
    struct posted_event posted;
    struct error error;
    int status = posted_event_read(&posted, request->http, type->content_type, request->publisher->auth, &error);
    if (status != 0)
        ingest_request_refuse(request, status, "%s", error.text);
    else
        ingest_accept(request, type, &posted, 1);
}

/* WEBR matches member names case-insensitively. */
static struct span get_text_member(struct span object, struct span expected, struct buffer *scratch)
{
    struct json_cursor members = json_iterate_items(object);
    struct span value;
    json_next_any_case(&members, expected, &value, scratch);
    return json_get_text(value, scratch);
}

static void respond_with_token(struct ingest_request *request, const char *key)
{
    ingest_auth_record_key_use(request, key);
    const char *name = request->publisher->identity.name;
    AUTO_BUFFER response = {};
    json_write_raw(&response, nullptr, "{");
    json_write_text(&response, "Username", span_of(name));
    json_write_raw(&response, "SessionToken", "\"");
    login_token_add(&response, name, key, clock_get_wall_ms());
    buffer_add_text(&response, "\"}");
    json_response_send_webr(request->http, buffer_span(&response));
}

void inbox_routes_log_in(struct ingest_request *request)
{
    if (request->stage == INGEST_BEFORE_BODY) {
        if (headers_get(request->http->headers, SPAN("Content-Length")).data)
            ingest_request_refuse(request, 413, "the body is far too large for a login");
        return;
    }
    AUTO_BUFFER user_scratch = {}, password_scratch = {};
    struct span login = json_validate(request->http->body, nullptr);
    struct span user = get_text_member(login, SPAN("Username"), &user_scratch);
    struct span password = get_text_member(login, SPAN("Password"), &password_scratch);
    const struct publisher *publisher = request->publisher =
        user.data ? model_find_publisher(request->model, user) : nullptr;
    const char *key = publisher && publisher->auth == AUTH_KEY ? credentials_match(publisher->keys, password) : nullptr;
    if (!user.data)
        ingest_request_refuse(request, 400, "the body must be JSON: {\"Username\": PUBLISHER, \"Password\": KEY}");
    else if (key || (publisher && publisher->auth == AUTH_NONE))
        respond_with_token(request, key);
    else
        ingest_auth_refuse(request, 401, "log in with a publisher's name and its key");
}
