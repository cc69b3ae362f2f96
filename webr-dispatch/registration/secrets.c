#include "webr-dispatch/registration/secrets.h"

#include "common/core/config/uri.h"
#include "common/core/config/values.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"

static const struct sensitive_key {
    const char *key;
    bool is_url; /* only part of the value is secret */
} sensitive_keys[] = {
    {"key", false}, {"secret", false},    {"password", false},     {"headers", false},
    {"url", true},  {"allow_urls", true}, {"callback_urls", true},
};

/* The previous value at one position of an entry, and its redacted form. */
struct previous_secret {
    json_object *stored, *redacted;
};

bool secrets_is_sensitive_key(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(sensitive_keys); i++)
        if (strcmp(sensitive_keys[i].key, key) == 0)
            return true;
    return false;
}

static bool restore_text(json_object *string, bool is_url, struct previous_secret previous)
{
    const char *text = json_object_get_string(string);
    if (is_url ? !strstr(text, HIDDEN_VALUE) : strcmp(text, HIDDEN_VALUE) != 0)
        return true;
    return json_dom_count(previous.redacted) == 1 &&
           json_object_equal(json_dom_get_item(previous.redacted, 0), string) &&
           json_object_set_string(string, json_object_get_string(json_dom_get_item(previous.stored, 0)));
}

static size_t count_occurrences(json_object *list, json_object *value)
{
    size_t count = 0;
    for (size_t i = 0; i < json_dom_count(list); i++)
        count += json_object_equal(json_dom_get_item(list, i), value) != 0;
    return count;
}

/* If only some of several identical masks are sent back, their indexes do not identify the secrets. */
static bool has_ambiguous_mask(json_object *list, json_object *redacted)
{
    for (size_t i = 0; i < json_dom_count(list); i++) {
        json_object *item = json_dom_get_item(list, i);
        const char *text = json_object_get_string(item);
        if (text && strstr(text, HIDDEN_VALUE) && count_occurrences(list, item) < count_occurrences(redacted, item))
            return true;
    }
    return false;
}

static bool restore_value(json_object *value, bool is_url, struct previous_secret previous)
{
    bool is_restored = true;
    if (json_object_is_type(value, json_type_string)) {
        is_restored = restore_text(value, is_url, previous);
    } else if (json_object_is_type(value, json_type_array)) {
        if (json_dom_count(value) < json_dom_count(previous.redacted) || has_ambiguous_mask(value, previous.redacted))
            previous = (struct previous_secret){};
        for (size_t i = 0; is_restored && i < json_dom_count(value); i++)
            is_restored = restore_value(json_dom_get_item(value, i), is_url,
                                        (struct previous_secret){json_dom_get_item(previous.stored, i),
                                                                 json_dom_get_item(previous.redacted, i)});
    } else if (json_object_is_type(value, json_type_object)) {
        json_object_object_foreach (value, name, member)
            is_restored &= restore_value(member, is_url,
                                         (struct previous_secret){json_dom_get_member(previous.stored, name),
                                                                  json_dom_get_member(previous.redacted, name)});
    }
    return is_restored;
}

bool secrets_restore(json_object *entry, json_object *stored, json_object *redacted, struct error *error)
{
    for (const struct sensitive_key *sensitive = sensitive_keys; sensitive < sensitive_keys + COUNT_OF(sensitive_keys);
         sensitive++) {
        struct previous_secret previous = {json_dom_get_member(stored, sensitive->key),
                                           json_dom_get_member(redacted, sensitive->key)};
        if (!restore_value(json_object_object_get(entry, sensitive->key), sensitive->is_url, previous))
            return error_set(error,
                             "%s: " HIDDEN_VALUE " keeps a secret only if it is unchanged and unmoved; write this one "
                             "in full%s",
                             sensitive->key,
                             sensitive->is_url || json_dom_count(previous.redacted) < 2
                                 ? ""
                                 : ", or add and revoke keys by their ids");
    }
    return true;
}

static void redact_url(json_object *url)
{
    AUTO_BUFFER origin = {};
    uri_add_redacted(&origin, span_of(json_object_get_string(url)));
    json_object_set_string(url, buffer_text(&origin));
}

void secrets_redact_urls(json_object *redacted)
{
    json_object_object_foreach (redacted, name, member) {
        bool is_url = span_ends_with(span_of(name), SPAN("url")) || span_ends_with(span_of(name), SPAN("urls"));
        if (json_object_is_type(member, json_type_object))
            secrets_redact_urls(member);
        else
            for (size_t i = 0; is_url && i < json_dom_count(member); i++)
                redact_url(json_dom_get_item(member, i));
    }
}

json_object *secrets_generate(const char *prefix)
{
    struct sha256 random;
    AUTO_BUFFER text = {};
    crypto_fill_random(random.bytes, sizeof random.bytes);
    buffer_add_text(&text, prefix);
    crypto_add_hex(&text, sha256_span(&random));
    return json_object_new_string(buffer_text(&text));
}
