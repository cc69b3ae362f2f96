#include "webr-dispatch/admin/admin_listener.h"

#include "common/lib/base/clock.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/list.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/metrics/metrics.h"
#include "webr-dispatch/admin/admin_auth.h"
#include "webr-dispatch/admin/openapi.h"

enum { MAX_ANONYMOUS_BODY_SIZE = 16 << 10 };

struct admin_listener {
    const struct live_config *live_config;
    struct http_server *server;
    struct http_route_table table;
    struct arena route_arena;
    struct admin_auth *auth;
    struct admin_calls calls;
    uint64_t refused_logins;
    void (*drained)(void *context);
    void *drained_context;
};

static struct admin_client get_client(const struct admin_listener *listener, const struct admin_call *call)
{
    return (struct admin_client){&live_config_get_model(listener->live_config)->settings.admin, call->request->client,
                                 clock_get_steady_ms()};
}

static void reject_call(struct admin_listener *listener, struct admin_call *call,
                        const struct admin_auth_result *result)
{
    /* For a request made by the console, a Basic challenge would open the browser's password dialog. */
    struct span token = headers_get(call->request->headers, SPAN("Authorization"));
    bool is_login = call->route && call->route->access == ACCESS_ANYONE;
    if (result->status == 401 && !is_login) {
        bool has_token = token.size > 0 && !span_starts_with_any_case(token, SPAN("Basic "));
        headers_add(&call->headers, SPAN("WWW-Authenticate"),
                    has_token ? SPAN("Bearer realm=\"webr\"") : SPAN("Basic realm=\"webr\", charset=\"UTF-8\""));
    }
    listener->refused_logins += is_login || token.size > 0;
    admin_call_fail(call, result->status, "%s", result->cause);
}

static bool exceeds_anonymous_limit(const struct http_request *request)
{
    uint64_t content_length = 0;
    span_to_unsigned(headers_get(request->headers, SPAN("Content-Length")), &content_length);
    return content_length > MAX_ANONYMOUS_BODY_SIZE || request->body.size > MAX_ANONYMOUS_BODY_SIZE;
}

/* Without valid credentials, responds to the call and returns false. */
static bool authenticate_call(struct admin_listener *listener, struct admin_call *call)
{
    struct admin_client client = get_client(listener, call);
    bool accepts_cookie = call->route && call->route->accepts_cookie;
    struct admin_auth_result result = (accepts_cookie ? admin_auth_check_cookie : admin_auth_check_headers)(
        listener->auth, &client, call->request->headers);
    if (!result.account) {
        reject_call(listener, call, &result);
        return false;
    }
    call->user = arena_copy(&call->arena, span_of(result.account->user));
    call->is_viewer = result.account->is_viewer;
    return true;
}

/* Returns NULL after responding with an error. */
static struct admin_call *authorize_request(struct admin_listener *listener, struct http_request *request)
{
    struct http_route_match match = http_route_table_find(&listener->table, request->method, request->path);
    struct admin_call *call = admin_call_create(&listener->calls, request, &match);
    bool is_anonymous = match.is_method_allowed && call->route->access == ACCESS_ANYONE;
    bool is_public_page = is_anonymous && span_equals(request->method, SPAN("GET"));
    if (!is_public_page && admin_auth_is_cross_site(request->headers))
        admin_call_fail(call, 403, "a page of another site may not use this API");
    else if (is_anonymous && exceeds_anonymous_limit(request))
        admin_call_fail(call, 413, "the body is larger than %d bytes", MAX_ANONYMOUS_BODY_SIZE);
    else if (!is_anonymous && !authenticate_call(listener, call))
        return nullptr;
    else if (!call->route)
        admin_call_fail(call, 404, "no route has this path; /openapi.json lists the routes");
    else if (!match.is_method_allowed)
        admin_call_fail(call, 405, "the method is not allowed for this path; /openapi.json lists the routes");
    else if (call->route->access == ACCESS_ADMIN && call->is_viewer)
        admin_call_fail(call, 403, "%s is a viewer, and has read-only access", call->user);
    else
        return call;
    return nullptr;
}

static void on_head(void *context, struct http_request *request)
{
    struct admin_call *call = authorize_request(context, request);
    if (call)
        admin_call_destroy(call);
}

static void on_request(void *context, struct http_request *request)
{
    struct admin_call *call = authorize_request(context, request);
    if (call)
        (call->route->prepare ? call->route->prepare : call->route->handle)(call);
}

static void on_refuse(void *context, struct http_request *request, int status, const char *cause)
{
    struct admin_listener *listener = context;
    struct http_route_match match = http_route_table_find(&listener->table, request->method, request->path);
    admin_call_fail(admin_call_create(&listener->calls, request, &match), status, "%s", cause);
}

static void log_in(struct admin_call *call)
{
    struct admin_listener *listener = call->context;
    json_object *body = admin_call_parse_body(call);
    if (!body)
        return;
    const char *user = json_dom_get_text(body, "Username"), *password = json_dom_get_text(body, "Password");
    if (!user || !password) {
        admin_call_fail(call, 400, "the body needs Username and Password, as strings");
        return;
    }
    AUTO_BUFFER token = {};
    struct admin_client client = get_client(listener, call);
    struct admin_auth_result result =
        admin_auth_log_in(listener->auth, &client, span_of(user), span_of(password), &token);
    if (result.account) {
        json_object *reply = admin_call_own_json(call, json_object_new_object());
        json_dom_set_text(reply, "SessionToken", buffer_text(&token));
        json_dom_set_text(reply, "Username", user);
        json_dom_set_text(reply, "Role", result.account->is_viewer ? "viewer" : "admin");
        admin_call_reply(call, 200, json_dom_format(reply));
    } else {
        reject_call(listener, call, &result);
    }
}

static void log_out(struct admin_call *call)
{
    struct admin_listener *listener = call->context;
    admin_auth_log_out(listener->auth, call->request->headers);
    admin_call_reply(call, 200, SPAN("null"));
}

static void show_session(struct admin_call *call)
{
    json_object *reply = admin_call_own_json(call, json_object_new_object());
    json_dom_set_text(reply, "user", call->user);
    json_dom_set_text(reply, "role", call->is_viewer ? "viewer" : "admin");
    json_dom_set_text(reply, "version", WEBR_VERSION);
    admin_call_reply(call, 200, json_dom_format(reply));
}

static void describe_api(struct admin_call *call)
{
    struct admin_listener *listener = call->context;
    admin_call_reply(call, 200, json_dom_format(admin_call_own_json(call, openapi_create_document(&listener->table))));
}

static const struct api_route builtin_routes[] = {
    {"POST", "/login", ACCESS_ANYONE, DIALECT_WEBR, log_in, .summary = "Exchange a password for a session token",
     .body_schema = "{\"type\":\"object\",\"required\":[\"Username\",\"Password\"],"
                    "\"properties\":{\"Username\":{\"type\":\"string\"},\"Password\":{\"type\":\"string\"}}}"},
    {"POST", "/logout", ACCESS_VIEWER, DIALECT_WEBR, log_out, .summary = "End this session"},
    {"GET", "/api/v1/session", ACCESS_VIEWER, DIALECT_NATIVE, show_session, .summary = "Who the caller is"},
    {"GET", "/openapi.json", ACCESS_VIEWER, DIALECT_NATIVE, describe_api, .summary = "This description"},
    {},
};

struct admin_listener *admin_listener_create(uv_loop_t *loop, const struct live_config *live_config,
                                             struct error *error)
{
    static const struct http_server_handlers handlers = {.head = on_head, .request = on_request, .refuse = on_refuse};
    const struct admin_settings *settings = &live_config_get_model(live_config)->settings.admin;
    struct admin_listener *listener = memory_new(sizeof *listener);
    listener->live_config = live_config;
    listener->table = (struct http_route_table){
        .ignores_case = true, .ignores_trailing_slash = true, .optional_prefix = SPAN("webr")};
    listener->auth = admin_auth_create();
    admin_listener_add_routes(listener, builtin_routes, listener);
    listener->server = http_server_create(loop, &settings->listener, &handlers, listener, error);
    if (!listener->server) {
        error_prefix(error, "admin.listen");
        admin_listener_destroy(listener);
        return nullptr;
    }
    if (settings->account_count == 0)
        log_warning("admin.password is not set, so nobody can log in to the API or the console");
    return listener;
}

void admin_listener_destroy(struct admin_listener *listener)
{
    if (!listener)
        return;
    http_server_destroy(listener->server);
    LIST_FOREACH_SAFE (call, &listener->calls, link)
        admin_call_destroy(call);
    admin_auth_destroy(listener->auth);
    http_route_table_free(&listener->table);
    arena_free(&listener->route_arena);
    free(listener);
}

void admin_listener_add_routes(struct admin_listener *listener, const struct api_route *routes, void *context)
{
    for (size_t i = 0; routes[i].method; i++) {
        struct api_route *route = arena_new(&listener->route_arena, sizeof *route);
        *route = routes[i];
        route->context = context;
        const char **texts[] = {&route->path, &route->summary, &route->query, &route->body_schema};
        for (size_t j = 0; j < COUNT_OF(texts); j++)
            *texts[j] = *texts[j] ? arena_copy(&listener->route_arena, span_of(*texts[j])) : nullptr;
        http_route_table_add(&listener->table, route->method, route->path, route);
    }
}

bool admin_listener_apply_model(struct admin_listener *listener, struct error *error)
{
    if (http_server_update(listener->server, &live_config_get_model(listener->live_config)->settings.admin.listener,
                           error))
        return true;
    log_error("the admin listener keeps its previous settings: %s", error->text);
    return false;
}

static void on_drained(void *context)
{
    struct admin_listener *listener = context;
    listener->drained(listener->drained_context);
}

void admin_listener_drain(struct admin_listener *listener, void (*drained)(void *context), void *context)
{
    listener->drained = drained;
    listener->drained_context = context;
    http_server_drain(listener->server, on_drained);
}

void admin_listener_add_metrics(const struct admin_listener *listener, struct buffer *out)
{
    metrics_add(out, "webr_admin_refused_logins_total", "Passwords and tokens that the admin listener refused.",
                (double)listener->refused_logins);
}
