/* token_routes.c: the two routes whose only credential is a sealed token in the path, issued by the suite. */
#include "common/core/api/json_response.h"
#include "common/core/delivery/validation_token.h"
#include "common/lib/base/clock.h"
#include "gerouter/http/callback_token.h"
#include "gerouter/http/ingest.h"
#include "gerouter/http/ingest_auth.h"
#include "gerouter/http/routes.h"

static void accept_result(struct ingest_request *request, const struct callback_token *callback)
{
    const struct publisher *publisher = request->publisher = model_find_publisher(request->model, callback->publisher);
    request->event_name = callback->event_name;
    if (!publisher || !url_is_allowed(callback->url, publisher->callback_urls.items, publisher->callback_urls.count)) {
        ingest_auth_refuse(request, 410,
                           "the job's publisher, or its permission to use that CallbackURL, has been removed");
        return;
    }
    if (request->stage == INGEST_BEFORE_BODY)
        return;
    struct posted_event posted;
    struct error error;
    int status = posted_event_read(&posted, request->http, "application/octet-stream", AUTH_KEY, &error);
    if (status != 0) {
        ingest_request_refuse(request, status, "%s", error.text);
        return;
    }
    /* A receiver may use one key for all its results, or echo the job's own. */
    posted.key_scope = request->segments[0];
    ingest_accept_result(request, &posted, callback->url);
}

void token_routes_handle_callback(struct ingest_request *request)
{
    struct span secret = ingest_request_get_secret(request);
    if (!secret.data)
        return;
    AUTO_BUFFER storage = {};
    struct callback_token callback;
    if (callback_token_open(secret, request->segments[0], &storage, &callback))
        accept_result(request, &callback);
    else
        ingest_request_refuse(request, 401, "this callback URL was not issued by this suite");
}

static void on_validation_committed(void *request, bool is_confirmed)
{
    if (is_confirmed)
        json_response_send_webr(request, SPAN("\"The webhook is validated.\""));
    else
        json_response_send_webr_error(request, 503,
                                      "the broker has not confirmed the validation; fetch this URL again");
}

void token_routes_handle_validation(struct ingest_request *request)
{
    struct span secret = request->stage == INGEST_BEFORE_BODY ? SPAN_ABSENT : ingest_request_get_secret(request);
    if (!secret.data)
        return;
    AUTO_BUFFER storage = {};
    struct validation_token validation;
    struct error error;
    if (validation_token_decode(secret, request->segments[0], clock_get_wall_ms(), &storage, &validation, &error)) {
        struct record record = {RECORD_VALIDATED, .route = validation.label, .detail = validation.code};
        journal_write(request->services->daemon->journal, &record);
        journal_commit(request->services->daemon->journal, on_validation_committed, request->http);
    } else {
        ingest_request_refuse(request, 401, "%s", error.text);
    }
}
