#include "common/lib/http/client.h"

#include <sys/resource.h>

#include "common/lib/base/list.h"
#include "common/lib/base/memory.h"
#include "common/lib/http/connection_budget.h"
#include "common/lib/http/redaction.h"
#include "common/lib/http/sockets.h"
#include "common/lib/http/transfer.h"
#include "common/lib/loop/timer.h"

enum { MAX_CACHED_CONNECTIONS = 4096, MAX_SPARE_CALLS = 256, DEADLINE_SLICES = 4, GRACE_ITERATIONS = 2 };
/* An address gets this fraction of the request's timeout for its TCP handshake, up to the maximum. */
enum { ADDRESS_TIMEOUT_DIVISOR = 8, MAX_ADDRESS_TIMEOUT_MS = 2000 };
/* A call holds up to three descriptors while it resolves a name. The rest are for files, listeners and scripts. */
enum { DESCRIPTORS_PER_CONNECTION = 4, SEND_GUARD_POLL_MS = 100 };

enum http_call_state { CALL_SPARE, CALL_WAITING, CALL_RUNNING, CALL_ENDED, CALL_STATE_COUNT };

enum { EXCERPT_SIZE = 300 };

struct http_call {
    TAILQ_ENTRY(http_call) link;
    struct http_client *client;
    enum http_call_state state;
    CURLcode result;
    struct timer *deadline; /* libcurl's timeout would ignore a reply that came while the process was suspended */
    int64_t slice_ms;
    int expiry_count;
    void (*done)(void *context, const struct http_reply *reply);
    void *context;
    const struct http_outgoing *outgoing; /* NULL unless the request has an owner */
    struct connection_slot slot;
    struct connector connector;
    struct transfer transfer;
};

TAILQ_HEAD(http_call_list, http_call);

struct http_client {
    uv_loop_t *loop;
    CURLM *multi;
    struct sockets *sockets;
    char *proxy_url, *no_proxy;
    struct http_call_list calls[CALL_STATE_COUNT];
    struct connection_budget budget;
    struct timer *grant_timer;
    bool (*may_send)(void *context);
    void *may_send_context;
    size_t spare_count;
    struct timer *timer;
    uint64_t timer_due_ms;
};

static void link_call(struct http_call *call, enum http_call_state state)
{
    call->state = state;
    TAILQ_INSERT_TAIL(&call->client->calls[call->state], call, link);
}

static void unlink_call(struct http_call *call)
{
    if (call->state == CALL_RUNNING)
        curl_multi_remove_handle(call->client->multi, call->transfer.easy);
    timer_stop(call->deadline);
    TAILQ_REMOVE(&call->client->calls[call->state], call, link);
}

static void destroy_call(struct http_call *call)
{
    transfer_close(&call->transfer);
    timer_free(call->deadline);
    free(call);
}

static void recycle_call(struct http_call *call)
{
    connection_budget_release(&call->client->budget, &call->slot);
    if (!TAILQ_EMPTY(&call->client->calls[CALL_WAITING]))
        timer_ensure_started(call->client->grant_timer, 0);
    if (call->client->spare_count == MAX_SPARE_CALLS) {
        destroy_call(call);
        return;
    }
    transfer_release_body(&call->transfer);
    call->client->spare_count++;
    link_call(call, CALL_SPARE);
}

static void end_call(struct http_call *call, CURLcode result)
{
    call->result = result;
    unlink_call(call);
    link_call(call, CALL_ENDED);
}

/* The timer is only moved to an earlier time, so most requests do not touch it. An early wake-up is harmless. */
static void schedule_timer(struct http_client *client)
{
    long wait_ms = 0;
    if (TAILQ_EMPTY(&client->calls[CALL_ENDED]))
        curl_multi_timeout(client->multi, &wait_ms);
    uint64_t due_ms = uv_now(client->loop) + (uint64_t)wait_ms;
    if (wait_ms >= 0 && (!timer_is_running(client->timer) || due_ms < client->timer_due_ms)) {
        client->timer_due_ms = due_ms;
        timer_start(client->timer, wait_ms);
    }
}

/* The timeout elapses in slices, so that a suspension of this process, perhaps before the request was sent, consumes
 * only one slice. After the last slice, the loop polls the sockets once more. */
static void on_deadline(void *context)
{
    struct http_call *call = context;
    if (++call->expiry_count < DEADLINE_SLICES + GRACE_ITERATIONS) {
        timer_start(call->deadline, call->expiry_count < DEADLINE_SLICES ? call->slice_ms : 0);
        return;
    }
    end_call(call, CURLE_OPERATION_TIMEDOUT);
    schedule_timer(call->client);
}

static struct http_call *obtain_call(struct http_client *client)
{
    struct http_call *call = TAILQ_LAST(&client->calls[CALL_SPARE], http_call_list);
    if (call) {
        unlink_call(call);
        client->spare_count--;
        return call;
    }
    call = memory_new(sizeof *call);
    call->client = client;
    call->slot.context = call;
    call->deadline = timer_new(client->loop, on_deadline, call);
    transfer_open(&call->transfer);
    sockets_attach_handle(client->sockets, call->transfer.easy, &call->connector);
    call->connector.context = call;
    return call;
}

static void add_transfer(struct http_call *call, int64_t address_timeout_ms)
{
    call->connector.address_timeout_ms = address_timeout_ms;
    call->connector.has_timed_out = false;
    if (curl_multi_add_handle(call->client->multi, call->transfer.easy) != CURLM_OK)
        abort();
}

static int64_t get_address_timeout_ms(int64_t timeout_ms)
{
    int64_t share_ms = timeout_ms / ADDRESS_TIMEOUT_DIVISOR + 1;
    return timeout_ms > 0 && share_ms < MAX_ADDRESS_TIMEOUT_MS ? share_ms : MAX_ADDRESS_TIMEOUT_MS;
}

/* An address that timed out may only be slow: while nothing is sent, try all again with twice the address timeout. */
static void on_transfer_done(struct http_call *call, CURLcode result)
{
    if (result != CURLE_COULDNT_CONNECT || !call->connector.has_timed_out || call->transfer.send_count > 0) {
        end_call(call, result);
        return;
    }
    curl_multi_remove_handle(call->client->multi, call->transfer.easy);
    add_transfer(call, call->connector.address_timeout_ms * 2);
}

static void run_transfers(struct http_client *client, int descriptor, int flags)
{
    int count;
    sockets_run_action(client->sockets, descriptor, flags);
    for (CURLMsg *message; (message = curl_multi_info_read(client->multi, &count));)
        on_transfer_done(sockets_get_connector(message->easy_handle)->context, message->data.result);
}

static void on_ready(void *context, int descriptor, int flags)
{
    struct http_client *client = context;
    run_transfers(client, descriptor, flags);
    /* Calls that end during these callbacks wait for the next iteration, so a fast endpoint cannot starve the loop. */
    size_t count = 0;
    struct http_call *call;
    TAILQ_FOREACH (call, &client->calls[CALL_ENDED], link)
        count++;
    while (count-- > 0 && (call = TAILQ_FIRST(&client->calls[CALL_ENDED]))) {
        TAILQ_REMOVE(&client->calls[CALL_ENDED], call, link);
        struct http_reply reply = transfer_get_reply(&call->transfer, call->result);
        AUTO_BUFFER storage = {};
        if (call->outgoing && reply.outcome == HTTP_ANSWERED)
            reply.excerpt =
                redaction_apply(span_trim(span_head(reply.body, EXCERPT_SIZE)), reply.body, call->outgoing, &storage);
        call->done(call->context, &reply);
        recycle_call(call);
    }
    schedule_timer(client);
}

static void on_timer(void *context)
{
    on_ready(context, CURL_SOCKET_TIMEOUT, 0);
}

static void start_call(struct http_call *call, const struct http_outgoing *outgoing)
{
    struct http_client *client = call->client;
    if (transfer_prepare(&call->transfer, outgoing, &(struct proxy_options){client->proxy_url, client->no_proxy})) {
        add_transfer(call, get_address_timeout_ms(outgoing->timeout_ms));
        link_call(call, CALL_RUNNING);
        call->expiry_count = 0;
        call->slice_ms = (outgoing->timeout_ms + DEADLINE_SLICES - 1) / DEADLINE_SLICES;
        uv_update_time(client->loop);
        if (outgoing->timeout_ms > 0)
            timer_start(call->deadline, call->slice_ms);
        run_transfers(client, CURL_SOCKET_TIMEOUT, 0);
    } else {
        call->result = TRANSFER_REJECTED;
        link_call(call, CALL_ENDED);
    }
    schedule_timer(client);
}

static void start_waiting_calls(void *context)
{
    struct http_client *client = context;
    for (struct connection_slot *slot; (slot = connection_budget_find_grantable(&client->budget));) {
        if (client->may_send && !client->may_send(client->may_send_context)) {
            timer_start(client->grant_timer, SEND_GUARD_POLL_MS);
            return;
        }
        struct http_call *call = slot->context;
        connection_budget_grant(&client->budget, slot);
        if (call->outgoing->after_wait && !call->outgoing->after_wait(call->outgoing->after_wait_context)) {
            error_set(&call->transfer.problem, "the request was withdrawn while it waited for a connection");
            end_call(call, TRANSFER_REJECTED);
            schedule_timer(client);
            continue;
        }
        unlink_call(call);
        start_call(call, call->outgoing);
    }
}

static size_t get_connection_limit(void)
{
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) != 0)
        abort();
    return descriptors.rlim_cur / DESCRIPTORS_PER_CONNECTION;
}

struct http_client *http_client_create(uv_loop_t *loop, const struct proxy_options *proxy)
{
    struct http_client *client = memory_new(sizeof *client);
    client->loop = loop;
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        abort();
    client->multi = curl_multi_init();
    if (!client->multi)
        abort();
    curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, (long)MAX_CACHED_CONNECTIONS);
    connection_budget_init(&client->budget, get_connection_limit());
    /* Idle connections count too: at this limit, libcurl closes the oldest to open a new one. */
    curl_multi_setopt(client->multi, CURLMOPT_MAX_TOTAL_CONNECTIONS, (long)client->budget.total);
    curl_multi_setopt(client->multi, CURLMOPT_PIPELINING, (long)CURLPIPE_NOTHING);
    client->sockets = sockets_create(loop, client->multi, on_ready, client);
    client->timer = timer_new(loop, on_timer, client);
    client->grant_timer = timer_new(loop, start_waiting_calls, client);
    for (size_t state = 0; state < CALL_STATE_COUNT; state++)
        TAILQ_INIT(&client->calls[state]);
    http_client_set_proxy(client, proxy);
    return client;
}

void http_client_destroy(struct http_client *client)
{
    if (!client)
        return;
    for (size_t state = 0; state < CALL_STATE_COUNT; state++) {
        TAILQ_FOREACH_SAFE (call, &client->calls[state], link) {
            unlink_call(call);
            destroy_call(call);
        }
    }
    curl_multi_cleanup(client->multi);
    sockets_destroy(client->sockets);
    timer_free(client->timer);
    timer_free(client->grant_timer);
    connection_budget_free(&client->budget);
    http_client_set_proxy(client, nullptr);
    free(client);
    curl_global_cleanup();
}

void http_client_set_proxy(struct http_client *client, const struct proxy_options *proxy)
{
    free(client->proxy_url);
    free(client->no_proxy);
    client->proxy_url = proxy ? memory_copy_text(proxy->url) : nullptr;
    client->no_proxy = proxy ? memory_copy_text(proxy->no_proxy) : nullptr;
}

void http_client_set_send_guard(struct http_client *client, bool (*may_send)(void *context), void *context)
{
    client->may_send = may_send;
    client->may_send_context = context;
}

struct http_call *http_client_send(struct http_client *client, const struct http_outgoing *outgoing,
                                   void (*done)(void *context, const struct http_reply *reply), void *context)
{
    struct http_call *call = obtain_call(client);
    call->done = done;
    call->context = context;
    call->outgoing = outgoing->owner ? outgoing : nullptr;
    if (!outgoing->owner || connection_budget_acquire(&client->budget, &call->slot, outgoing->owner))
        start_call(call, outgoing);
    else
        link_call(call, CALL_WAITING);
    return call;
}

void http_call_cancel(struct http_call *call)
{
    unlink_call(call);
    recycle_call(call);
}
