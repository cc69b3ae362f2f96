#include "webr-dispatch/api/playground.h"

#include "common/core/config/config_file.h"
#include "common/core/ingest/stored_headers.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/list.h"
#include "common/lib/base/memory.h"
#include "common/lib/http/url.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"
#include "webr-dispatch/api/event_json.h"
#include "webr-dispatch/api/event_lookup.h"
#include "webr-dispatch/api/operations_api.h"
#include "webr-dispatch/api/playground_run.h"

#define DEFAULT_URL "https://example.org/hook"

enum { MAX_RUNS = 8, MAX_REPORTED_CALLS = 100, MAX_CALL_BODY_BYTES = 16 << 10 };

struct playground {
    struct script_pool *pool; /* created on first use */
    LIST_HEAD(, playground_run) runs;
    size_t run_count;
};

static void free_run(struct playground *playground, struct playground_run *run)
{
    playground->run_count--;
    LIST_REMOVE(run, entries);
    dry_run_free(&run->dry_run);
    event_outcome_destroy(run->outcome);
    filter_destroy(run->filter);
    script_destroy(run->script);
    model_release(run->model);
    buffer_free(&run->routing_explanation);
    buffer_free(&run->calls);
    buffer_free(&run->log_lines);
    free(run);
}

static void finish_run(void *context)
{
    struct playground_run *run = context;
    struct admin_call *call = run->call;
    struct buffer out = {};
    playground_run_add_report(&out, run);
    free_run(((struct operations *)call->context)->playground, run);
    operations_reply(call, &out);
}

static void record_call(void *context, const struct endpoint *endpoint, const struct script_call *call)
{
    struct playground_run *run = context;
    if (run->dry_run.call_count > MAX_REPORTED_CALLS)
        return;
    json_write_raw(&run->calls, nullptr, "{");
    json_write_text(&run->calls, "endpoint", span_of(endpoint->identity.name));
    json_write_text(&run->calls, "method", call->method);
    json_write_text(&run->calls, "path", call->path);
    json_write_number(&run->calls, "size", (int64_t)call->body.size);
    if (call->body.size <= MAX_CALL_BODY_BYTES)
        event_json_add_body(&run->calls, call->body);
    json_write_close(&run->calls, "}");
}

static void record_log_line(void *context, struct span line)
{
    json_write_text(&((struct playground_run *)context)->log_lines, nullptr, line);
}

static struct span find_script(void *context, struct span name)
{
    const struct model *model = operations_get_model(context);
    for (size_t i = 0; i < model->script_count; i++)
        if (span_equals(name, span_of(model->scripts[i].identity.name)))
            return span_of(model->scripts[i].source);
    return SPAN_ABSENT;
}

/* If the request names no subscription, use one that matches the event and has default settings. */
static void init_temporary_subscription(struct playground_run *run, struct span url)
{
    const struct event *event = &run->outcome->event;
    const struct event_type *type = model_find_event_type(run->model, event->name);
    const char **names = arena_new(&run->call->arena, sizeof *names);
    const char *url_text = url.data ? url.data : DEFAULT_URL;
    *names = arena_copy(&run->call->arena, event->name);
    run->temporary_subscriber = (struct subscriber){.identity.name = "playground", .is_active = true};
    run->subscription = (struct subscription){.identity.name = "playground",
                                              .label = "the playground",
                                              .subscriber = &run->temporary_subscriber,
                                              .kind = type ? type->kind : EVENT_TOPIC,
                                              .is_active = true,
                                              .events = {names, 1},
                                              .address = {.url = url_text, .display_url = url_text}};
}

/* An absent `filter` or `script` keeps the subscription's own; an empty one removes it. */
static void replace_filter(struct playground_run *run, struct api_args *args)
{
    struct span source = span_trim(api_args_get_text(args, "filter"));
    if (source.size > 0)
        run->filter = filter_compile(source, &run->filter_error);
    if (json_dom_get_member(args->body, "filter"))
        run->subscription.filter = run->filter;
}

static void replace_script(struct playground_run *run, struct api_args *args)
{
    struct operations *ops = run->call->context;
    struct subscription *subscription = &run->subscription;
    struct span source = api_args_get_text(args, "script");
    const char *init_script = live_config_get_file(ops->daemon->live_config)->parsed.init_script;
    /* A viewer has no other access to the init script's contents, and the model's scripts are compiled with it. */
    bool hides_init = run->call->is_viewer && init_script;
    struct script_library library = {find_script, ops, hides_init ? SPAN_ABSENT : span_of(init_script)};
    if (span_trim(source).size > 0)
        run->script = script_compile("the script", source, &library, &run->script_error);
    if (json_dom_get_member(args->body, "script"))
        subscription->script = run->script;
    run->lacks_init_script = hides_init && run->script;
    if (hides_init && (subscription->orchestration || subscription->script != run->script))
        run->skip_reason = "a stored script includes the init script, which only an administrator may run";
}

/* Only the first subscription that matches answers a SYNC event. */
static void check_sync_precedence(struct playground_run *run, const struct subscription *original)
{
    struct router *router = operations_get_router(run->call->context);
    const struct route_match *matches;
    if (router_match(router, &run->outcome->event, &matches) > 0 && matches[0].subscription < original) {
        run->routing_result = FILTER_FALSE;
        buffer_clear(&run->routing_explanation);
        buffer_format(&run->routing_explanation, "%s matches first, and answers the event",
                      matches[0].subscription->label);
    }
}

static void start_dry_run(struct playground_run *run)
{
    static const struct dry_run_handlers handlers = {.done = finish_run, .call = record_call, .log = record_log_line};
    struct operations *ops = run->call->context;
    struct playground *playground = ops->playground;
    const struct worker_settings *worker = &run->model->settings.worker;
    struct script_limits limits = {worker->script_time_limit_ms, worker->script_memory_limit};
    if (!playground->pool)
        playground->pool = script_pool_create(ops->daemon->loop, limits);
    script_pool_set_limits(playground->pool, limits);
    run->dry_run = (struct dry_run){playground->pool,     run->model, &run->subscription,
                                    &run->outcome->event, &handlers,  .context = run};
    dry_run_start(&run->dry_run);
}

/* Takes ownership of `outcome`. Later stages run even without a match, so that each can be tested alone. */
static void start_run(struct admin_call *call, struct event_outcome *outcome)
{
    struct operations *ops = call->context;
    struct api_args args = {call, .body = call->body};
    struct span label = api_args_get_text(&args, "subscription");
    const struct subscription *original =
        label.data ? model_find_subscription(operations_get_model(ops), label) : nullptr;
    if (label.data && (!original || span_starts_with(label, SPAN(CALLBACKS_PREFIX)))) {
        admin_call_fail(call, 404, "no subscription in effect has the label \"%s\"", label.data);
        event_outcome_destroy(outcome);
        return;
    }
    struct playground_run *run = memory_new(sizeof *run);
    *run = (struct playground_run){.call = call, .model = model_retain(operations_get_model(ops)), .outcome = outcome};
    LIST_INSERT_HEAD(&ops->playground->runs, run, entries);
    if (++ops->playground->run_count > MAX_RUNS)
        run->skip_reason = "too many scripts are being tried at once; try again";
    buffer_add_byte(&run->calls, '[');
    buffer_add_byte(&run->log_lines, '[');
    if (original)
        run->subscription = *original;
    else
        init_temporary_subscription(run, api_args_get_text(&args, "url"));
    replace_filter(run, &args);
    replace_script(run, &args);
    run->routing_result = router_test_subscription(operations_get_router(ops), &run->subscription, &outcome->event,
                                                   &run->routing_explanation);
    if (original && original->kind == EVENT_SYNC && run->routing_result != FILTER_FALSE)
        check_sync_precedence(run, original);
    if (run->skip_reason || *run->script_error.text)
        finish_run(run);
    else
        start_dry_run(run);
}

static void run_stored_event(struct admin_call *call, struct event_trace *trace)
{
    struct event_outcome *outcome = trace->outcome;
    trace->outcome = nullptr;
    start_run(call, outcome);
}

/* Appends those of `request_headers` that gerouter would store with the event. */
static void add_event_headers(struct buffer *out, json_object *request_headers)
{
    AUTO_BUFFER headers = {};
    if (json_object_is_type(request_headers, json_type_object)) {
        json_object_object_foreach (request_headers, name, value) {
            headers_add(&headers, span_of(name), span_of(json_object_get_string(value)));
        }
    }
    struct span content_type = headers_get(buffer_span(&headers), SPAN("Content-Type"));
    stored_headers_add(out, buffer_span(&headers), (struct string_list){});
    headers_add(out, SPAN("Content-Type"), content_type.data ? content_type : SPAN("application/json"));
}

static struct event_outcome *create_sample_event(struct api_args *args)
{
    AUTO_BUFFER headers = {};
    add_event_headers(&headers, json_dom_get_member(args->body, "headers"));
    struct span name = api_args_get_text(args, "event"), body = api_args_get_text(args, "body");
    const struct event_type *type =
        name.data ? model_find_event_type(operations_get_model(args->call->context), name) : nullptr;
    struct sha256 digest = crypto_sha256(body);
    char digits[EVENT_DIGEST_SIZE];
    crypto_write_hex(digits, sha256_span(&digest));
    struct event event = {.id = {digits, OCCURRENCE_ID_SIZE},
                          .digest = {digits, sizeof digits},
                          .accepted_ms = clock_get_wall_ms(),
                          .name = type        ? span_of(type->identity.name)
                                  : name.data ? name
                                              : SPAN("Sample"),
                          .publisher = api_args_get_text(args, "publisher"),
                          .content_type = headers_get(buffer_span(&headers), SPAN("Content-Type")),
                          .headers = buffer_span(&headers),
                          .body = body};
    struct error error;
    if (json_is_content_type(event.content_type) && !json_validate(body, &error).data)
        api_args_reject(args, "body: gerouter would refuse it: %s", error.text);
    return event_outcome_create(0, &(struct stored_event){.event = event}, true);
}

static void handle_try(struct admin_call *call)
{
    struct api_args args;
    if (!api_args_from_body(&args, call,
                            "event_id, event, publisher, body, headers, subscription, url, filter, script"))
        return;
    struct span event_id = api_args_get_text(&args, "event_id"), url = api_args_get_text(&args, "url");
    if (!event_id.data && !json_dom_get_member(args.body, "body"))
        api_args_reject(&args, "give the event_id of a stored event, or a body");
    if (url.data && api_args_get_text(&args, "subscription").data)
        api_args_reject(&args, "url: give either a subscription or a url");
    if (url.data && !url_has_origin_of(url, url.data))
        api_args_reject(&args, "url: expected an http:// or https:// URL");
    struct event_outcome *outcome = event_id.data ? nullptr : create_sample_event(&args);
    if (!api_args_validate(&args))
        event_outcome_destroy(outcome);
    else if (outcome)
        start_run(call, outcome);
    else
        event_lookup_start(call, event_id, run_stored_event);
}

const struct api_route playground_routes[] = {
    {"POST", "/api/v1/try", ACCESS_VIEWER, DIALECT_NATIVE, handle_try,
     .summary = "Route a stored or a given event to a subscription and build its request, sending nothing",
     .body_schema =
         "{\"type\":\"object\",\"properties\":{\"event_id\":{\"type\":\"string\"},\"event\":{\"type\":\"string\"},"
         "\"publisher\":{\"type\":\"string\"},\"body\":{},\"headers\":{\"type\":\"object\"},"
         "\"subscription\":{\"type\":\"string\"},\"url\":{\"type\":\"string\"},"
         "\"filter\":{\"type\":\"string\"},\"script\":{\"type\":\"string\"}}}"},
    {},
};

struct playground *playground_create(struct operations *ops)
{
    return ops->playground = memory_new(sizeof(struct playground));
}

void playground_destroy(struct playground *playground)
{
    if (!playground)
        return;
    LIST_FOREACH_SAFE (run, &playground->runs, entries)
        free_run(playground, run);
    if (playground->pool)
        script_pool_destroy(playground->pool);
    free(playground);
}
