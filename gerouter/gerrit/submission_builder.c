#include "gerouter/gerrit/submission_builder.h"

#include <endian.h>
#include <sys/param.h>

#include "common/core/event/pattern.h"
#include "common/core/ingest/gerrit_stamp.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"
#include "common/lib/json/json.h"

enum { MAX_ROUTING_KEY = 255, MAX_TYPE = 200 };

struct submission_builder {
    const struct gerrit *gerrit;
    const char *app_id;
    /* Built once. Only the digest, near the end of each buffer, differs between events. */
    struct buffer headers, stamp;
    size_t headers_digest_offset, stamp_digest_offset;

    struct buffer name, routing_key, body, scratch;
    struct occurrence_id id;
    struct submission submission;
};

struct submission_builder *submission_builder_create(const struct gerrit *gerrit, const char *app_id,
                                                     struct span version)
{
    struct submission_builder *builder = memory_new(sizeof *builder);
    *builder = (struct submission_builder){.gerrit = gerrit, .app_id = app_id};
    AUTO_FREE char *blank_digest = memory_format("%0*d", EVENT_DIGEST_SIZE, 0);
    gerrit_stamp_make(&builder->headers, &builder->stamp, gerrit, version, span_of(blank_digest));
    builder->headers_digest_offset = builder->headers.size - EVENT_DIGEST_SIZE;
    builder->stamp_digest_offset = builder->stamp.size - EVENT_DIGEST_SIZE - strlen("\"}");
    return builder;
}

void submission_builder_destroy(struct submission_builder *builder)
{
    if (!builder)
        return;
    buffer_free(&builder->headers);
    buffer_free(&builder->stamp);
    buffer_free(&builder->name);
    buffer_free(&builder->routing_key);
    buffer_free(&builder->body);
    buffer_free(&builder->scratch);
    free(builder);
}

/* The type becomes part of the event name, which appears in HTTP headers and routing keys. */
static bool is_valid_type(struct span type)
{
    for (size_t i = 0; i < type.size; i++)
        if (type.data[i] <= ' ' || type.data[i] > '~')
            return false;
    return type.size > 0 && type.size <= MAX_TYPE;
}

/* Builds the event name and returns its type part. */
static struct span make_name(struct submission_builder *builder, const struct gerrit_event *gerrit_event)
{
    const struct span prefix = SPAN("Gerrit.");
    struct span type = json_get_text(gerrit_event->type, &builder->scratch);
    buffer_set(&builder->name, prefix);
    bool is_named = json_get_kind(gerrit_event->type) == JSON_STRING && is_valid_type(type);
    buffer_add(&builder->name, is_named ? type : SPAN("unknown"));
    return span_after(buffer_span(&builder->name), prefix.size);
}

static bool is_type_selected(struct string_list types, struct span type)
{
    for (size_t i = 0; i < types.count; i++)
        if (pattern_matches(span_of(types.items[i]), type))
            return true;
    return types.count == 0;
}

static bool take_prefix(struct span *text, struct span prefix)
{
    bool has_prefix = span_starts_with(*text, prefix);
    if (has_prefix)
        *text = span_after(*text, prefix.size);
    return has_prefix;
}

static struct span make_routing_key(struct submission_builder *builder, const struct gerrit_event *gerrit_event,
                                    struct span type)
{
    struct buffer *key = &builder->routing_key;
    buffer_clear(key);
    for (struct span rest = span_of(builder->gerrit->routing_key); rest.size > 0;) {
        if (take_prefix(&rest, SPAN("{type}"))) {
            buffer_add(key, type);
        } else if (take_prefix(&rest, SPAN("{project}"))) {
            buffer_add(key, json_get_text(gerrit_event_get_project(gerrit_event), &builder->scratch));
        } else if (take_prefix(&rest, SPAN("{branch}"))) {
            buffer_add(key, json_get_text(gerrit_event_get_branch(gerrit_event), &builder->scratch));
        } else {
            size_t size = 1 + strcspn(rest.data + 1, "{");
            buffer_add(key, span_head(rest, size));
            rest = span_after(rest, size);
        }
    }
    size_t size = MIN(key->size, MAX_ROUTING_KEY);
    while (size > 0 && size < key->size && (key->data[size] & 0xc0) == 0x80) /* do not split a UTF-8 character */
        size--;
    return span_head(buffer_span(key), size);
}

static struct span make_body(struct submission_builder *builder, const struct gerrit_event *gerrit_event,
                             struct span digest)
{
    buffer_clear(&builder->body);
    if (builder->gerrit->broker->is_raw || gerrit_event->provider.data)
        return gerrit_event->text;
    memcpy(builder->stamp.data + builder->stamp_digest_offset, digest.data, digest.size);
    gerrit_stamp_splice(&builder->body, gerrit_event->text, buffer_span(&builder->stamp));
    return buffer_span(&builder->body);
}

static struct span make_id(struct submission_builder *builder, const struct gerrit_event *gerrit_event)
{
    if (gerrit_event->number == GERRIT_EVENT_UNNUMBERED)
        return SPAN_ABSENT;
    const uint64_t numbers[] = {htole64((uint64_t)gerrit_event->key.created_s), htole64(gerrit_event->key.fingerprint),
                                htole64(gerrit_event->number)};
    const struct span fields[] = {span_of(builder->gerrit->name), {(const char *)numbers, sizeof numbers}};
    builder->id = occurrence_id_from_key(fields, COUNT_OF(fields));
    return occurrence_id_span(&builder->id);
}

const struct submission *submission_builder_build(struct submission_builder *builder,
                                                  const struct gerrit_event *gerrit_event, int64_t now_ms)
{
    const struct gerrit *gerrit = builder->gerrit;
    struct span type = make_name(builder, gerrit_event);
    if (!is_type_selected(gerrit->event_types, type))
        return nullptr;
    char *digits = builder->headers.data + builder->headers_digest_offset;
    struct sha256 hash = crypto_sha256(gerrit_event->text);
    crypto_write_hex(digits, sha256_span(&hash));
    const struct span digest = {digits, EVENT_DIGEST_SIZE};
    const struct event event = {
        .id = make_id(builder, gerrit_event),
        .is_keyed = gerrit_event->number != GERRIT_EVENT_UNNUMBERED,
        /* Only a catch-up repeats an event much later, so the id needs long retention only if events_log is set. */
        .is_key_unique = gerrit_event->number != GERRIT_EVENT_UNNUMBERED && gerrit->events_log.base.url,
        .digest = digest,
        .accepted_ms = now_ms,
        .name = buffer_span(&builder->name),
        .publisher = span_of(gerrit->name),
        .content_type = SPAN("application/json"),
        .headers = buffer_span(&builder->headers),
        .body = make_body(builder, gerrit_event, digest),
    };
    builder->submission = (struct submission){
        .event = event,
        .exchange = span_of(gerrit->broker->exchange_name),
        .routing_key = make_routing_key(builder, gerrit_event, type),
        .app_id = span_of(builder->app_id),
        .public_headers = event.headers,
    };
    return &builder->submission;
}
