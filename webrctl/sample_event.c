#include "webrctl/sample_event.h"

#include "common/lib/base/file.h"
#include "common/lib/base/headers.h"
#include "common/lib/http/fields.h"

static const struct publisher *choose_publisher(const struct model *model, const char *event)
{
    const struct publisher *chosen = nullptr;
    for (size_t i = 0; i < model->publisher_count; i++) {
        /* Prefer a publisher with a plain key, which every route accepts. */
        const struct publisher *publisher = &model->publishers[i];
        if (publisher_may_send(publisher, span_of(event)) &&
            (!chosen || (chosen->auth != AUTH_KEY && publisher->auth == AUTH_KEY && publisher->identity.is_from_file)))
            chosen = publisher;
    }
    return chosen;
}

static bool read_headers(struct sample_event *sample, const struct webrctl_options *options, struct error *error)
{
    for (size_t i = 0; i < options->header_count; i++) {
        struct span value = span_of(options->headers[i]);
        struct span name = span_trim(span_split(&value, strchr(value.data, ':') ? ':' : '='));
        if (!value.data || !http_is_token(name) || strpbrk(options->headers[i], "\r\n"))
            return error_set(error, "--header takes one line, 'NAME: VALUE'");
        headers_add(&sample->headers, name, span_trim(value));
    }
    if (!headers_get(buffer_span(&sample->headers), SPAN("Content-Type")).data)
        headers_add(&sample->headers, SPAN("Content-Type"),
                    sample->type ? span_of(sample->type->content_type) : SPAN("application/json"));
    return true;
}

bool sample_event_read(struct sample_event *sample, const struct invocation *invocation, const struct model *model,
                       struct error *error)
{
    const char *publisher = invocation->options.publisher;
    sample->type = model_find_event_type(model, span_of(invocation->words[0]));
    sample->name = sample->type ? sample->type->identity.name : invocation->words[0];
    sample->publisher =
        publisher ? model_find_publisher(model, span_of(publisher)) : choose_publisher(model, sample->name);
    bool has_file = invocation->word_count > 1 && strcmp(invocation->words[1], "-") != 0;
    return read_headers(sample, &invocation->options, error) &&
           file_read(has_file ? invocation->words[1] : "/dev/stdin", model->settings.ingest.listener.max_body,
                     &sample->body, error);
}

void sample_event_free(struct sample_event *sample)
{
    buffer_free(&sample->headers);
    buffer_free(&sample->body);
}

bool sample_event_has_schema(const struct sample_event *sample)
{
    return sample->type && sample->type->input_schema != SCHEMA_NONE;
}
