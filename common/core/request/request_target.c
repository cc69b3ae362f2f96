#include "common/core/request/request_internal.h"

#include "common/core/config/uri.h"
#include "common/lib/base/memory.h"
#include "common/lib/http/url.h"

static bool set_method(struct request *request, struct span method, struct error *error)
{
    static const char *const known[] = {"POST", "PUT", "PATCH", "DELETE", "GET", "HEAD", "OPTIONS"};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (span_equals_any_case(method, span_of(known[i]))) {
            request->outgoing.method = known[i];
            return true;
        }
    }
    return error_set(error, "$method must be POST, PUT, PATCH, DELETE, GET, HEAD or OPTIONS");
}

/* Returns `text` up to the first of `delimiters`, or all of it. */
static struct span get_prefix_before(struct span text, const char *delimiters)
{
    size_t size = 0;
    while (size < text.size && !strchr(delimiters, text.data[size]))
        size++;
    return span_head(text, size);
}

static struct span get_scheme(struct span url)
{
    const char *mark = memmem(url.data, url.size, "://", 3);
    return span_between(url.data, mark ? mark + 3 : url.data);
}

static struct span get_origin(struct span url)
{
    size_t start = get_scheme(url).size;
    return span_head(url, start + get_prefix_before(span_after(url, start), "/?#").size);
}

/* Omits the credentials and the query, where a URL from a script or a publisher may have a secret. */
static void add_display_url(struct buffer *out, struct span url)
{
    const char *userinfo_end = memrchr(url.data, '@', get_origin(url).size);
    struct span scheme = get_scheme(url);
    buffer_add(out, scheme);
    buffer_add(out, get_prefix_before(
                        span_after(url, userinfo_end ? (size_t)(userinfo_end + 1 - url.data) : scheme.size), "?#"));
}

/* The error is logged and shown to viewers, so it has only the URL's origin. */
static bool fail_url(const struct request *request, const char *noun, const char *cause, struct error *error)
{
    AUTO_BUFFER origin = {};
    uri_add_redacted(&origin, buffer_span(&request->display_url));
    error_set(error, "%s %s %s", noun, buffer_text(&origin), cause);
    return false;
}

static bool use_callback_url(const struct request_builder *builder, struct span url, struct error *error)
{
    struct span name = span_after(span_of(builder->subscription->label), SPAN(CALLBACKS_PREFIX).size);
    const struct publisher *publisher = model_find_publisher(builder->model, name);
    add_display_url(&builder->request->display_url, url);
    if (!publisher || !url_is_allowed(url, publisher->callback_urls.items, publisher->callback_urls.count))
        return fail_url(builder->request, "the CallbackURL", "is no longer among its publisher's callback_urls", error);
    buffer_add(&builder->request->url, url);
    return true;
}

static bool use_script_url(const struct request_builder *builder, struct span url, struct error *error)
{
    const struct subscription *subscription = builder->subscription;
    struct request *request = builder->request;
    if (url.data[0] == '/') {
        buffer_add(&request->url, get_origin(span_of(subscription->address.url)));
        buffer_add(&request->display_url, get_origin(span_of(subscription->address.display_url)));
        buffer_add(&request->display_url, get_prefix_before(url, "?#"));
    } else {
        add_display_url(&request->display_url, url);
    }
    buffer_add(&request->url, url);
    url = buffer_span(&request->url);
    if (url_has_origin_of(url, subscription->address.url) ||
        url_is_allowed(url, subscription->allow_urls.items, subscription->allow_urls.count))
        return true;
    return fail_url(request, "$url",
                    "is malformed, or is neither on the subscription's origin nor under its allow_urls", error);
}

static void add_segment(struct buffer *url, struct span segment, struct buffer *scratch)
{
    size_t path_end = get_prefix_before(buffer_span(url), "?#").size;
    buffer_set(scratch, span_after(buffer_span(url), path_end));
    url->size = path_end;
    if (!span_ends_with(buffer_span(url), SPAN("/")))
        buffer_add_byte(url, '/');
    url_encode(url, segment);
    buffer_add(url, buffer_span(scratch));
}

static bool add_param(struct request *request, struct span param, struct error *error)
{
    if (span_equals(param, SPAN(".")) || span_equals(param, SPAN("..")))
        return error_set(error, "$param may not be . or .., which would lead out of the subscription's path");
    add_segment(&request->url, param, &request->scratch);
    add_segment(&request->display_url, param, &request->scratch);
    return true;
}

static bool set_url(const struct request_builder *builder, const struct script_result *result, struct error *error)
{
    const struct address *address = &builder->subscription->address;
    struct span callback_url = builder->items[0].delivery->event.callback_url;
    if (span_starts_with(span_of(builder->subscription->label), SPAN(CALLBACKS_PREFIX)))
        return use_callback_url(builder, callback_url.data ? callback_url : SPAN(""), error);
    if (result && result->url.size > 0)
        return use_script_url(builder, result->url, error);
    buffer_add_text(&builder->request->url, address->url);
    buffer_add_text(&builder->request->display_url, address->display_url);
    return true;
}

bool request_set_target(const struct request_builder *builder, struct error *error)
{
    struct request *request = builder->request;
    const struct script_result *result =
        builder->subscription->target == TARGET_HTTP ? builder->items[0].result : nullptr;
    buffer_clear(&request->url);
    buffer_clear(&request->display_url);
    request->outgoing.method = builder->subscription->method ? builder->subscription->method : "POST";
    if (!set_url(builder, result, error) ||
        (result && result->method.size > 0 && !set_method(request, result->method, error)) ||
        (result && result->param.size > 0 && !add_param(request, result->param, error)))
        return false;
    request->outgoing.url = buffer_text(&request->url);
    return true;
}
