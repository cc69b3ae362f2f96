#include "common/core/request/request.h"

#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/http/url.h"
#include "common/lib/json/validate.h"

enum { MAX_REPLY_SIZE = 8 << 20 };

/* Scripts build paths from event text, which may have spaces and other unsafe characters. Existing escapes are kept. */
static void add_escaped(struct buffer *url, struct span text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] != '\0' && strchr("%/?&=:@!$'()*+,;", text.data[i]))
            buffer_add_byte(url, text.data[i]);
        else
            url_encode(url, (struct span){text.data + i, 1});
    }
}

static void build_url(struct buffer *url, struct span base_query, struct span query)
{
    struct span base = span_split(&base_query, '?'), path = span_split(&query, '?');
    if (path.size > 0) {
        base.size -= span_ends_with(base, SPAN("/"));
        path = span_after(path, span_starts_with(path, SPAN("/")));
        buffer_format(url, "%.*s/", SPAN_PRINT(base));
        add_escaped(url, path);
    } else {
        buffer_add(url, base);
    }
    if (base_query.size > 0)
        buffer_format(url, "?%.*s", SPAN_PRINT(base_query));
    if (query.size > 0)
        buffer_add_byte(url, base_query.size > 0 ? '&' : '?');
    add_escaped(url, query);
}

static void add_default_header(struct buffer *headers, struct span name, const char *value)
{
    if (!headers_get(buffer_span(headers), name).data)
        headers_add(headers, name, span_of(value));
}

static void build_headers(struct buffer *headers, const struct endpoint *endpoint, const struct script_call *call,
                          const struct occurrence_id *key)
{
    AUTO_FREE char *numbered_key = memory_format("%.*s-%d", SPAN_PRINT(occurrence_id_span(key)), call->number);
    buffer_add(headers, endpoint->headers);
    add_default_header(headers, SPAN("Idempotency-Key"), numbered_key);
    add_default_header(headers, SPAN("Accept"), "application/json, */*;q=0.5");
    /* Many scripts call JSON.stringify themselves. */
    bool is_json = call->body_is_json || json_validate(call->body, nullptr).data;
    if (call->body.size > 0)
        add_default_header(headers, SPAN("Content-Type"), is_json ? "application/json" : "text/plain; charset=utf-8");
}

bool request_build_call(struct request *request, const struct model *model, const struct script_call *call,
                        const struct occurrence_id *key, struct error *error)
{
    const struct endpoint *endpoint = model_find_endpoint(model, call->endpoint);
    if (!endpoint)
        return error_set(error, "there is no endpoint named '%.*s'", SPAN_PRINT(call->endpoint));
    request_free(request);
    build_url(&request->url, span_of(endpoint->address.url), call->path);
    if (!url_is_under(buffer_span(&request->url), endpoint->address.url))
        return error_set(error, "the path '%.*s' leads out from under the endpoint %s", SPAN_PRINT(call->path),
                         endpoint->identity.name);
    build_headers(&request->headers, endpoint, call, key);
    buffer_add(&request->scratch, call->method);
    buffer_add(&request->body, call->body);
    request->endpoint = endpoint;
    request->outgoing = (struct http_outgoing){.method = buffer_text(&request->scratch),
                                               .url = buffer_text(&request->url),
                                               .headers = buffer_span(&request->headers),
                                               .body = buffer_span(&request->body),
                                               .timeout_ms = endpoint->timeout_ms,
                                               .reply_limit = MAX_REPLY_SIZE};
    return true;
}
