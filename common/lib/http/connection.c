#include "common/lib/http/connection.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>

#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/http/fields.h"
#include "common/lib/http/peer.h"

enum {
    IDLE_TIMEOUT_MS = 120000,    /* longer than most clients' and proxies' idle timeouts, so that they close first */
    REFUSAL_TIMEOUT_MS = 1000,   /* for a refused client to finish sending */
    MIN_TIMEOUT_CHECK_MS = 100,  /* minimum interval between scans for timed-out connections */
    MAX_EXCESS_CONNECTIONS = 64, /* connections over the limit that get a 503; further ones are closed unread */
    MAX_DISCARDED_BODY_SIZE = 64 << 10, /* a refused body up to this size is read, to keep the connection */
    RESERVED_BODY_SIZE = 16 << 10,      /* allowed per connection, so that large bodies cannot starve small events */
    MIN_BODY_BUDGET = 32 << 20,
};

constexpr int64_t NEVER = INT64_MAX;

enum http_connection_stage { STAGE_IDLE, STAGE_HEAD, STAGE_BODY, STAGE_HANDLING, STAGE_WRITING, STAGE_ABORTED };

struct http_connection {
    struct http_request request; /* first, so that a request pointer casts to its connection */
    LIST_ENTRY(http_connection) link;
    struct http_connections *owner;
    struct MHD_Connection *handle;
    struct certificate *certificate;
    int descriptor;
    struct peer_name peer, client;
    enum http_connection_stage stage;
    int64_t deadline_ms;
    bool is_excess, is_suspended, has_request, must_linger;
    struct buffer target, method, headers, body;
    struct MHD_Response *response;
    int status;
    struct buffer early_response; /* serialized HTTP, since libmicrohttpd cannot respond in the middle of a body */
};

static void schedule_timeout_check(struct http_connections *owner, int64_t at_ms)
{
    if (at_ms >= owner->next_check_ms)
        return;
    int64_t delay_ms = at_ms - (int64_t)uv_now(owner->loop);
    owner->next_check_ms = at_ms;
    timer_start(owner->timeout_timer, MAX(delay_ms, MIN_TIMEOUT_CHECK_MS));
}

static void enter_stage(struct http_connection *connection, enum http_connection_stage stage, int64_t timeout_ms)
{
    connection->stage = stage;
    connection->deadline_ms = timeout_ms == NEVER ? NEVER : (int64_t)uv_now(connection->owner->loop) + timeout_ms;
    schedule_timeout_check(connection->owner, connection->deadline_ms);
}

static void drop_body(struct http_connection *connection)
{
    connection->owner->body_bytes -= connection->body.size;
    connection->body.size = 0;
    if (connection->body.capacity > RESERVED_BODY_SIZE)
        buffer_free(&connection->body);
}

static void refuse_request(struct http_connection *connection, int status, const char *cause)
{
    connection->owner->handlers.refuse(connection->owner->context, &connection->request, status, cause);
}

/* Refuses the request and returns false if its body may not grow by `size` bytes. */
static bool check_body_limits(struct http_connection *connection, uint64_t size)
{
    struct http_connections *owner = connection->owner;
    size_t budget = owner->max_body > MIN_BODY_BUDGET / 4 ? owner->max_body * 4 : MIN_BODY_BUDGET;
    if (size > owner->max_body || connection->body.size + size > owner->max_body) {
        struct error cause;
        error_set(&cause, "the body is larger than the limit of %zu bytes (max_body)", owner->max_body);
        refuse_request(connection, MHD_HTTP_CONTENT_TOO_LARGE, cause.text);
    } else if (connection->body.size + size > RESERVED_BODY_SIZE && owner->body_bytes + size > budget) {
        refuse_request(connection, MHD_HTTP_SERVICE_UNAVAILABLE,
                       "too many large requests are in progress; try again shortly");
    }
    return !connection->response;
}

static gnutls_session_t get_tls_session(struct MHD_Connection *handle)
{
    return MHD_get_connection_info(handle, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
}

static void abort_connection(struct http_connection *connection)
{
    if (connection->stage == STAGE_BODY && !connection->response)
        refuse_request(connection, MHD_HTTP_REQUEST_TIMEOUT,
                       "the body did not arrive within the time limit (request_timeout)");
    struct span response = buffer_span(&connection->early_response);
    if (connection->stage == STAGE_BODY && connection->certificate)
        gnutls_record_send(get_tls_session(connection->handle), response.data, response.size);
    else if (connection->stage == STAGE_BODY)
        send(connection->descriptor, response.data, response.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    shutdown(connection->descriptor, SHUT_RDWR);
    enter_stage(connection, STAGE_ABORTED, NEVER);
}

static void check_timeouts(void *context)
{
    struct http_connections *owner = context;
    struct http_connection *connection;
    owner->next_check_ms = NEVER;
    LIST_FOREACH (connection, &owner->all, link) {
        if (connection->deadline_ms <= (int64_t)uv_now(owner->loop))
            abort_connection(connection);
        schedule_timeout_check(owner, connection->deadline_ms);
    }
}

void http_connections_start(struct http_connections *connections)
{
    connections->timeout_timer = timer_new(connections->loop, check_timeouts, connections);
    connections->next_check_ms = NEVER;
}

static void resume_connection(struct http_connection *connection)
{
    if (!connection->is_suspended)
        return;
    connection->is_suspended = false;
    MHD_resume_connection(connection->handle);
    timer_ensure_started(connection->owner->run_timer, 0);
}

void http_connections_abandon(struct http_connections *connections)
{
    struct http_connection *connection;
    LIST_FOREACH (connection, &connections->all, link) {
        connection->stage = STAGE_ABORTED;
        resume_connection(connection);
    }
}

void http_connections_stop(struct http_connections *connections)
{
    linger_close_all(&connections->lingering);
    timer_free(connections->timeout_timer);
}

enum MHD_Result http_connection_admit(void *connections, const struct sockaddr *, socklen_t)
{
    struct http_connections *owner = connections;
    return owner->count < owner->max_count + MAX_EXCESS_CONNECTIONS ? MHD_YES : MHD_NO;
}

static struct http_connection *http_connection_create(struct http_connections *owner, struct MHD_Connection *handle)
{
    struct http_connection *connection = memory_new(sizeof *connection);
    connection->owner = owner;
    connection->handle = handle;
    connection->descriptor = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    connection->peer =
        peer_format_address(MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr);
    connection->is_excess = ++owner->count > owner->max_count;
    if (owner->certificate)
        connection->certificate = certificate_attach(owner->certificate, get_tls_session(handle));
    LIST_INSERT_HEAD(&owner->all, connection, link);
    enter_stage(connection, STAGE_IDLE, connection->is_excess ? REFUSAL_TIMEOUT_MS : owner->request_timeout_ms);
    return connection;
}

static void reset_request(struct http_connection *connection)
{
    drop_body(connection);
    if (connection->response)
        MHD_destroy_response(connection->response);
    connection->response = nullptr;
    connection->owner->request_count -= connection->has_request;
    connection->has_request = false;
}

static void http_connection_destroy(struct http_connection *connection)
{
    struct http_connections *owner = connection->owner;
    int copy = connection->must_linger ? fcntl(connection->descriptor, F_DUPFD_CLOEXEC, 0) : -1;
    if (copy >= 0)
        linger_start(&owner->lingering, owner->loop, copy);
    reset_request(connection);
    LIST_REMOVE(connection, link);
    owner->count--;
    certificate_release(connection->certificate);
    buffer_free(&connection->target);
    buffer_free(&connection->method);
    buffer_free(&connection->headers);
    buffer_free(&connection->body);
    buffer_free(&connection->early_response);
    free(connection);
}

void http_connection_notify(void *connections, struct MHD_Connection *handle, void **state,
                            enum MHD_ConnectionNotificationCode code)
{
    if (code == MHD_CONNECTION_NOTIFY_STARTED)
        *state = http_connection_create(connections, handle);
    else
        http_connection_destroy(*state);
}

void *http_connection_begin_request(void *connections, const char *target, struct MHD_Connection *handle)
{
    struct http_connections *owner = connections;
    struct http_connection *connection =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    buffer_clear(&connection->target);
    buffer_add_text(&connection->target, target);
    if (connection->stage != STAGE_ABORTED)
        enter_stage(connection, STAGE_HEAD, connection->is_excess ? REFUSAL_TIMEOUT_MS : owner->request_timeout_ms);
    return connection;
}

void http_connection_end_request(void *, struct MHD_Connection *, void **state, enum MHD_RequestTerminationCode)
{
    struct http_connection *connection = *state;
    if (!connection)
        return;
    connection->must_linger |= connection->stage == STAGE_HEAD; /* libmicrohttpd rejected the request */
    reset_request(connection);
    if (connection->stage != STAGE_ABORTED)
        enter_stage(connection, STAGE_IDLE, IDLE_TIMEOUT_MS);
}

static enum MHD_Result add_header(void *headers, enum MHD_ValueKind, const char *name, size_t name_size,
                                  const char *value, size_t value_size)
{
    headers_add(headers, (struct span){name, name_size}, span_trim((struct span){value, value_size}));
    return MHD_YES;
}

static void read_head(struct http_connection *connection, const char *method)
{
    buffer_clear(&connection->method);
    buffer_add_text(&connection->method, method);
    buffer_clear(&connection->headers);
    MHD_get_connection_values_n(connection->handle, MHD_HEADER_KIND, add_header, &connection->headers);
    struct span headers = buffer_span(&connection->headers), query = buffer_span(&connection->target);
    struct span path = span_split(&query, '?');
    connection->client = peer_resolve_client(connection->peer, headers, connection->owner->trusted_proxies);
    connection->request = (struct http_request){.method = buffer_span(&connection->method),
                                                .path = path,
                                                .query = query,
                                                .headers = headers,
                                                .body = SPAN(""),
                                                .client = connection->client.text,
                                                .is_tls = connection->certificate != nullptr};
    connection->stage = STAGE_BODY;
    connection->has_request = true;
    connection->owner->request_count++;
}

static enum MHD_Result queue_response(struct http_connection *connection)
{
    if (connection->owner->is_draining || connection->is_excess)
        MHD_add_response_header(connection->response, "Connection", "close");
    enter_stage(connection, STAGE_WRITING, connection->owner->request_timeout_ms);
    return MHD_queue_response(connection->handle, (unsigned)connection->status, connection->response);
}

static enum MHD_Result check_head(struct http_connection *connection)
{
    struct http_connections *owner = connection->owner;
    struct framing framing = framing_parse(connection->request.headers);
    if (framing.error)
        refuse_request(connection, MHD_HTTP_BAD_REQUEST, framing.error);
    else if (connection->target.size + connection->headers.size > HTTP_MAX_HEAD)
        refuse_request(connection, MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE,
                       "the URL and headers are larger than 32 KiB");
    else if (connection->is_excess)
        refuse_request(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "there are too many connections (max_connections)");
    else if (owner->is_draining)
        refuse_request(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "the server is stopping; try again shortly");
    else if (check_body_limits(connection, framing.length) && owner->handlers.head)
        owner->handlers.head(owner->context, &connection->request);

    if (!connection->response) {
        /* Only received bytes count against the budget, so Content-Length alone must not cause a larger allocation. */
        buffer_reserve(&connection->body, MIN(framing.length, RESERVED_BODY_SIZE));
        return MHD_YES;
    }
    bool expects_continue = headers_get(connection->request.headers, SPAN("Expect")).data != nullptr;
    if (!framing.error && !framing.is_chunked && framing.length <= MAX_DISCARDED_BODY_SIZE && !expects_continue)
        return MHD_YES;
    connection->must_linger = true;
    return queue_response(connection);
}

static enum MHD_Result finish_request(struct http_connection *connection)
{
    if (connection->stage == STAGE_BODY && !connection->response) {
        enter_stage(connection, STAGE_HANDLING, NEVER);
        connection->request.body = buffer_span(&connection->body);
        connection->owner->handlers.request(connection->owner->context, &connection->request);
    }
    if (connection->response)
        return queue_response(connection);
    connection->is_suspended = true;
    MHD_suspend_connection(connection->handle);
    return MHD_YES;
}

enum MHD_Result http_connection_advance(void *connections, struct MHD_Connection *, const char *, const char *method,
                                        const char *, const char *bytes, size_t *size, void **state)
{
    struct http_connections *owner = connections;
    struct http_connection *connection = *state;
    if (connection->stage == STAGE_ABORTED)
        return MHD_NO;
    if (connection->stage == STAGE_HEAD) {
        read_head(connection, method);
        return check_head(connection);
    }
    if (*size == 0)
        return finish_request(connection);
    if (!connection->response && check_body_limits(connection, *size)) {
        buffer_add(&connection->body, (struct span){bytes, *size});
        owner->body_bytes += *size;
    }
    *size = 0;
    return MHD_YES;
}

static void serialize_response(struct buffer *out, const struct http_response *response)
{
    buffer_clear(out);
    buffer_format(out, "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Type: %s\r\nContent-Length: %zu\r\n\r\n",
                  response->status, MHD_get_reason_phrase_for((unsigned)response->status),
                  response->content_type ? response->content_type : "text/plain", response->body.size);
    buffer_add(out, response->body);
}

static void copy_headers(struct MHD_Response *response, struct span headers)
{
    for (struct header header; headers_next(&headers, &header);) {
        AUTO_FREE char *name = span_copy(header.name), *value = span_copy(header.value);
        if (!http_is_framing_header(header.name))
            MHD_add_response_header(response, name, value); /* rejects line breaks */
    }
}

static struct MHD_Response *copy_response(const struct http_request *request, const struct http_response *response)
{
    struct MHD_Response *copy =
        MHD_create_response_from_buffer(response->body.size, (void *)response->body.data, MHD_RESPMEM_MUST_COPY);
    if (!copy)
        abort();
    if (response->content_type)
        MHD_add_response_header(copy, "Content-Type", response->content_type);
    copy_headers(copy, request->response_headers);
    copy_headers(copy, response->headers);
    return copy;
}

void http_respond(struct http_request *request, const struct http_response *response)
{
    struct http_connection *connection = (struct http_connection *)request;
    connection->response = copy_response(request, response);
    connection->status = response->status;
    if (connection->stage == STAGE_BODY) {
        serialize_response(&connection->early_response, response);
        enter_stage(connection, STAGE_BODY, REFUSAL_TIMEOUT_MS);
    }
    drop_body(connection);
    resume_connection(connection);
}

bool http_request_is_abandoned(const struct http_request *request)
{
    struct pollfd hangup = {((const struct http_connection *)request)->descriptor, POLLRDHUP, 0};
    return poll(&hangup, 1, 0) > 0;
}
