#include "gerouter/http/ingest_request.h"

#include "common/core/api/json_response.h"
#include "common/lib/base/memory.h"

void ingest_request_send_refusal(struct ingest_stats *stats, struct http_request *request, bool is_event_grid,
                                 struct ingest_refusal refusal)
{
    refusal.client = request->client;
    ingest_stats_record_refusal(stats, &refusal);
    (is_event_grid ? json_response_send_grid_error : json_response_send_webr_error)(request, refusal.status,
                                                                                    refusal.cause);
}

static void refuse_with_cause(struct ingest_request *request, int status, struct buffer *cause)
{
    ingest_request_send_refusal(
        request->services->stats, request->http, request->is_event_grid,
        (struct ingest_refusal){.publisher = request->publisher ? request->publisher->identity.name : nullptr,
                                .claimed_name = request->claimed_name,
                                .event = request->event_name,
                                .status = status,
                                .cause = buffer_text(cause)});
    buffer_free(cause);
}

bool ingest_request_refuse(struct ingest_request *request, int status, const char *format, ...)
{
    struct buffer cause = {};
    BUFFER_FORMAT_VARARGS(&cause, format);
    refuse_with_cause(request, status, &cause);
    return false;
}

bool ingest_request_refuse_unknown(struct ingest_request *request, int status, const char *format, ...)
{
    if (request->stage == INGEST_BEFORE_BODY && registry_wait_allow_large_body(request->services->registry_wait))
        return false;
    if (request->stage == INGEST_FIRST_PASS) {
        registry_wait_add(request->services->registry_wait, request->http);
        return false;
    }
    struct buffer cause = {};
    BUFFER_FORMAT_VARARGS(&cause, format);
    if (request->stage == INGEST_REGISTRY_UNKNOWN)
        buffer_add_text(&cause, " (as far as is known: the broker, which holds the registrations, is unavailable)");
    refuse_with_cause(request, request->stage == INGEST_REGISTRY_UNKNOWN ? 503 : status, &cause);
    return false;
}

struct span ingest_request_get_secret(struct ingest_request *request)
{
    struct span secret = live_config_get_secret(request->services->daemon->live_config);
    if (!secret.data)
        ingest_request_refuse_unknown(request, 503, "this gerouter does not have the suite's secret yet");
    return secret;
}
