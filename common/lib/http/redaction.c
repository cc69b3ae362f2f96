#include "common/lib/http/redaction.h"

#include <ctype.h>

#include "common/lib/base/crypto.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/http/url.h"

/* Shorter text would match by coincidence. */
enum { MIN_SECRET_SIZE = 8 };

static bool remove_suffix(struct span *word, struct span suffix)
{
    if (word->size < suffix.size || (word->data[word->size - 1] | 0x20) != suffix.data[suffix.size - 1] ||
        !span_equals_any_case(span_after(*word, word->size - suffix.size), suffix))
        return false;
    word->size -= suffix.size;
    return true;
}

static bool remove_any_suffix(struct span *word, const struct span *suffixes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (remove_suffix(word, suffixes[i]))
            return true;
    return false;
}

#define WORD(literal) {literal, sizeof(literal) - 1}

static bool is_credential_word(struct span word, struct span previous_word)
{
    static const struct span credentials[] = {
        WORD("authorization"), WORD("authentication"), WORD("auth"),     WORD("bearer"),
        WORD("cookie"),        WORD("credential"),     WORD("hmac"),     WORD("jwt"),
        WORD("passphrase"),    WORD("passwd"),         WORD("password"), WORD("pwd"),
        WORD("secret"),        WORD("signature"),      WORD("token")};
    static const struct span qualifiers[] = {WORD("s"), WORD("id"), WORD("hash"), WORD("value")};
    /* A key alone is no credential, as in Idempotency-Key and X-Event-Key. */
    static const struct span key_kinds[] = {
        WORD("access"),      WORD("account"), WORD("admin"),      WORD("api"),          WORD("app"),
        WORD("application"), WORD("client"),  WORD("encryption"), WORD("functions"),    WORD("license"),
        WORD("master"),      WORD("private"), WORD("sas"),        WORD("security"),     WORD("service"),
        WORD("session"),     WORD("shared"),  WORD("signing"),    WORD("subscription"), WORD("webhook")};
    if (span_equals_any_case(word, SPAN("sas")) || span_equals_any_case(word, SPAN("sig")))
        return true;
    remove_any_suffix(&word, qualifiers, COUNT_OF(qualifiers));
    if (remove_suffix(&word, SPAN("key")) &&
        remove_any_suffix(word.size > 0 ? &word : &previous_word, key_kinds, COUNT_OF(key_kinds)))
        return true;
    return remove_any_suffix(&word, credentials, COUNT_OF(credentials));
}

/* A word ends at any character but a letter, and before a capital that follows a lower-case letter. */
static size_t get_word_size(struct span text)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    size_t size = 0;
    while (size < text.size && isalpha(bytes[size]) && !(size > 0 && isupper(bytes[size]) && islower(bytes[size - 1])))
        size++;
    return size;
}

bool redaction_is_credential_header(struct span name)
{
    for (struct span previous_word = SPAN_ABSENT; name.size > 0;) {
        struct span word = span_head(name, get_word_size(name));
        name = span_after(name, word.size > 0 ? word.size : 1);
        if (word.size > 0 && is_credential_word(word, previous_word))
            return true;
        previous_word = word.size > 0 ? word : previous_word;
    }
    return false;
}

struct redaction {
    struct span excerpt, body;
    bool *is_secret; /* for each byte of the excerpt; NULL until there is a match */
    struct buffer scratch;
};

/* Also finds a secret that is truncated by the end of the excerpt. */
static void mark_secret(struct redaction *redaction, struct span secret)
{
    if (secret.size < MIN_SECRET_SIZE)
        return;
    const char *start = redaction->excerpt.data;
    size_t size = redaction->excerpt.size;
    struct span rest =
        span_head(span_after(redaction->body, (size_t)(start - redaction->body.data)), size + secret.size - 1);
    for (const char *match; (match = memmem(rest.data, rest.size, secret.data, secret.size));) {
        if (!redaction->is_secret)
            redaction->is_secret = memory_new(size * sizeof *redaction->is_secret);
        for (size_t i = (size_t)(match - start); i < size && start + i < match + secret.size; i++)
            redaction->is_secret[i] = true;
        rest = span_after(rest, (size_t)(match - rest.data) + secret.size);
    }
}

static void mark_parts(struct redaction *redaction, const char *text)
{
    while (*text) {
        struct span part = {text, strcspn(text, "/?&=#;:")};
        mark_secret(redaction, part);
        if (memchr(part.data, '%', part.size)) {
            buffer_clear(&redaction->scratch);
            url_decode(&redaction->scratch, part);
            mark_secret(redaction, buffer_span(&redaction->scratch));
        }
        text += part.size + (text[part.size] != '\0');
    }
}

/* `login` is USER:PASSWORD. */
static void mark_login(struct redaction *redaction, struct span login)
{
    buffer_clear(&redaction->scratch);
    crypto_add_base64(&redaction->scratch, login);
    mark_secret(redaction, buffer_span(&redaction->scratch));
    struct span user = span_split(&login, ':');
    mark_secret(redaction, login.size > 0 ? login : user);
}

static void mark_url(struct redaction *redaction, const char *url)
{
    const char *scheme_end = strstr(url, "://"), *authority = scheme_end ? scheme_end + 3 : url;
    const char *path = authority + strcspn(authority, "/?#");
    const char *at_sign = memrchr(authority, '@', (size_t)(path - authority));
    mark_parts(redaction, path);
    if (!at_sign)
        return;
    AUTO_BUFFER login = {};
    url_decode(&login, span_between(authority, at_sign));
    mark_login(redaction, buffer_span(&login));
}

/* Any other header may have been configured, and so may hold a secret under any name. */
static bool is_public_header(struct span name)
{
    static const struct span prefixes[] = {
        WORD("Accept"),          WORD("aeg-"),       WORD("ce-"),      WORD("Content-"),
        WORD("Idempotency-Key"), WORD("User-Agent"), WORD("webhook-"), WORD("X-Webr-")};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (span_starts_with_any_case(name, prefixes[i]))
            return !redaction_is_credential_header(name);
    return false;
}

static void mark_headers(struct redaction *redaction, struct span headers)
{
    for (struct header header; headers_next(&headers, &header);) {
        if (header.value.size < MIN_SECRET_SIZE || is_public_header(header.name))
            continue;
        mark_secret(redaction, header.value);
        span_split(&header.value, ' '); /* a scheme, such as Bearer */
        mark_secret(redaction, header.value);
    }
}

struct span redaction_apply(struct span excerpt, struct span body, const struct http_outgoing *request,
                            struct buffer *storage)
{
    if (excerpt.size < MIN_SECRET_SIZE)
        return excerpt;
    struct redaction redaction = {.excerpt = excerpt, .body = body};
    mark_url(&redaction, request->url);
    mark_headers(&redaction, request->headers);
    if (request->user && request->password) {
        AUTO_FREE char *login = memory_format("%s:%s", request->user, request->password);
        mark_login(&redaction, span_of(login));
    }
    buffer_free(&redaction.scratch);
    if (!redaction.is_secret)
        return excerpt;
    for (size_t i = 0; i < excerpt.size; i++) {
        if (!redaction.is_secret[i])
            buffer_add_byte(storage, excerpt.data[i]);
        else if (i == 0 || !redaction.is_secret[i - 1])
            buffer_add_text(storage, "***");
    }
    free(redaction.is_secret);
    return buffer_span(storage);
}
