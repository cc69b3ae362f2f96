#include "common/core/config/uri.h"

#include <curl/curl.h>

#include "common/core/config/values.h"
#include "common/lib/base/memory.h"

static const char *get_part(CURLU *parsed, CURLUPart part_id, struct arena *arena)
{
    char *part = nullptr;
    bool is_encoded = part_id == CURLUPART_USER || part_id == CURLUPART_PASSWORD || part_id == CURLUPART_PATH;
    if (curl_url_get(parsed, part_id, &part, is_encoded ? CURLU_URLDECODE : 0) != CURLUE_OK)
        return nullptr;
    const char *copy = arena_copy(arena, span_of(part));
    curl_free(part);
    return copy;
}

static void extract_parts(struct uri *url, CURLU *parsed, struct arena *arena)
{
    const char *port = get_part(parsed, CURLUPART_PORT, arena);
    *url = (struct uri){
        .scheme = get_part(parsed, CURLUPART_SCHEME, arena),
        .user = get_part(parsed, CURLUPART_USER, arena),
        .password = get_part(parsed, CURLUPART_PASSWORD, arena),
        .host = get_part(parsed, CURLUPART_HOST, arena),
        .port = port ? (int)strtol(port, nullptr, 10) : 0,
        .path = get_part(parsed, CURLUPART_PATH, arena),
        .query = get_part(parsed, CURLUPART_QUERY, arena),
        .fragment = get_part(parsed, CURLUPART_FRAGMENT, arena),
    };
    if (url->host && *url->host == '[')
        url->host = arena_copy(arena, (struct span){url->host + 1, strlen(url->host) - 2});
}

static bool check_scheme(const char *text, const char *schemes, struct error *error)
{
    const char *end = strstr(text, "://");
    AUTO_BUFFER expected = {};
    bool is_known = false;
    for (struct span rest = span_of(schemes); rest.data;) {
        struct span scheme = span_split(&rest, ' ');
        is_known |= end && end[3] != '/' && span_equals_any_case(scheme, span_between(text, end));
        buffer_format(&expected, "%s%.*s://HOST", expected.size ? " or " : "", SPAN_PRINT(scheme));
    }
    if (!is_known)
        error_set(error, "not a URL that can be used here; start it with %s", buffer_text(&expected));
    return is_known;
}

bool uri_parse(struct uri *url, const char *text, const char *schemes, struct arena *arena, struct error *error)
{
    if (!check_scheme(text, schemes, error))
        return false;
    CURLU *parsed = curl_url();
    CURLUcode code = curl_url_set(parsed, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME | CURLU_PATH_AS_IS);
    if (code == CURLUE_OK)
        extract_parts(url, parsed, arena);
    curl_url_cleanup(parsed);
    if (code != CURLUE_OK || !url->host || !url->path)
        return error_set(error, "not a valid URL (%s); percent-encode spaces, and any / ? # or @ in a password",
                         curl_url_strerror(code == CURLUE_OK ? CURLUE_URLDECODE : code));
    return true;
}

static bool is_secret_parameter(struct span name)
{
    static const char *const keywords[] = {"key", "token", "secret", "pass",      "pwd",
                                           "sig", "code",  "auth",   "credential"};
    AUTO_FREE char *text = span_copy(name);
    bool is_secret = false;
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        is_secret |= strcasestr(text, keywords[i]) != nullptr;
    return is_secret;
}

static void add_query(struct buffer *out, struct span query)
{
    for (char separator = '?'; query.data; separator = '&') {
        struct span parameter = span_split(&query, '&'), value = parameter;
        struct span name = span_split(&value, '=');
        buffer_add_byte(out, separator);
        if (value.size && is_secret_parameter(name))
            buffer_format(out, "%.*s=" HIDDEN_VALUE, SPAN_PRINT(name));
        else
            buffer_add(out, parameter);
    }
}

/* Returns the @ that ends the user and password, or NULL. A slash inside ${file:...} does not end the search. */
static const char *find_at_sign(const char *start, const char *end)
{
    const char *found = nullptr;
    bool is_in_braces = false;
    for (const char *cursor = start; cursor < end && (is_in_braces || *cursor != '/'); cursor++) {
        is_in_braces = *cursor == '{' || (is_in_braces && *cursor != '}');
        found = *cursor == '@' ? cursor : found;
    }
    return found;
}

void uri_add_without_secrets(struct buffer *out, struct span text)
{
    struct span query = text;
    struct span base = span_split(&query, '?');
    const char *end = base.data + base.size, *scheme_end = memmem(base.data, base.size, "://", 3);
    const char *at_sign = scheme_end ? find_at_sign(scheme_end + 3, end) : nullptr;
    if (at_sign) {
        /* A user with no password is often a token. */
        const char *user = scheme_end + 3, *colon = memchr(user, ':', (size_t)(at_sign - user));
        buffer_add(out, span_between(base.data, colon && colon + 1 < at_sign ? colon + 1 : user));
        buffer_add_text(out, HIDDEN_VALUE);
        base = span_between(at_sign, end);
    }
    buffer_add(out, base);
    add_query(out, query);
}

/* A slash inside ${file:...} does not end the authority. */
static const char *find_authority_end(const char *start, const char *end)
{
    bool is_in_braces = false;
    for (; start < end && (is_in_braces || !strchr("/?#", *start)); start++)
        is_in_braces = *start == '{' || (is_in_braces && *start != '}');
    return start;
}

void uri_add_redacted(struct buffer *out, struct span text)
{
    const char *end = text.data + text.size, *slash = find_authority_end(text.data, end), *authority = text.data;
    if (slash > text.data && span_starts_with(span_between(slash - 1, end), SPAN("://")))
        authority = slash + 2;
    struct span scheme = span_between(text.data, authority);
    if (span_ends_with(scheme, SPAN("queue://")) || span_ends_with(scheme, SPAN("orch://"))) {
        buffer_add(out, text);
        return;
    }
    const char *path = find_authority_end(authority, end), *at_sign = find_at_sign(authority, path);
    buffer_add(out, scheme);
    buffer_add(out, span_between(at_sign ? at_sign + 1 : authority, path));
    buffer_add(out, end - path > 1 ? SPAN("/" HIDDEN_VALUE) : span_between(path, end));
}
