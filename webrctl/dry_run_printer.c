#include "webrctl/dry_run_printer.h"

#include "common/core/request/dry_run.h"
#include "common/lib/base/memory.h"
#include "webrctl/printout.h"

enum { INDENT = 4 };

struct dry_run_printer {
    const struct model *model;
    uv_loop_t loop;
    struct script_pool *pool;
    struct dry_run run;
};

struct dry_run_printer *dry_run_printer_create(const struct model *model)
{
    const struct worker_settings *worker = &model->settings.worker;
    struct dry_run_printer *printer = memory_new(sizeof *printer);
    printer->model = model;
    uv_loop_init(&printer->loop);
    printer->pool = script_pool_create(
        &printer->loop, (struct script_limits){worker->script_time_limit_ms, worker->script_memory_limit});
    return printer;
}

void dry_run_printer_destroy(struct dry_run_printer *printer)
{
    script_pool_destroy(printer->pool);
    uv_run(&printer->loop, UV_RUN_DEFAULT);
    uv_loop_close(&printer->loop);
    free(printer);
}

static void on_done(void *context)
{
    uv_stop(&((struct dry_run_printer *)context)->loop);
}

static void print_call(void *, const struct endpoint *endpoint, const struct script_call *call)
{
    struct span base = span_of(endpoint->address.display_url);
    base.size -= span_ends_with(base, SPAN("/"));
    printout_line("%*sCall %d, not made: %.*s %.*s%s%.*s", INDENT, "", call->number, SPAN_PRINT(call->method),
                  SPAN_PRINT(base), span_starts_with(call->path, SPAN("/")) ? "" : "/", SPAN_PRINT(call->path));
    printout_block(2 * INDENT, call->body);
}

static void print_orchestration(void *context)
{
    printout_line("%*sRuns %s", INDENT, "", ((struct dry_run_printer *)context)->run.subscription->address.display_url);
}

static void print_request(struct dry_run *run)
{
    AUTO_BUFFER headers = {};
    if (run->subscription->target == TARGET_HTTP)
        printout_line("%*s%s %s", INDENT, "", run->request.outgoing.method, buffer_text(&run->request.display_url));
    else
        printout_line("%*sA message in %s", INDENT, "", run->subscription->address.display_url);
    dry_run_add_redacted_headers(&headers, run);
    printout_message(INDENT, buffer_span(&headers), run->request.outgoing.body);
}

static void print_outcome(struct dry_run *run)
{
    const struct script_result *result = run->result;
    switch (run->outcome) {
    case DRY_RUN_REQUEST:
        print_request(run);
        break;
    case DRY_RUN_RESPONSE:
        printout_line("%*sAnswers %d", INDENT, "", result && result->status ? result->status : 200);
        printout_message(INDENT, SPAN(""), result && result->message.data ? result->message : run->event->body);
        break;
    case DRY_RUN_ORCHESTRATED:
        break;
    case DRY_RUN_DROPPED:
        printout_line("%*sThe script drops it%s%.*s", INDENT, "", result->drop_reason.size ? ": " : ".",
                      SPAN_PRINT(result->drop_reason));
        break;
    case DRY_RUN_SCRIPT_FAILED:
        printout_line("%*sThe script fails: %s", INDENT, "", run->error.text);
        break;
    case DRY_RUN_INVALID_REQUEST:
        printout_line("%*sIt cannot be sent: %s", INDENT, "", run->error.text);
        break;
    }
}

void dry_run_printer_run(struct dry_run_printer *printer, const struct subscription *subscription,
                         const struct event *event)
{
    static const struct dry_run_handlers handlers = {
        .done = on_done, .call = print_call, .orchestrate = print_orchestration};
    printer->run = (struct dry_run){printer->pool, printer->model, subscription, event, &handlers, .context = printer};
    dry_run_start(&printer->run);
    uv_run(&printer->loop, UV_RUN_DEFAULT);
    print_outcome(&printer->run);
    dry_run_free(&printer->run);
}
