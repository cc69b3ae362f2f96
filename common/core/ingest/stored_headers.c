#include "common/core/ingest/stored_headers.h"

#include "common/lib/base/headers.h"
#include "common/lib/http/fields.h"
#include "common/lib/http/redaction.h"

/* A shorter key would match unrelated text. */
enum { MIN_SEARCHED_KEY_SIZE = 8 };

static bool contains_text(struct span text, struct span part)
{
    return text.size >= part.size && memmem(text.data, text.size, part.data, part.size);
}

/* Proxies forward the request's own URL in headers such as X-Original-URI. */
static bool contains_key(struct span value, struct string_list keys)
{
    for (size_t i = 0; i < keys.count; i++) {
        struct span key = span_of(keys.items[i]);
        if (key.size >= MIN_SEARCHED_KEY_SIZE && contains_text(value, key))
            return true;
    }
    return contains_text(value, SPAN("?key=")) || contains_text(value, SPAN("&key=")) ||
           contains_text(value, SPAN("aeg-sas-key="));
}

static bool is_listed(struct span list, struct span name)
{
    while (list.data)
        if (span_equals_any_case(span_trim(span_split(&list, ',')), name))
            return true;
    return false;
}

void stored_headers_add(struct buffer *out, struct span headers, struct string_list keys)
{
    struct span hop_by_hop = headers_get(headers, SPAN("Connection"));
    for (struct header header; headers_next(&headers, &header);) {
        bool is_set_by_caller = span_equals_any_case(header.name, SPAN("Content-Type")) ||
                                span_equals_any_case(header.name, SPAN("CallbackURL"));
        if (!is_set_by_caller && !http_is_framing_header(header.name) && !is_listed(hop_by_hop, header.name) &&
            !redaction_is_credential_header(header.name) && !contains_key(header.value, keys))
            headers_add(out, header.name, header.value);
    }
}
