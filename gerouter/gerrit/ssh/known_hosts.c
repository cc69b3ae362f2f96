#include "gerouter/gerrit/ssh/known_hosts.h"

#include <ctype.h>
#include <endian.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "common/lib/base/crypto.h"
#include "common/lib/base/utf8.h"

enum { SSH_PORT = 22 };

enum known_hosts_marker { MARKER_NONE, MARKER_REVOKED, MARKER_AUTHORITY };

/* Steps through the well-formed lines that name one host. */
struct known_hosts_reader {
    struct span rest;
    struct buffer name, bare_name;
    size_t line;
    enum known_hosts_marker marker;
    bool is_exact; /* the line matches the port too */
    struct buffer key;
};

struct span known_hosts_get_key_type(struct span key)
{
    uint32_t size;
    if (key.size < sizeof size)
        return SPAN("");
    memcpy(&size, key.data, sizeof size);
    struct span rest = span_after(key, sizeof size);
    return be32toh(size) < rest.size ? span_head(rest, be32toh(size)) : SPAN("");
}

struct span known_hosts_get_algorithm_key_type(struct span algorithm)
{
    return span_starts_with(algorithm, SPAN("rsa-sha2-")) ? SPAN("ssh-rsa") : algorithm;
}

static struct span read_word(struct span *line)
{
    *line = span_trim(*line);
    size_t size = 0;
    while (size < line->size && line->data[size] != ' ' && line->data[size] != '\t')
        size++;
    struct span word = span_head(*line, size);
    *line = span_after(*line, size);
    return word;
}

static bool wildcard_matches(struct span pattern, struct span name)
{
    size_t pattern_index = 0, name_index = 0, after_star = 0, name_index_at_star = 0;
    while (name_index < name.size) {
        int expected = pattern_index < pattern.size ? tolower((unsigned char)pattern.data[pattern_index]) : -1;
        if (expected == '*') {
            after_star = ++pattern_index;
            name_index_at_star = name_index;
        } else if (expected == '?' || expected == (unsigned char)name.data[name_index]) {
            pattern_index++;
            name_index++;
        } else if (after_star > 0) {
            pattern_index = after_star;
            name_index = ++name_index_at_star;
        } else {
            return false;
        }
    }
    while (pattern_index < pattern.size && pattern.data[pattern_index] == '*')
        pattern_index++;
    return pattern_index == pattern.size;
}

/* `hashed` is SALT|HASH, in base64. */
static bool hash_matches(struct span hashed, struct span name)
{
    AUTO_BUFFER salt = {}, hash = {};
    unsigned char actual[SHA_DIGEST_LENGTH];
    return crypto_decode_base64(&salt, span_split(&hashed, '|')) && salt.size == sizeof actual &&
           crypto_decode_base64(&hash, hashed) &&
           HMAC(EVP_sha1(), salt.data, (int)salt.size, (const void *)name.data, name.size, actual, nullptr) &&
           span_equals(buffer_span(&hash), (struct span){(const char *)actual, sizeof actual});
}

static bool hosts_match(struct span hosts, struct span name)
{
    if (span_starts_with(hosts, SPAN("|1|")))
        return hash_matches(span_after(hosts, 3), name);
    bool is_match = false;
    while (hosts.data) {
        struct span pattern = span_split(&hosts, ',');
        bool is_negated = span_starts_with(pattern, SPAN("!"));
        if (!wildcard_matches(span_after(pattern, is_negated), name))
            continue;
        if (is_negated)
            return false;
        is_match = true;
    }
    return is_match;
}

static bool read_line(struct known_hosts_reader *reader, struct span line)
{
    struct span hosts = read_word(&line);
    reader->marker = span_equals(hosts, SPAN("@revoked"))          ? MARKER_REVOKED
                     : span_equals(hosts, SPAN("@cert-authority")) ? MARKER_AUTHORITY
                                                                   : MARKER_NONE;
    if (reader->marker != MARKER_NONE)
        hosts = read_word(&line);
    if (hosts.size == 0 || hosts.data[0] == '#' || hosts.data[0] == '@')
        return false;
    reader->is_exact = hosts_match(hosts, buffer_span(&reader->name));
    if (!reader->is_exact && !hosts_match(hosts, buffer_span(&reader->bare_name)))
        return false;
    struct span type = known_hosts_get_algorithm_key_type(read_word(&line));
    buffer_clear(&reader->key);
    return type.size > 0 && crypto_decode_base64(&reader->key, read_word(&line)) &&
           span_equals(known_hosts_get_key_type(buffer_span(&reader->key)), type);
}

static struct known_hosts_reader reader_open(struct span text, struct host_address address)
{
    struct known_hosts_reader reader = {.rest = utf8_skip_bom(text)};
    known_hosts_add_name(&reader.name, address);
    known_hosts_add_name(&reader.bare_name, (struct host_address){address.host, SSH_PORT});
    return reader;
}

static bool reader_next(struct known_hosts_reader *reader)
{
    while (reader->rest.data) {
        reader->line++;
        if (read_line(reader, span_split(&reader->rest, '\n')))
            return true;
    }
    return false;
}

static void reader_close(struct known_hosts_reader *reader)
{
    buffer_free(&reader->name);
    buffer_free(&reader->bare_name);
    buffer_free(&reader->key);
}

static enum host_status get_line_status(const struct known_hosts_reader *reader, struct span key)
{
    struct span known_key = buffer_span(&reader->key);
    if (reader->marker == MARKER_AUTHORITY)
        return HOST_HAS_AUTHORITY;
    if (span_equals(known_key, key))
        return reader->marker == MARKER_REVOKED ? HOST_REVOKED : HOST_KNOWN;
    if (reader->marker == MARKER_REVOKED || !reader->is_exact)
        return HOST_UNKNOWN;
    return span_equals(known_hosts_get_key_type(known_key), known_hosts_get_key_type(key)) ? HOST_CHANGED
                                                                                           : HOST_HAS_OTHER_TYPE;
}

struct host_match known_hosts_match_key(struct span text, struct host_address address, struct span key)
{
    struct host_match match = {}, by_bare_name = {};
    struct known_hosts_reader reader = reader_open(text, address);
    while (reader_next(&reader)) {
        enum host_status status = get_line_status(&reader, key);
        struct host_match *best = status == HOST_KNOWN && !reader.is_exact ? &by_bare_name : &match;
        if (status > best->status)
            *best = (struct host_match){status, reader.line};
    }
    reader_close(&reader);
    return match.status <= HOST_HAS_AUTHORITY && by_bare_name.status == HOST_KNOWN ? by_bare_name : match;
}

bool known_hosts_has_type(struct span text, struct host_address address, struct span type)
{
    bool has_type = false;
    struct known_hosts_reader reader = reader_open(text, address);
    while (!has_type && reader_next(&reader))
        has_type = reader.marker == MARKER_NONE && reader.is_exact &&
                   span_equals(known_hosts_get_key_type(buffer_span(&reader.key)), type);
    reader_close(&reader);
    return has_type;
}

void known_hosts_add_name(struct buffer *out, struct host_address address)
{
    if (address.port != SSH_PORT)
        buffer_add_byte(out, '[');
    buffer_add_lower_case(out, span_of(address.host));
    if (address.port != SSH_PORT)
        buffer_format(out, "]:%d", address.port);
}

void known_hosts_add_line(struct buffer *out, struct host_address address, struct span key)
{
    struct span type = known_hosts_get_key_type(key);
    known_hosts_add_name(out, address);
    buffer_format(out, " %.*s ", SPAN_PRINT(type));
    crypto_add_base64(out, key);
    buffer_add_byte(out, '\n');
}
