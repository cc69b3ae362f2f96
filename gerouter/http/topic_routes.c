/* topic_routes.c: Event Grid's routes on the ingest listener: publishing to topics and pulling from subscriptions. */
#include "common/core/api/json_response.h"
#include "common/core/eventgrid/split.h"
#include "common/lib/base/memory.h"
#include "gerouter/http/ingest.h"
#include "gerouter/http/ingest_auth.h"
#include "gerouter/http/routes.h"

/* An element without an id is deduplicated by the request's key and its `index` in the array. */
static void inherit_request_key(struct posted_event *posted, struct span request_key, size_t index, struct arena *arena)
{
    AUTO_FREE char *index_text = memory_format("%zu", index);
    posted->key = request_key;
    posted->key_scope = span_of(arena_copy(arena, span_of(index_text)));
}

static void accept_elements(struct ingest_request *request, const struct event_type *type, struct grid_split *split)
{
    struct span request_key = posted_event_get_request_key(request->http->headers, request->publisher->auth);
    AUTO_FREE struct posted_event *posted_events = memory_new(split->count * sizeof *posted_events);
    for (size_t i = 0; i < split->count; i++) {
        const struct grid_element *element = &split->elements[i];
        posted_events[i] = (struct posted_event){
            .body = element->body, .content_type = split->content_type, .json = element->body, .key = element->key};
        if (element->key.size == 0 && request_key.size > 0)
            inherit_request_key(&posted_events[i], request_key, i, &split->arena);
    }
    ingest_accept(request, type, posted_events, split->count);
}

static void handle_publish(struct ingest_request *request, struct span topic)
{
    const struct event_type *type =
        ingest_auth_authenticate_by_key(request, topic) ? ingest_auth_authorize_event(request, topic) : nullptr;
    if (!type)
        return;
    if (type->input_schema == SCHEMA_NONE) {
        ingest_request_refuse_unknown(request, 404,
                                      "the event %.*s is no topic; give it an input_schema, or post it to /inbox",
                                      SPAN_PRINT(request->event_name));
        return;
    }
    struct error error;
    const struct http_request *http_request = request->http;
    if (!posted_event_is_uncompressed(http_request->headers, &error)) {
        ingest_request_refuse(request, 415, "%s", error.text);
        return;
    }
    struct grid_split split = {};
    enum grid_split_status result =
        grid_split_request(&split, type->input_schema, http_request->headers, http_request->body, &error);
    if (result != GRID_ACCEPTED)
        ingest_request_refuse(request, (int)result, "%s", error.text);
    else if (split.count == 0)
        json_response_send(request->http, 200, SPAN("{}"));
    else if (split.count > 1 && type->kind == EVENT_SYNC)
        ingest_request_refuse(request, 400, "a SYNC event is answered by itself, so send one in each request");
    else
        accept_elements(request, type, &split);
    grid_split_free(&split);
}

/* Removes :ACTION from `segment` and returns the action, or an absent span. */
static struct span take_action(struct span *segment)
{
    const char *colon = memrchr(segment->data, ':', segment->size);
    if (!colon)
        return SPAN_ABSENT;
    struct span action = span_between(colon + 1, segment->data + segment->size);
    *segment = span_between(segment->data, colon);
    return action;
}

void topic_routes_handle_request(struct ingest_request *request)
{
    const struct span *segments = request->segments;
    size_t count = request->segment_count;
    struct span last = count > 0 ? segments[count - 1] : SPAN(""), action = take_action(&last);
    bool is_namespace = count == 1 && span_equals_any_case(action, SPAN("publish"));
    bool is_custom = count == 3 && span_equals_any_case(segments[1], SPAN("api")) &&
                     span_equals_any_case(segments[2], SPAN("events"));
    bool is_pull = count == 3 && span_equals_any_case(segments[1], SPAN("eventsubscriptions")) && action.data;
    if (!is_namespace && !is_custom && !is_pull)
        ingest_request_refuse(
            request, 404,
            "the paths are /topics/TOPIC/api/events, /topics/TOPIC:publish and "
            "/topics/TOPIC/eventsubscriptions/NAME:receive; topics are created on the admin listener");
    else if (!span_equals(request->http->method, SPAN("POST")))
        ingest_request_refuse(request, 405, "this path takes POST only");
    else if (is_pull)
        pull_routes_handle_request(request, segments[0], last, action);
    else
        handle_publish(request, is_namespace ? last : segments[0]);
}
