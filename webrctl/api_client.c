#include "webrctl/api_client.h"

#include <sys/param.h>

#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/http/url.h"
#include "common/lib/json/validate.h"
#include "common/lib/json/writer.h"
#include "webrctl/api_reply.h"

enum { MAX_PAGE_SIZE = 1000 };

void api_client_call_free(struct api_client_call *call)
{
    buffer_free(&call->path);
    buffer_free(&call->parameters);
    buffer_free(&call->bytes);
}

struct api_client_call api_client_make_call(const char *const *segments)
{
    struct api_client_call call = {};
    buffer_add_text(&call.path, "/api/v1");
    for (; *segments; segments++) {
        buffer_add_byte(&call.path, '/');
        url_encode(&call.path, span_of(*segments));
    }
    return call;
}

void api_client_set_json(struct api_client_call *call, const char *name, struct span json)
{
    headers_add(&call->parameters, span_of(name), json);
}

void api_client_set_text(struct api_client_call *call, const char *name, const char *text)
{
    if (!text)
        return;
    AUTO_BUFFER json = {};
    json_add_string(&json, span_of(text));
    api_client_set_json(call, name, buffer_span(&json));
}

static void add_to_query(struct buffer *url, struct span name, struct span json)
{
    AUTO_BUFFER scratch = {};
    char separator = strchr(buffer_text(url), '?') ? '&' : '?';
    buffer_format(url, "%c%.*s=", separator, SPAN_PRINT(name));
    url_encode(url, json_get_text(json, &scratch));
}

static bool send_request(struct remote *remote, struct api_client_call *call, struct http_outgoing request,
                         struct error *error)
{
    struct buffer bytes = {};
    bool is_answered = remote_call(remote, request, &bytes, error);
    struct span reply = is_answered ? json_validate(buffer_span(&bytes), nullptr) : SPAN_ABSENT;
    if (!reply.data) {
        buffer_free(&bytes);
        return is_answered && error_set(error, "the answer is not JSON; is something else listening at admin.listen?");
    }
    buffer_free(&call->bytes);
    call->bytes = bytes;
    call->reply = reply;
    return true;
}

static bool get_at_cursor(struct remote *remote, struct api_client_call *call, struct span cursor, struct error *error)
{
    AUTO_BUFFER url = {};
    buffer_add(&url, buffer_span(&call->path));
    struct span rest = buffer_span(&call->parameters);
    for (struct header parameter; headers_next(&rest, &parameter);)
        add_to_query(&url, parameter.name, parameter.value);
    if (cursor.data)
        add_to_query(&url, SPAN("cursor"), cursor);
    return send_request(remote, call, (struct http_outgoing){.method = "GET", .url = buffer_text(&url)}, error);
}

bool api_client_get(struct remote *remote, struct api_client_call *call, struct error *error)
{
    return get_at_cursor(remote, call, SPAN_ABSENT, error);
}

bool api_client_get_page(struct remote *remote, struct api_client_call *call, struct error *error)
{
    return get_at_cursor(remote, call, json_get_member(call->reply, SPAN("next")), error);
}

bool api_client_post(struct remote *remote, struct api_client_call *call, struct error *error)
{
    AUTO_BUFFER headers = {}, body = {};
    headers_add(&headers, SPAN("Content-Type"), SPAN("application/json"));
    buffer_add_byte(&body, '{');
    struct span rest = buffer_span(&call->parameters);
    for (struct header member; headers_next(&rest, &member);) {
        json_write_name(&body, member.name);
        buffer_add(&body, member.value);
    }
    buffer_add_byte(&body, '}');
    struct http_outgoing request = {"POST", buffer_text(&call->path), buffer_span(&headers),
                                    .body = buffer_span(&body)};
    return send_request(remote, call, request, error);
}

bool api_client_delete(struct remote *remote, struct api_client_call *call, struct error *error)
{
    return send_request(remote, call, (struct http_outgoing){.method = "DELETE", .url = buffer_text(&call->path)},
                        error);
}

bool api_client_list(struct remote *remote, struct api_client_call *call, size_t limit,
                     void (*on_item)(void *context, struct span item), void *context, struct error *error)
{
    size_t remaining = limit ? limit : SIZE_MAX;
    AUTO_FREE char *page_size = memory_format("%zu", MIN(remaining, MAX_PAGE_SIZE));
    api_client_set_text(call, "limit", page_size);
    do {
        if (!api_client_get_page(remote, call, error))
            return false;
        struct json_cursor items = api_reply_get_items(call->reply, "items");
        for (struct span item; remaining > 0 && json_next(&items, nullptr, &item); remaining--)
            on_item(context, item);
    } while (remaining > 0 && api_reply_has(call->reply, "next"));
    return true;
}
