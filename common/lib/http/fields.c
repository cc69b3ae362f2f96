#include "common/lib/http/fields.h"

#include <ctype.h>
#include <curl/curl.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"

constexpr int64_t MAX_WAIT_MS = 365 * DAY_MS;

bool http_is_token(struct span text)
{
    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (!isalnum(byte) && byte != '-' && (byte == '\0' || !strchr("!#$%&'*+.^_`|~", byte)))
            return false;
    }
    return text.size > 0;
}

bool http_is_field_value(struct span text)
{
    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if ((byte < ' ' && byte != '\t') || byte == 0x7f)
            return false;
    }
    return true;
}

bool http_is_framing_header(struct span name)
{
    const struct span framing[] = {SPAN("Content-Length"), SPAN("Transfer-Encoding"), SPAN("Connection"),
                                   SPAN("Keep-Alive"),     SPAN("Proxy-Connection"),  SPAN("Expect"),
                                   SPAN("Upgrade"),        SPAN("Trailer"),           SPAN("TE")};
    for (size_t i = 0; i < COUNT_OF(framing); i++)
        if (name.size == framing[i].size && span_equals_any_case(name, framing[i]))
            return true;
    return false;
}

struct span http_get_media_type(struct span content_type)
{
    return span_trim(span_split(&content_type, ';'));
}

struct span http_get_authorization(struct span headers, struct span scheme)
{
    struct span rest = span_trim(headers_get(headers, SPAN("Authorization")));
    return span_equals_any_case(span_split(&rest, ' '), scheme) ? span_trim(rest) : SPAN_ABSENT;
}

bool http_parse_basic_credentials(struct span headers, struct buffer *storage, struct span *user, struct span *password)
{
    buffer_clear(storage);
    if (!crypto_decode_base64(storage, http_get_authorization(headers, SPAN("Basic"))))
        return false;
    *password = buffer_span(storage);
    *user = span_split(password, ':');
    return password->data != nullptr;
}

int64_t http_parse_retry_after_ms(struct span value, int64_t now_ms)
{
    uint64_t seconds;
    value = span_trim(value);
    if (value.size == 0)
        return 0;
    if (span_to_unsigned(value, &seconds))
        return seconds < MAX_WAIT_MS / SECOND_MS ? (int64_t)seconds * SECOND_MS : MAX_WAIT_MS;
    AUTO_FREE char *text = span_copy(value);
    time_t date = curl_getdate(text, nullptr);
    if (date <= now_ms / SECOND_MS)
        return 0;
    return date < (now_ms + MAX_WAIT_MS) / SECOND_MS ? date * SECOND_MS - now_ms : MAX_WAIT_MS;
}

struct framing framing_parse(struct span headers)
{
    struct framing framing = {};
    bool has_length = false;
    for (struct header header; headers_next(&headers, &header);) {
        if (!http_is_token(header.name) || !http_is_field_value(header.value))
            return (struct framing){.error = "a header has a malformed name or a control character"};
        if (span_equals_any_case(header.name, SPAN("Content-Length"))) {
            uint64_t length;
            if (!span_to_unsigned(header.value, &length))
                return (struct framing){.error = "Content-Length is not a number"};
            if (has_length && length != framing.length)
                return (struct framing){.error = "the request has two Content-Length headers that differ"};
            has_length = true;
            framing.length = length;
        } else if (span_equals_any_case(header.name, SPAN("Transfer-Encoding"))) {
            if (framing.is_chunked || !span_equals_any_case(header.value, SPAN("chunked")))
                return (struct framing){.error = "the only Transfer-Encoding that is understood is chunked"};
            framing.is_chunked = true;
        }
    }
    if (has_length && framing.is_chunked)
        return (struct framing){.error = "the request has both Content-Length and Transfer-Encoding"};
    return framing;
}
