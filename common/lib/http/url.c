#include "common/lib/http/url.h"

#include <ctype.h>
#include <curl/curl.h>

#include "common/lib/base/memory.h"

static int parse_hex_digit(char digit)
{
    return digit <= '9' ? digit - '0' : tolower((unsigned char)digit) - 'a' + 10;
}

static void decode_text(struct buffer *out, struct span text, char plus_replacement)
{
    char *at = buffer_reserve(out, text.size);
    for (size_t i = 0; i < text.size; i++) {
        const char *from = text.data + i;
        if (*from == '%' && i + 2 < text.size && isxdigit((unsigned char)from[1]) && isxdigit((unsigned char)from[2])) {
            *at++ = (char)(parse_hex_digit(from[1]) * 16 + parse_hex_digit(from[2]));
            i += 2;
        } else {
            *at++ = (char)(*from == '+' ? plus_replacement : *from);
        }
    }
    out->size = (size_t)(at - out->data);
}

void url_decode(struct buffer *out, struct span text)
{
    decode_text(out, text, '+');
}

void url_encode(struct buffer *out, struct span text)
{
    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (isalnum(byte) || (byte && strchr("-._~", byte)))
            buffer_add_byte(out, (char)byte);
        else
            buffer_format(out, "%%%02X", byte);
    }
}

bool url_path_parse(struct url_path *path, struct span text)
{
    *path = (struct url_path){.storage = path->storage};
    buffer_clear(&path->storage);
    buffer_reserve(&path->storage, text.size); /* decoding never grows the text, so the segments do not move */
    while (text.data) {
        struct span segment = span_split(&text, '/');
        if (segment.size == 0)
            continue;
        if (path->count == URL_MAX_SEGMENTS)
            return false;
        size_t start = path->storage.size;
        url_decode(&path->storage, segment);
        path->segments[path->count++] = span_after(buffer_span(&path->storage), start);
    }
    return true;
}

void url_path_free(struct url_path *path)
{
    buffer_free(&path->storage);
}

static struct span find_parameter(struct span query, struct span name, struct buffer *scratch, char plus_replacement)
{
    while (query.data) {
        struct span value = span_split(&query, '&');
        if (span_equals(span_split(&value, '='), name)) {
            buffer_clear(scratch);
            decode_text(scratch, value, plus_replacement);
            return buffer_span(scratch);
        }
    }
    return SPAN_ABSENT;
}

struct span url_get_parameter(struct span query, struct span name, struct buffer *scratch)
{
    return find_parameter(query, name, scratch, ' ');
}

struct span url_get_secret_parameter(struct span query, struct span name, struct buffer *scratch)
{
    return find_parameter(query, name, scratch, '+');
}

/* A part is NULL if the URL lacks it. All are NULL unless the URL is http or https. */
struct url_parts {
    char *scheme, *user, *password, *host, *zone, *port, *path;
};

static struct url_parts parse_parts(struct span url)
{
    struct url_parts parts = {};
    if (!span_starts_with_any_case(url, SPAN("http://")) && !span_starts_with_any_case(url, SPAN("https://")))
        return parts;
    AUTO_FREE char *text = span_copy(url);
    CURLU *parsed = curl_url();
    if (strlen(text) == url.size && curl_url_set(parsed, CURLUPART_URL, text, 0) == CURLUE_OK) {
        curl_url_get(parsed, CURLUPART_SCHEME, &parts.scheme, 0);
        curl_url_get(parsed, CURLUPART_USER, &parts.user, 0);
        curl_url_get(parsed, CURLUPART_PASSWORD, &parts.password, 0);
        curl_url_get(parsed, CURLUPART_HOST, &parts.host, 0);
        curl_url_get(parsed, CURLUPART_ZONEID, &parts.zone, 0);
        curl_url_get(parsed, CURLUPART_PORT, &parts.port, CURLU_DEFAULT_PORT);
        curl_url_get(parsed, CURLUPART_PATH, &parts.path, 0);
    }
    curl_url_cleanup(parsed);
    return parts;
}

static void free_parts(struct url_parts *parts)
{
    char *all[] = {parts->scheme, parts->user, parts->password, parts->host, parts->zone, parts->port, parts->path};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        curl_free(all[i]);
}

static bool is_same(const char *a, const char *b)
{
    return span_equals(span_of(a), span_of(b));
}

static bool is_same_origin(const struct url_parts *url, const struct url_parts *trusted)
{
    bool has_login = url->user || url->password;
    return url->host && trusted->host && is_same(url->scheme, trusted->scheme) &&
           span_equals_any_case(span_of(url->host), span_of(trusted->host)) && is_same(url->zone, trusted->zone) &&
           is_same(url->port, trusted->port) &&
           (!has_login || (is_same(url->user, trusted->user) && is_same(url->password, trusted->password)));
}

/* The parser has resolved plain dot segments. Servers also find them in %2e%2e, ..%2f, ..\ and ..;x. */
static bool has_encoded_traversal(struct span path)
{
    AUTO_BUFFER decoded = {};
    url_decode(&decoded, path);
    for (size_t i = 0; i < decoded.size; i++)
        if (decoded.data[i] == '\\' || decoded.data[i] == ';')
            decoded.data[i] = '/';
    bool is_found = false;
    for (struct span rest = buffer_span(&decoded); rest.data && !is_found;)
        is_found = span_equals(span_split(&rest, '/'), SPAN(".."));
    return is_found;
}

static bool is_below(struct span path, struct span prefix)
{
    if (span_ends_with(prefix, SPAN("/")))
        prefix.size--;
    struct span rest = span_after(path, prefix.size);
    return span_starts_with(path, prefix) && (rest.size == 0 || rest.data[0] == '/') &&
           (prefix.size == 0 || !has_encoded_traversal(rest));
}

static bool is_within(struct span url, const char *trusted, bool checks_path)
{
    struct url_parts inner = parse_parts(url), outer = parse_parts(span_of(trusted));
    bool is_inside =
        is_same_origin(&inner, &outer) && (!checks_path || is_below(span_of(inner.path), span_of(outer.path)));
    free_parts(&inner);
    free_parts(&outer);
    return is_inside;
}

bool url_has_origin_of(struct span url, const char *trusted)
{
    return is_within(url, trusted, false);
}

bool url_is_under(struct span url, const char *prefix)
{
    return is_within(url, prefix, true);
}

bool url_is_allowed(struct span url, const char *const *prefixes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (url_is_under(url, prefixes[i]))
            return true;
    return false;
}
