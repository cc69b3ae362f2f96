#include "gerouter/http/posted_event.h"

#include <ctype.h>

#include "common/lib/amqp/message.h"
#include "common/lib/base/checksum.h"
#include "common/lib/base/headers.h"
#include "common/lib/http/fields.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"
#include "common/lib/json/writer.h"

/* Whether `body` starts with a field name and =, which even malformed JSON does not. */
static bool starts_as_form(struct span body)
{
    size_t size = 0;
    while (size < body.size && body.data[size] != '\0' &&
           (isalnum((unsigned char)body.data[size]) || strchr(size > 0 ? "_-.~%+*[]" : "_%", body.data[size])))
        size++;
    return size > 0 && size < body.size && body.data[size] == '=';
}

static struct span get_content_type(const struct http_request *request, struct span registered)
{
    struct span sent = span_trim(headers_get(request->headers, SPAN("Content-Type")));
    bool is_curl_default = span_equals_any_case(http_get_media_type(sent), SPAN("application/x-www-form-urlencoded")) &&
                           json_is_content_type(registered) && !starts_as_form(request->body);
    return sent.size == 0 || is_curl_default ? registered : sent;
}

/* Strips the quotes. Escapes are kept, since a retry repeats them exactly. */
static struct span get_string_member(struct span object, struct span name)
{
    struct span value = json_get_member(object, name);
    return json_get_kind(value) == JSON_STRING ? (struct span){value.data + 1, value.size - 2} : SPAN_ABSENT;
}

bool posted_event_is_uncompressed(struct span headers, struct error *error)
{
    struct span encoding = span_trim(headers_get(headers, SPAN("Content-Encoding")));
    return encoding.size == 0 || span_equals_any_case(encoding, SPAN("identity")) ||
           error_set(error, "the body has a Content-Encoding; send it uncompressed");
}

struct span posted_event_get_request_key(struct span headers, enum publisher_auth auth)
{
    struct span key = span_trim(headers_get(headers, SPAN("Idempotency-Key")));
    /* Where webhook-id is signed, the unsigned Idempotency-Key must not override it. */
    return key.size > 0 && auth != AUTH_STANDARD_WEBHOOKS ? key : span_trim(headers_get(headers, SPAN("webhook-id")));
}

uint64_t posted_event_hash_attributes(struct span headers)
{
    uint64_t sum = 0;
    AUTO_BUFFER line = {};
    for (struct header header; headers_next(&headers, &header);) {
        if (!span_starts_with_any_case(header.name, SPAN("ce-")) &&
            !span_equals_any_case(header.name, SPAN("CallbackURL")))
            continue;
        buffer_clear(&line);
        buffer_add_lower_case(&line, header.name);
        buffer_add_byte(&line, ':');
        buffer_add(&line, span_trim(header.value));
        sum += checksum_compute(buffer_span(&line));
    }
    return sum;
}

static void find_key(struct posted_event *posted, struct span headers, enum publisher_auth auth)
{
    posted->key = posted_event_get_request_key(headers, auth);
    if (posted->key.size > 0)
        return;
    /* A CloudEvent's id is unique within its source. */
    bool is_structured =
        span_equals_any_case(http_get_media_type(posted->content_type), SPAN("application/cloudevents+json"));
    posted->key = is_structured ? get_string_member(posted->json, SPAN("id")) : headers_get(headers, SPAN("ce-id"));
    if (posted->key.size > 0)
        posted->key_scope =
            is_structured ? get_string_member(posted->json, SPAN("source")) : headers_get(headers, SPAN("ce-source"));
}

int posted_event_read(struct posted_event *posted, const struct http_request *request, const char *registered,
                      enum publisher_auth auth, struct error *error)
{
    *posted =
        (struct posted_event){.body = request->body, .content_type = get_content_type(request, span_of(registered))};
    if (!posted_event_is_uncompressed(request->headers, error))
        return 415;
    if (posted->content_type.size > MESSAGE_MAX_NAME) {
        error_set(error, "the Content-Type is longer than %d bytes", MESSAGE_MAX_NAME);
        return 400;
    }
    if (json_is_content_type(posted->content_type)) {
        posted->json = json_validate(request->body, error);
        if (!posted->json.data)
            return 400;
    }
    find_key(posted, request->headers, auth);
    return 0;
}

/* Most bodies contain neither "provider" nor an escape that could spell it, and memmem is much faster than parsing. */
static bool has_provider(struct span object)
{
    bool is_possible = memmem(object.data, object.size, "provider", 8) || memmem(object.data, object.size, "\\u00", 4);
    return is_possible && json_get_member(object, SPAN("provider")).data;
}

size_t posted_event_add_stamp(struct buffer *out, const struct posted_event *posted, struct span publisher, bool is_tls,
                              struct span digest)
{
    struct span json = posted->json;
    if (json_get_kind(json) != JSON_OBJECT || has_provider(json))
        return 0;
    if (span_trim(span_after(json, 1)).size > 1)
        buffer_add_byte(out, ',');
    buffer_add(out, SPAN("\"provider\":{")); /* the comma depends on the body, not on `out` */
    json_write_text(out, "name", publisher);
    json_write_text(out, "scheme", is_tls ? SPAN("https") : SPAN("http"));
    json_write_text(out, "event_id", digest);
    json_write_close(out, "}");
    return (size_t)(json.data - posted->body.data) + json.size - 1;
}
