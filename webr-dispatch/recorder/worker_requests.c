#include "webr-dispatch/recorder/worker_requests.h"

#include "common/lib/base/crypto.h"
#include "common/lib/base/list.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"

enum { QUERY_INTERVAL_MS = 500, COMMAND_TIMEOUT_MS = COMMAND_LEASE_MS + 1000 };

struct worker_request {
    struct worker_requests *requests;
    const struct worker_request_handlers *handlers;
    void *context;
    char *destination;
    uint64_t id;
    struct timer *query_timer, *timeout_timer;
    TAILQ_ENTRY(worker_request) entries;
};

struct worker_requests {
    uv_loop_t *loop;
    struct journal *journal;
    TAILQ_HEAD(, worker_request) pending;
};

struct worker_requests *worker_requests_create(uv_loop_t *loop, struct journal *journal)
{
    struct worker_requests *requests = memory_new(sizeof *requests);
    requests->loop = loop;
    requests->journal = journal;
    TAILQ_INIT(&requests->pending);
    return requests;
}

void worker_requests_destroy(struct worker_requests *requests)
{
    for (const struct worker_request *request; (request = TAILQ_FIRST(&requests->pending));)
        request->handlers->timed_out(request->context);
    free(requests);
}

void worker_requests_handle_record(struct worker_requests *requests, const struct record *record)
{
    bool is_reply = record->kind == RECORD_STUCK_REPLY || record->kind == RECORD_COMMAND_REPLY;
    TAILQ_FOREACH_SAFE (request, &requests->pending, entries) {
        if (is_reply ? record->generation == request->id
                     : span_equals(record->destination, span_of(request->destination)))
            request->handlers->record(request->context, record);
    }
}

static void write_record(const struct worker_request *request, struct record record)
{
    record.destination = span_of(request->destination);
    record.generation = request->id;
    journal_write(request->requests->journal, &record);
    journal_flush(request->requests->journal);
}

static void send_query(void *context)
{
    struct worker_request *request = context;
    write_record(request, (struct record){.kind = RECORD_STUCK_QUERY});
    timer_start(request->query_timer, QUERY_INTERVAL_MS);
}

struct worker_request *worker_request_create(struct worker_requests *requests, struct span destination,
                                             const struct worker_request_handlers *handlers, void *context)
{
    struct worker_request *request = memory_new(sizeof *request);
    *request = (struct worker_request){.requests = requests,
                                       .handlers = handlers,
                                       .context = context,
                                       .destination = span_copy(destination),
                                       .id = crypto_get_random_number(),
                                       .query_timer = timer_new(requests->loop, send_query, request),
                                       .timeout_timer = timer_new(requests->loop, handlers->timed_out, context)};
    TAILQ_INSERT_TAIL(&requests->pending, request, entries);
    worker_request_set_timeout(request, WORKER_QUERY_TIMEOUT_MS);
    send_query(request);
    return request;
}

void worker_request_destroy(struct worker_request *request)
{
    if (!request)
        return;
    TAILQ_REMOVE(&request->requests->pending, request, entries);
    timer_free(request->query_timer);
    timer_free(request->timeout_timer);
    free(request->destination);
    free(request);
}

void worker_request_send_command(struct worker_request *request, enum record_kind kind, const struct record *reply,
                                 struct span stuck_list)
{
    timer_stop(request->query_timer);
    worker_request_set_timeout(request, COMMAND_TIMEOUT_MS);
    write_record(request, (struct record){kind, .position = reply->position, .detail = stuck_list});
}

void worker_request_set_timeout(struct worker_request *request, int64_t timeout_ms)
{
    timer_start(request->timeout_timer, timeout_ms);
}
