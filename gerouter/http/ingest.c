#include "gerouter/http/ingest.h"

#include <endian.h>
#include <stdio.h>

#include "common/core/api/json_response.h"
#include "common/core/broker/topology.h"
#include "common/core/ingest/stored_headers.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/list.h"
#include "common/lib/base/memory.h"
#include "common/lib/json/writer.h"
#include "common/lib/log/log.h"
#include "gerouter/http/callback_token.h"
#include "gerouter/http/ingest_auth.h"
#include "gerouter/http/sync_client.h"

/* An HTTP request that awaits its response. */
struct pending_reply {
    LIST_ENTRY(pending_reply) link;
    struct ingest *ingest;
    struct http_request *request;
    bool is_event_grid;
    size_t event_count;
    struct span event_name;
    char publisher[]; /* followed by the event's name */
};

struct ingest {
    struct outbox *outbox;
    struct sync_client *sync_client;
    struct ingest_stats *stats;
    LIST_HEAD(, pending_reply) replies;
    struct buffer headers, scratch, response;
};

/* Storage that a submission borrows from. */
struct submission_scratch {
    char digest[EVENT_DIGEST_SIZE];
    struct occurrence_id id;
    size_t headers_start, stamp_start, end; /* offsets in ingest->scratch */
};

struct ingest *ingest_create(struct daemon *daemon, struct outbox *outbox, struct ingest_stats *stats)
{
    return MEMORY_COPY((struct ingest){.outbox = outbox, .sync_client = sync_client_create(daemon), .stats = stats});
}

void ingest_destroy(struct ingest *ingest)
{
    sync_client_destroy(ingest->sync_client);
    LIST_FOREACH_SAFE (reply, &ingest->replies, link)
        free(reply);
    buffer_free(&ingest->headers);
    buffer_free(&ingest->scratch);
    buffer_free(&ingest->response);
    free(ingest);
}

static struct pending_reply *create_reply(const struct ingest_request *request, size_t event_count)
{
    size_t publisher_size = strlen(request->publisher->identity.name) + 1;
    struct pending_reply *reply = memory_new(sizeof *reply + publisher_size + request->event_name.size);
    reply->ingest = request->services->ingest;
    reply->request = request->http;
    reply->is_event_grid = request->is_event_grid;
    reply->event_count = event_count;
    char *name = mempcpy(reply->publisher, request->publisher->identity.name, publisher_size);
    reply->event_name = span_between(name, mempcpy(name, request->event_name.data, request->event_name.size));
    LIST_INSERT_HEAD(&request->services->ingest->replies, reply, link);
    return reply;
}

static void destroy_reply(struct pending_reply *reply)
{
    LIST_REMOVE(reply, link);
    free(reply);
}

static void send_refusal(const struct pending_reply *reply, int status, const char *cause)
{
    ingest_request_send_refusal(
        reply->ingest->stats, reply->request, reply->is_event_grid,
        (struct ingest_refusal){
            .publisher = reply->publisher, .event = reply->event_name, .status = status, .cause = cause});
}

static void on_committed(void *context, const char *refusal, uint64_t first_sequence)
{
    struct pending_reply *reply = context;
    if (refusal) {
        send_refusal(reply, refusal == outbox_refusal_too_large ? 413 : 503, refusal);
    } else {
        log_debug("accepted %zu of %.*s from %s, from number %ju", reply->event_count, SPAN_PRINT(reply->event_name),
                  reply->publisher, (uintmax_t)first_sequence);
        ingest_stats_record_response(reply->ingest->stats, reply->publisher, 200, reply->event_count);
        struct buffer *response = &reply->ingest->response;
        buffer_clear(response);
        json_write_raw(response, nullptr, "{");
        json_write_number(response, "Int", (int64_t)first_sequence);
        json_write_close(response, "}");
        if (reply->is_event_grid)
            json_response_send(reply->request, 200, SPAN("{}"));
        else
            json_response_send_webr(reply->request, buffer_span(response));
    }
    destroy_reply(reply);
}

static void on_answer(void *context, const struct sync_response *answer)
{
    struct pending_reply *reply = context;
    AUTO_FREE char *text = span_copy(answer->is_failure ? answer->body : answer->content_type);
    if (answer->is_failure) {
        send_refusal(reply, answer->status, text);
    } else {
        ingest_stats_record_response(reply->ingest->stats, reply->publisher, answer->status, 1);
        http_respond(reply->request, &(struct http_response){.status = answer->status,
                                                             .content_type = text[0] ? text : nullptr,
                                                             .body = answer->body});
    }
    destroy_reply(reply);
}

static void start_headers(const struct ingest_request *request, const struct posted_event *posted)
{
    struct buffer *headers = &request->services->ingest->headers;
    buffer_clear(headers);
    stored_headers_add(headers, request->http->headers, request->publisher->keys);
    headers_add(headers, SPAN("Content-Type"), posted->content_type);
}

static bool add_callback_header(struct ingest_request *request)
{
    const struct publisher *publisher = request->publisher;
    struct span url = span_trim(headers_get(request->http->headers, SPAN("CallbackURL")));
    if (url.size == 0)
        return true;
    if (url.size > CALLBACK_MAX_URL)
        return ingest_request_refuse(request, 400, "the CallbackURL is longer than %d bytes", CALLBACK_MAX_URL);
    if (!url_is_allowed(url, publisher->callback_urls.items, publisher->callback_urls.count))
        return ingest_auth_refuse(request, 400, "the CallbackURL is not under any of the publisher's `callback_urls`");
    struct span secret = ingest_request_get_secret(request);
    if (!secret.data)
        return false;
    struct buffer *callback_url = &request->services->ingest->scratch;
    buffer_clear(callback_url);
    callback_token_add_url(callback_url, request->model->settings.ingest.public_url, secret,
                           &(struct callback_token){span_of(publisher->identity.name), request->event_name, url});
    headers_add(&request->services->ingest->headers, SPAN("CallbackURL"), buffer_span(callback_url));
    return true;
}

/* `callback_url` is empty unless the event is a callback's result. */
static struct event make_event(const struct ingest_request *request, const struct posted_event *posted,
                               struct span callback_url, struct submission_scratch *storage)
{
    struct sha256 digest = crypto_sha256(posted->body);
    crypto_write_hex(storage->digest, sha256_span(&digest));
    struct event event = {.digest = {storage->digest, sizeof storage->digest},
                          .is_keyed = posted->key.size > 0,
                          .accepted_ms = clock_get_wall_ms(),
                          .name = request->event_name,
                          .publisher = span_of(request->publisher->identity.name),
                          .content_type = posted->content_type,
                          .headers = buffer_span(&request->services->ingest->headers),
                          .body = posted->body,
                          .callback_url = callback_url};
    if (event.is_keyed) {
        /* A key that is reused with different content identifies a different event. */
        uint64_t attributes = htole64(posted_event_hash_attributes(request->http->headers));
        const struct span fields[] = {event.publisher,
                                      event.name,
                                      posted->key_scope,
                                      posted->key,
                                      event.digest,
                                      callback_url,
                                      {(const char *)&attributes, sizeof attributes}};
        enum { KEY_FIELD_COUNT = 4 };
        storage->id = occurrence_id_from_key(fields, COUNT_OF(fields));
        memcpy(storage->id.text, occurrence_id_from_key(fields, KEY_FIELD_COUNT).text, EVENT_KEY_PREFIX_SIZE);
        event.id = occurrence_id_span(&storage->id);
    }
    return event;
}

static struct submission make_submission(const struct ingest_request *request, const struct posted_event *posted,
                                         struct submission_scratch *storage)
{
    struct buffer *scratch = &request->services->ingest->scratch;
    struct submission submission = {.event = make_event(request, posted, SPAN(""), storage),
                                    .exchange = SPAN(TOPOLOGY_EVENT_EXCHANGE),
                                    .routing_key = request->event_name,
                                    .app_id = SPAN("gerouter")};
    const struct event *event = &submission.event;
    storage->headers_start = scratch->size;
    headers_add(scratch, SPAN("event_id"), event->digest);
    headers_add(scratch, SPAN("event-name"), event->name);
    headers_add(scratch, SPAN("publisher"), event->publisher);
    storage->stamp_start = scratch->size;
    if (!request->model->brokers[0].is_raw)
        submission.stamp_at =
            posted_event_add_stamp(scratch, posted, event->publisher, request->http->is_tls, event->digest);
    storage->end = scratch->size;
    return submission;
}

static void submit_events(const struct ingest_request *request, const struct posted_event *posted_events, size_t count)
{
    struct ingest *ingest = request->services->ingest;
    AUTO_FREE struct submission *submissions = memory_resize(nullptr, count * sizeof *submissions);
    AUTO_FREE struct submission_scratch *storage = memory_resize(nullptr, count * sizeof *storage);
    buffer_clear(&ingest->scratch);
    for (size_t i = 0; i < count; i++)
        submissions[i] = make_submission(request, &posted_events[i], &storage[i]);
    /* Take pointers only now that the scratch buffer will not be reallocated. */
    const char *base = ingest->scratch.data;
    for (size_t i = 0; i < count; i++) {
        submissions[i].public_headers = span_between(base + storage[i].headers_start, base + storage[i].stamp_start);
        submissions[i].stamp = span_between(base + storage[i].stamp_start, base + storage[i].end);
    }
    outbox_submit(ingest->outbox, submissions, count, on_committed, create_reply(request, count));
}

void ingest_accept(struct ingest_request *request, const struct event_type *type,
                   const struct posted_event *posted_events, size_t count)
{
    start_headers(request, posted_events);
    if (type->kind == EVENT_SYNC) {
        struct submission_scratch storage;
        struct event event = make_event(request, posted_events, SPAN(""), &storage);
        sync_client_send(request->services->ingest->sync_client, &event, on_answer, create_reply(request, 1));
    } else if (type->kind != EVENT_QUEUE || add_callback_header(request)) {
        submit_events(request, posted_events, count);
    }
}

void ingest_accept_result(struct ingest_request *request, const struct posted_event *posted, struct span url)
{
    start_headers(request, posted);
    struct submission_scratch storage;
    struct submission submission = {.event = make_event(request, posted, url, &storage)};
    outbox_submit(request->services->ingest->outbox, &submission, 1, on_committed, create_reply(request, 1));
}
