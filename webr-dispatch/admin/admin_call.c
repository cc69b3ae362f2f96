#include "webr-dispatch/admin/admin_call.h"

#include <assert.h>

#include "common/core/api/json_response.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/http/url.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"

/* A json-c tree takes many times the memory of its text. */
enum { MAX_JSON_BODY_SIZE = 1 << 20 };

static const char *copy_parameter(struct admin_call *call, struct span text)
{
    char *copy = arena_copy(&call->arena, text);
    /* A NUL would truncate the parameter, which could then match a different name. */
    for (size_t i = 0; i < text.size; i++)
        copy[i] = copy[i] ? copy[i] : '\x7f';
    return copy;
}

struct admin_call *admin_call_create(struct admin_calls *calls, struct http_request *request,
                                     const struct http_route_match *match)
{
    struct admin_call *call = memory_new(sizeof *call);
    call->request = request;
    call->route = match->data;
    call->context = call->route ? call->route->context : nullptr;
    assert(match->parameters.count <= API_ROUTE_MAX_PARAMETERS);
    for (size_t i = 0; i < match->parameters.count; i++) {
        AUTO_BUFFER decoded = {};
        url_decode(&decoded, match->parameters.items[i]);
        call->parameters[i] = copy_parameter(call, buffer_span(&decoded));
    }
    LIST_INSERT_HEAD(calls, call, link);
    return call;
}

void admin_call_destroy(struct admin_call *call)
{
    LIST_REMOVE(call, link);
    json_object_put(call->owned_json);
    buffer_free(&call->headers);
    arena_free(&call->arena);
    free(call);
}

const char *admin_call_get_query(struct admin_call *call, const char *name)
{
    AUTO_BUFFER scratch = {};
    struct span value = url_get_parameter(call->request->query, span_of(name), &scratch);
    return value.data ? copy_parameter(call, value) : nullptr;
}

json_object *admin_call_own_json(struct admin_call *call, json_object *json)
{
    if (!call->owned_json)
        call->owned_json = json_object_new_array();
    json_object_array_add(call->owned_json, json);
    return json;
}

json_object *admin_call_parse_body(struct admin_call *call)
{
    if (call->request->body.size > MAX_JSON_BODY_SIZE) {
        admin_call_fail(call, 413, "the body is larger than %d bytes", MAX_JSON_BODY_SIZE);
        return nullptr;
    }
    struct error error;
    struct span json = json_validate(call->request->body, &error);
    if (!json.data)
        admin_call_fail(call, 400, "the body is not JSON: %s", error.text);
    else if (json_get_kind(json) != JSON_OBJECT)
        admin_call_fail(call, 400, "the body must be a JSON object");
    else if (json_dom_has_nul(json))
        admin_call_fail(call, 400, "the body contains \\u0000, which is not allowed in names or settings");
    else
        return call->body = admin_call_own_json(call, json_dom_parse(json));
    return nullptr;
}

static struct http_request *prepare_response(struct admin_call *call)
{
    if (!headers_get(buffer_span(&call->headers), SPAN("Cache-Control")).data)
        headers_add(&call->headers, SPAN("Cache-Control"), SPAN("no-store"));
    headers_add(&call->headers, SPAN("X-Content-Type-Options"), SPAN("nosniff"));
    headers_add(&call->headers, SPAN("X-Frame-Options"), SPAN("DENY"));
    call->request->response_headers = buffer_span(&call->headers);
    return call->request;
}

void admin_call_reply(struct admin_call *call, int status, struct span json)
{
    if (call->route->dialect == DIALECT_WEBR)
        json_response_send_webr(prepare_response(call), json);
    else
        json_response_send(prepare_response(call), status, json);
    admin_call_destroy(call);
}

void admin_call_reply_as(struct admin_call *call, int status, const char *content_type, struct span body)
{
    http_respond(prepare_response(call), &(struct http_response){status, content_type, SPAN_ABSENT, body});
    admin_call_destroy(call);
}

void admin_call_fail(struct admin_call *call, int status, const char *format, ...)
{
    AUTO_BUFFER cause = {};
    BUFFER_FORMAT_VARARGS(&cause, format);
    if (call->route && call->route->dialect == DIALECT_WEBR)
        json_response_send_webr_error(prepare_response(call), status, buffer_text(&cause));
    else
        json_response_send_grid_error(prepare_response(call), status, buffer_text(&cause));
    admin_call_destroy(call);
}
