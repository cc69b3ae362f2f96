#include "gerouter/http/ingest_listener.h"

#include "common/lib/base/memory.h"
#include "common/lib/http/fields.h"
#include "common/lib/http/login_throttle.h"
#include "common/lib/http/route_table.h"
#include "common/lib/log/log.h"
#include "gerouter/http/ingest.h"
#include "gerouter/http/routes.h"
#include "gerouter/pull/pull_consumers.h"

/* A body up to this size costs less to read than a second check of its credentials. */
enum { MAX_SMALL_BODY_SIZE = 64 << 10 };

struct ingest_listener {
    struct ingest_services services;
    struct http_server *server;
    struct http_route_table table;
    bool is_drained;
};

static const struct ingest_route {
    const char *method; /* NULL if the handler checks it */
    const char *path;
    void (*handle)(struct ingest_request *request);
} routes[] = {
    {"POST", "/inbox/*", inbox_routes_publish},
    {nullptr, "/topics/*", topic_routes_handle_request},
    {"POST", "/login", inbox_routes_log_in},
    {"POST", "/callback/{token}", token_routes_handle_callback},
    {"GET", "/validate/{token}", token_routes_handle_validation},
    {"GET", "/healthz", health_routes_get_health},
    {"GET", "/livez", health_routes_get_liveness},
    {"GET", "/metrics", health_routes_get_metrics},
};

/* The result borrows the parameters of `match`. */
static struct ingest_request make_request(struct ingest_listener *listener, struct http_request *http_request,
                                          const struct http_route_match *match)
{
    const struct ingest_route *route = match->data;
    return (struct ingest_request){.http = http_request,
                                   .segments = match->parameters.items,
                                   .segment_count = match->parameters.count,
                                   .is_event_grid = route && route->handle == topic_routes_handle_request,
                                   .services = &listener->services,
                                   .model = live_config_get_model(listener->services.daemon->live_config)};
}

static void handle_request(struct ingest_listener *listener, struct http_request *http_request,
                           enum ingest_request_stage stage)
{
    struct http_route_match match = http_route_table_find(&listener->table, http_request->method, http_request->path);
    const struct ingest_route *route = match.data;
    struct ingest_request request = make_request(listener, http_request, &match);
    request.stage = stage;
    if (!route)
        ingest_request_refuse(
            &request, 404,
            "there is nothing at this path; publish to /inbox/v4/EVENT/PUBLISHER or /topics/EVENT/api/events");
    else if (!match.is_method_allowed)
        ingest_request_refuse(&request, 405, "this path takes %s only", route->method);
    else
        route->handle(&request);
}

static void on_head(void *context, struct http_request *http_request)
{
    struct framing framing = framing_parse(http_request->headers);
    if (framing.is_chunked || framing.length > MAX_SMALL_BODY_SIZE)
        handle_request(context, http_request, INGEST_BEFORE_BODY);
}

static void on_request(void *context, struct http_request *http_request)
{
    handle_request(context, http_request, INGEST_FIRST_PASS);
}

static void on_registry_checked(void *context, struct http_request *http_request, bool is_current)
{
    handle_request(context, http_request, is_current ? INGEST_REGISTRY_CURRENT : INGEST_REGISTRY_UNKNOWN);
}

static void on_refuse(void *context, struct http_request *http_request, int status, const char *cause)
{
    struct ingest_listener *listener = context;
    struct http_route_match match = http_route_table_find(&listener->table, http_request->method, http_request->path);
    const struct ingest_route *route = match.data;
    struct ingest_request request = make_request(listener, http_request, &match);
    if (route && route->handle == inbox_routes_publish)
        inbox_routes_identify(&request);
    ingest_request_refuse(&request, status, "%s", cause);
}

struct ingest_listener *ingest_listener_create(struct daemon *daemon, const struct sources *sources,
                                               struct error *error)
{
    static const struct http_server_handlers handlers = {on_head, on_request, on_refuse};
    const struct listener_options *options = &live_config_get_model(daemon->live_config)->settings.ingest.listener;
    struct ingest_listener *listener = memory_new(sizeof *listener);
    listener->server = http_server_create(daemon->loop, options, &handlers, listener, error);
    if (!listener->server) {
        error_prefix(error, "ingest");
        free(listener);
        return nullptr;
    }
    listener->services.daemon = daemon;
    listener->services.sources = sources;
    listener->services.key_reporter.daemon = daemon;
    listener->services.stats = ingest_stats_create(daemon->loop, daemon->journal);
    listener->services.registry_wait = registry_wait_create(daemon, on_registry_checked, listener);
    listener->services.ingest = ingest_create(daemon, sources_get_listener_outbox(sources), listener->services.stats);
    listener->services.pull_consumers = pull_consumers_create(daemon);
    listener->table =
        (struct http_route_table){.ignores_case = true, .decodes_path = true, .optional_prefix = SPAN("webr")};
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        http_route_table_add(&listener->table, routes[i].method, routes[i].path, &routes[i]);
    log_info("taking events on %s port %d", options->host, options->port);
    return listener;
}

void ingest_listener_destroy(struct ingest_listener *listener)
{
    if (!listener)
        return;
    http_server_destroy(listener->server);
    pull_consumers_destroy(listener->services.pull_consumers);
    ingest_destroy(listener->services.ingest);
    registry_wait_destroy(listener->services.registry_wait);
    ingest_stats_destroy(listener->services.stats);
    key_reporter_free(&listener->services.key_reporter);
    login_throttle_free(&listener->services.login_throttle);
    http_route_table_free(&listener->table);
    free(listener);
}

void ingest_listener_apply_model(struct ingest_listener *listener)
{
    struct error error;
    const struct model *model = live_config_get_model(listener->services.daemon->live_config);
    if (!http_server_update(listener->server, &model->settings.ingest.listener, &error)) {
        log_error("the ingest listener keeps its old settings: %s", error.text);
        heartbeat_fail_reload(listener->services.daemon->heartbeat, error.text);
    }
}

static void on_drained(void *context)
{
    struct ingest_listener *listener = context;
    listener->is_drained = true;
}

void ingest_listener_drain(struct ingest_listener *listener)
{
    http_server_drain(listener->server, on_drained);
    pull_consumers_drain(listener->services.pull_consumers);
}

bool ingest_listener_is_drained(const struct ingest_listener *listener)
{
    return listener->is_drained;
}

void ingest_listener_flush_journal(struct ingest_listener *listener)
{
    ingest_stats_flush(listener->services.stats);
}
