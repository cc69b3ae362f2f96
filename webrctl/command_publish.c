/* command_publish.c: sends an event to the ingest listener, as one of its publishers would. */
#include <inttypes.h>
#include <stdlib.h>

#include "common/core/signature/webhook.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/headers.h"
#include "common/lib/http/url.h"
#include "webrctl/printout.h"
#include "webrctl/remote_model.h"
#include "webrctl/sample_event.h"

#define KEY_VARIABLE "WEBR_KEY"

static void sign_standard_webhook(struct sample_event *sample, struct string_list secrets)
{
    AUTO_BUFFER id = {}, timestamp = {}, signatures = {};
    buffer_add(&id, headers_get(buffer_span(&sample->headers), SPAN("webhook-id")));
    if (!id.size) {
        buffer_format(&id, "msg_%016" PRIx64, crypto_get_random_number());
        headers_add(&sample->headers, SPAN("webhook-id"), buffer_span(&id));
    }
    buffer_format(&timestamp, "%" PRId64, clock_get_wall_ms() / SECOND_MS);
    struct webhook webhook = {buffer_span(&id), buffer_span(&timestamp), buffer_span(&sample->body)};
    webhook_add_signatures(&signatures, &webhook, secrets);
    headers_add(&sample->headers, SPAN("webhook-timestamp"), buffer_span(&timestamp));
    headers_add(&sample->headers, SPAN("webhook-signature"), buffer_span(&signatures));
}

static void add_credentials(struct sample_event *sample, const struct publisher *publisher)
{
    AUTO_BUFFER value = {};
    switch (publisher->auth) {
    case AUTH_KEY:
        buffer_format(&value, "Bearer %s", publisher->keys.items[0]);
        headers_add(&sample->headers, SPAN("Authorization"), buffer_span(&value));
        break;
    case AUTH_GITHUB:
        webhook_add_github_signature(&value, buffer_span(&sample->body), publisher->keys.items[0]);
        headers_add(&sample->headers, SPAN(WEBHOOK_GITHUB_HEADER), buffer_span(&value));
        break;
    case AUTH_GITLAB:
        headers_add(&sample->headers, SPAN("X-Gitlab-Token"), span_of(publisher->keys.items[0]));
        break;
    case AUTH_STANDARD_WEBHOOKS:
        sign_standard_webhook(sample, publisher->keys);
        break;
    case AUTH_NONE:
        break;
    }
}

static void add_path(struct buffer *path, const struct sample_event *sample, const struct publisher *publisher)
{
    bool is_to_topic = sample_event_has_schema(sample) && publisher->auth == AUTH_KEY;
    buffer_add_text(path, is_to_topic ? "/topics/" : "/inbox/v4/");
    url_encode(path, span_of(sample->name));
    buffer_add_text(path, is_to_topic ? "/api/events" : "/");
    if (!is_to_topic)
        url_encode(path, span_of(publisher->identity.name));
}

static bool send_as_publisher(const struct publisher *publisher, struct sample_event *sample,
                              const struct invocation *invocation, struct error *error)
{
    const struct ingest_settings *ingest = &invocation->model->settings.ingest;
    AUTO_BUFFER path = {}, reply = {};
    add_path(&path, sample, publisher);
    add_credentials(sample, publisher);
    struct http_outgoing request = {"POST", buffer_text(&path), buffer_span(&sample->headers),
                                    buffer_span(&sample->body), .timeout_ms = ingest->sync_timeout_ms + MINUTE_MS};
    bool is_accepted = remote_call(invocation->remote, request, &reply, error);
    if (is_accepted)
        printout_block(0, buffer_span(&reply));
    return is_accepted;
}

static bool publish_sample(const struct invocation *invocation, struct sample_event *sample, struct error *error)
{
    const char *name = invocation->options.publisher, *key = getenv(KEY_VARIABLE);
    if (!sample->publisher && !name)
        return error_set(error,
                         "no publisher in the file may send %s; name it in a publisher's `events`, or use "
                         "--publisher",
                         sample->name);
    struct publisher publisher = sample->publisher ? *sample->publisher : (struct publisher){.identity.name = name};
    if (publisher.identity.is_from_file || publisher.auth == AUTH_NONE)
        return send_as_publisher(&publisher, sample, invocation, error);
    if (!key || !*key)
        return error_set(error,
                         "the file has no publisher \"%s\"; if it was registered through the API, put its key "
                         "in " KEY_VARIABLE,
                         publisher.identity.name);
    publisher.keys = (struct string_list){&key, 1};
    return send_as_publisher(&publisher, sample, invocation, error);
}

static bool is_all_in_file(const struct invocation *invocation)
{
    const struct model *model = invocation->model;
    const char *publisher = invocation->options.publisher;
    return model_find_event_type(model, span_of(invocation->words[0])) &&
           (publisher ? model_find_publisher(model, span_of(publisher)) != nullptr : model->publisher_count > 0);
}

static bool run_publish(const struct invocation *invocation, struct error *error)
{
    /* If webr-dispatch is unreachable, the event is posted to /inbox with a plain key, and gerouter validates it. */
    const struct model *model =
        is_all_in_file(invocation) ? model_retain(invocation->model) : remote_model_load(invocation, error);
    struct sample_event sample = {};
    bool is_published =
        sample_event_read(&sample, invocation, model, error) && publish_sample(invocation, &sample, error);
    sample_event_free(&sample);
    model_release(model);
    return is_published;
}

const struct command command_publish = {"publish",
                                        "EVENT [FILE]",
                                        "send an event, from a file or standard input",
                                        .min_words = 1,
                                        .max_words = 2,
                                        .options = "publisher header",
                                        .needs = NEEDS_INGEST,
                                        .run = run_publish};
