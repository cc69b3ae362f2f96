/* command_try.c: routes an event as webr-dispatch would, without sending it, and shows each subscription's outcome. */
#include <stdio.h>

#include "common/core/eventgrid/split.h"
#include "common/core/ingest/gerrit_stamp.h"
#include "common/core/ingest/stored_headers.h"
#include "common/core/match/router.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/headers.h"
#include "common/lib/document/spelling_suggestion.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"
#include "webrctl/dry_run_printer.h"
#include "webrctl/printout.h"
#include "webrctl/remote_model.h"
#include "webrctl/sample_event.h"

struct try_context {
    const struct model *model;
    struct router *router;
    struct dry_run_printer *printer;
    struct error fetch_error;    /* why the model lacks the API's registrations, or empty */
    const struct gerrit *gerrit; /* the event's source, or NULL */
};

static const char *get_match_text(const struct subscription *subscription)
{
    if (subscription->group && subscription->group->member_count > 1)
        return "gets it, unless another member of its group does";
    return subscription->kind == EVENT_SYNC ? "answers it" : "gets it";
}

/* Matches are printed first, since they matter most in a long list. */
static void try_event(const struct try_context *context, const struct event *event)
{
    const struct model *model = context->model;
    AUTO_BUFFER misses = {}, reason = {};
    size_t count = 0;
    for (size_t i = 0; i < model->subscription_count; i++) {
        const struct subscription *subscription = &model->subscriptions[i];
        buffer_clear(&reason);
        if (!router_explain(context->router, subscription, event, &reason)) {
            buffer_format(&misses, "- %s does not: %s\n", subscription->label, buffer_text(&reason));
        } else if (subscription->kind == EVENT_SYNC && count) {
            buffer_format(&misses, "- %s does not: it matches, but only the first match answers\n",
                          subscription->label);
        } else {
            count++;
            printout_line("+ %s %s", subscription->label, get_match_text(subscription));
            dry_run_printer_run(context->printer, subscription, event);
            putchar('\n');
        }
    }
    printout_block(0, buffer_span(&misses));
    printout_line("%.*s matches %zu of the %s%zu subscriptions. Nothing was sent.", SPAN_PRINT(event->name), count,
                  *context->fetch_error.text ? "file's " : "", model->subscription_count);
}

/* Gerrit's version is known only over SSH, and so is left out. */
static void try_stamped_event(const struct try_context *context, struct event event)
{
    AUTO_BUFFER headers = {}, stamp = {}, body = {};
    gerrit_stamp_make(&headers, &stamp, context->gerrit, SPAN_ABSENT, event.digest);
    event.headers = buffer_span(&headers);
    if (!context->gerrit->broker->is_raw && !json_get_member(event.body, SPAN("provider")).data) {
        gerrit_stamp_splice(&body, event.body, buffer_span(&stamp));
        event.body = buffer_span(&body);
    }
    try_event(context, &event);
}

static void try_body(const struct try_context *context, struct event event, struct span body)
{
    struct sha256 digest = crypto_sha256(body);
    char digits[EVENT_DIGEST_SIZE];
    crypto_write_hex(digits, sha256_span(&digest));
    event.body = body;
    event.digest = (struct span){digits, sizeof digits};
    event.id = span_head(event.digest, OCCURRENCE_ID_SIZE);
    if (context->gerrit)
        try_stamped_event(context, event);
    else
        try_event(context, &event);
}

static bool try_elements(const struct try_context *context, struct event event, const struct sample_event *sample,
                         struct error *error)
{
    struct grid_split split = {};
    bool is_accepted = grid_split_request(&split, sample->type->input_schema, buffer_span(&sample->headers), event.body,
                                          error) == GRID_ACCEPTED;
    event.content_type = split.content_type;
    for (size_t i = 0; is_accepted && i < split.count; i++) {
        if (split.count > 1)
            printf("%sEvent %zu of %zu:\n", i ? "\n" : "", i + 1, split.count);
        try_body(context, event, split.elements[i].body);
    }
    grid_split_free(&split);
    return is_accepted || error_prefix(error, "gerouter would refuse this");
}

static bool check_name(const struct model *model, const struct sample_event *sample, struct error *error)
{
    if (sample->type || event_name_has_gerrit_prefix(span_of(sample->name)))
        return true;
    struct spelling_suggestion suggestion = {.written = sample->name};
    for (size_t i = 0; i < model->event_type_count; i++)
        spelling_suggestion_add_candidate(&suggestion, model->event_types[i].identity.name);
    if (suggestion.name)
        return error_set(error, "unknown event \"%s\"; did you mean \"%s\"?", sample->name, suggestion.name);
    return error_set(error, "unknown event \"%s\"; name one of the file's `events`, or Gerrit.TYPE", sample->name);
}

static const struct gerrit *find_gerrit(const struct model *model, const char *event, const char *requested_name)
{
    for (size_t i = 0; event_name_has_gerrit_prefix(span_of(event)) && i < model->gerrit_count; i++)
        if (!requested_name || strcmp(requested_name, model->gerrits[i].name) == 0)
            return &model->gerrits[i];
    return nullptr;
}

static const char *get_publisher_name(const struct try_context *context, const struct sample_event *sample,
                                      const char *requested_name)
{
    if (context->gerrit)
        return context->gerrit->name;
    if (sample->publisher)
        return sample->publisher->identity.name;
    return requested_name ? requested_name : "webrctl";
}

static void keep_headers(struct buffer *kept, const struct sample_event *sample)
{
    struct span given = buffer_span(&sample->headers), rest = given;
    stored_headers_add(kept, given, sample->publisher ? sample->publisher->keys : (struct string_list){});
    headers_add(kept, SPAN("Content-Type"), headers_get(given, SPAN("Content-Type")));
    for (struct header header; headers_next(&rest, &header);)
        if (!headers_get(buffer_span(kept), header.name).data)
            printout_line("gerouter does not keep %.*s as it is, so no filter or script sees it here.",
                          SPAN_PRINT(header.name));
}

static bool try_sample(const struct try_context *context, const struct sample_event *sample, struct event event,
                       struct error *error)
{
    if (sample_event_has_schema(sample))
        return try_elements(context, event, sample, error);
    struct span json = json_validate(event.body, error);
    if (!json.data && (context->gerrit || json_is_content_type(event.content_type)))
        return error_prefix(error, "gerouter would refuse this");
    if (context->gerrit && json_get_kind(json) != JSON_OBJECT)
        return error_set(error, "gerouter would refuse this: a Gerrit event is one JSON object");
    try_body(context, event, context->gerrit ? json : event.body);
    return true;
}

static bool try_as_publisher(struct try_context *context, const struct sample_event *sample, const char *publisher,
                             struct error *error)
{
    AUTO_BUFFER headers = {};
    keep_headers(&headers, sample);
    context->gerrit = find_gerrit(context->model, sample->name, publisher);
    struct event event = {.accepted_ms = clock_get_wall_ms(),
                          .name = span_of(sample->name),
                          .publisher = span_of(get_publisher_name(context, sample, publisher)),
                          .content_type = headers_get(buffer_span(&headers), SPAN("Content-Type")),
                          .headers = buffer_span(&headers),
                          .body = buffer_span(&sample->body)};
    return try_sample(context, sample, event, error);
}

static bool run_try(const struct invocation *invocation, struct error *error)
{
    struct try_context context = {};
    context.model = remote_model_load(invocation, &context.fetch_error);
    context.router = router_create(context.model);
    context.printer = dry_run_printer_create(context.model);
    struct sample_event sample = {};
    /* Scripts log to standard error, and their lines should appear next to the run that wrote them. */
    setvbuf(stdout, nullptr, _IOLBF, 0);
    bool is_tried = sample_event_read(&sample, invocation, context.model, error) &&
                    check_name(context.model, &sample, error) &&
                    try_as_publisher(&context, &sample, invocation->options.publisher, error);
    if (*context.fetch_error.text && context.model->settings.admin.account_count)
        printout_line("Anything registered through the API is left out: %s", context.fetch_error.text);
    sample_event_free(&sample);
    dry_run_printer_destroy(context.printer);
    router_destroy(context.router);
    model_release(context.model);
    return is_tried;
}

const struct command command_try = {
    "try",          "EVENT [FILE]", "show who would get an event, and each request; send nothing",
    .min_words = 1, .max_words = 2, .options = "publisher header",
    .run = run_try};
