#include "common/core/request/request_stages.h"

#include <assert.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"

/* Returns true if the next stage may run now. Otherwise the stage must, now or later, call either request_stages_run to
 * continue or finish_stages. A stage that waits for a request of its own keeps it in `call`. */
typedef bool request_stage(struct request_stages *stages);

static void finish_stages(void *context, const struct http_reply *reply)
{
    struct request_stages *stages = context;
    stages->call = nullptr;
    stages->next_index = 0;
    stages->done(stages->context, reply);
}

static bool add_credentials(struct request_stages *stages)
{
    struct request *request = stages->request;
    const struct endpoint *endpoint = request->endpoint;
    assert(!endpoint != !request->subscription);
    request->outgoing.tls = endpoint ? &endpoint->tls : &request->subscription->subscriber->tls;
    request->outgoing.user = endpoint ? endpoint->user : nullptr;
    request->outgoing.password = endpoint ? endpoint->password : nullptr;
    return true;
}

static bool add_signature(struct request_stages *stages)
{
    request_sign(stages->request);
    return true;
}

static bool may_send(const struct request_stages *stages)
{
    return !stages->may_send || stages->may_send(stages->context);
}

/* Receivers reject an old webhook-timestamp. */
static bool refresh_request(void *context)
{
    struct request_stages *stages = context;
    if (stages->request->is_webhook)
        request_update_timestamp(stages->request, clock_get_wall_ms());
    return may_send(stages);
}

static bool send_request(struct request_stages *stages)
{
    struct http_outgoing *outgoing = &stages->request->outgoing;
    outgoing->after_wait = refresh_request;
    outgoing->after_wait_context = stages;
    if (!may_send(stages))
        finish_stages(stages, &(struct http_reply){HTTP_INVALID, .problem = "the request was withdrawn"});
    else if (!stages->pipeline->http)
        finish_stages(stages, &(struct http_reply){HTTP_ANSWERED, .status = 200, .body = SPAN("{}")});
    else
        stages->call = http_client_send(stages->pipeline->http, outgoing, finish_stages, stages);
    return false;
}

static request_stage *const stage_table[] = {
    add_credentials,
    add_signature,
    send_request,
};

void request_stages_run(struct request_stages *stages)
{
    assert(stages->next_index < COUNT_OF(stage_table));
    while (stage_table[stages->next_index++](stages))
        continue;
}

void request_stages_cancel(struct request_stages *stages)
{
    if (stages->call)
        http_call_cancel(stages->call);
    stages->call = nullptr;
    stages->next_index = 0;
}
