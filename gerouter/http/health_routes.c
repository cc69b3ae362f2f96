/* health_routes.c: the ingest listener's /livez, /healthz and /metrics. */
#include "common/core/api/admin_password.h"
#include "common/core/api/json_response.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/headers.h"
#include "common/lib/http/fields.h"
#include "common/lib/metrics/metrics.h"
#include "gerouter/http/routes.h"
#include "gerouter/source/sources.h"

void health_routes_get_liveness(struct ingest_request *request)
{
    json_response_send_webr(request->http, SPAN("\"ok\""));
}

void health_routes_get_health(struct ingest_request *request)
{
    struct outbox_status status = outbox_get_status(sources_get_listener_outbox(request->services->sources));
    if (status.is_at_limit)
        json_response_send_webr_error(request->http, 503, "the outbox is full");
    else if (status.is_disk_failing && !status.is_flowing)
        json_response_send_webr_error(request->http, 503,
                                      "the broker is unavailable, and the outbox cannot be written");
    else
        json_response_send_webr(request->http,
                                status.is_flowing ? SPAN("\"ok\"") : SPAN("\"storing events in the outbox\""));
}

static bool is_local_request(const struct http_request *request)
{
    bool is_loopback = span_starts_with(span_of(request->client), SPAN("127.")) || strcmp(request->client, "::1") == 0;
    return is_loopback && !headers_get(request->headers, SPAN("X-Forwarded-For")).data &&
           !headers_get(request->headers, SPAN("Forwarded")).data &&
           !headers_get(request->headers, SPAN("X-Real-IP")).data;
}

static bool authorize_request(struct ingest_request *request)
{
    if (is_local_request(request->http))
        return true;
    AUTO_BUFFER storage = {};
    struct span user, password;
    struct admin_client client = {&request->model->settings.admin, request->http->client, clock_get_steady_ms()};
    struct admin_auth_result result = {};
    if (http_parse_basic_credentials(request->http->headers, &storage, &user, &password))
        result = admin_password_check(&request->services->login_throttle, &client, user, password);
    if (result.status == 429)
        return ingest_request_refuse(request, 429, "%s", result.cause);
    /* The cause of a 401 would tell the internet whether an account is configured. */
    return result.account ||
           ingest_request_refuse(request, 401, "metrics need Basic authentication as the admin or a viewer");
}

void health_routes_get_metrics(struct ingest_request *request)
{
    if (!authorize_request(request))
        return;
    AUTO_BUFFER text = {};
    ingest_stats_add_metrics(request->services->stats, &text);
    sources_add_metrics(request->services->sources, &text);
    http_respond(request->http, &(struct http_response){200, METRICS_CONTENT_TYPE, .body = buffer_span(&text)});
}
