#include "common/core/registry/registry.h"

#include <sys/param.h>

#include "common/lib/base/crypto.h"
#include "common/lib/base/list.h"
#include "common/lib/base/map.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/wire.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"

#define RECORD_MAGIC "WEBRREG"

enum { RECORD_VERSION = 1, SECRET_SIZE = 32 };

/* Values of a record's `version` field, for an init record and for a change. */
#define PROVISIONAL_VERSION 1
constexpr uint64_t MARKER_VERSION = UINT64_MAX;

enum registry_record_type : uint32_t { RECORD_INIT, RECORD_CHANGE, RECORD_SNAPSHOT, RECORD_TYPE_COUNT };

/* A deleted registration remains as a tombstone with no JSON, so that an old snapshot cannot restore it. */
struct registry_entry {
    TAILQ_ENTRY(registry_entry) link;
    uint64_t unique_id; /* distinguishes registrations that got the same id after the stream was lost */
    struct registration registration;
};

struct registry {
    uint64_t version;
    struct buffer secret;
    int64_t initialized_ms;
    int64_t last_ids[REGISTRATION_KIND_COUNT];
    TAILQ_HEAD(, registry_entry) entries;
    struct map by_id[REGISTRATION_KIND_COUNT], by_unique_id;
    bool has_obsolete_secrets;
};

/* All three types have this head, and then entries. */
struct registry_record_head {
    uint64_t type, token, version;
    int64_t at_ms;
    struct span secret;
};

struct registry *registry_create(void)
{
    struct registry *registry = memory_new(sizeof *registry);
    TAILQ_INIT(&registry->entries);
    return registry;
}

void registry_destroy(struct registry *registry)
{
    if (!registry)
        return;
    TAILQ_FOREACH_SAFE (entry, &registry->entries, link) {
        free((char *)entry->registration.json.data);
        free(entry);
    }
    for (size_t kind = 0; kind < REGISTRATION_KIND_COUNT; kind++)
        map_free(&registry->by_id[kind], nullptr);
    map_free(&registry->by_unique_id, nullptr);
    buffer_free(&registry->secret);
    free(registry);
}

static void add_head(struct buffer *out, const struct registry_record_head *head)
{
    buffer_add(out, SPAN(RECORD_MAGIC));
    wire_add_number(out, RECORD_VERSION);
    wire_add_number(out, head->type);
    wire_add_number(out, head->token);
    wire_add_number(out, head->version);
    wire_add_number(out, (uint64_t)head->at_ms);
    wire_add_bytes(out, head->secret);
}

static void add_entry(struct buffer *out, uint64_t unique_id, const struct registration *registration)
{
    wire_add_number(out, unique_id);
    wire_add_number(out, registration->kind);
    wire_add_number(out, (uint64_t)registration->id);
    wire_add_number(out, (uint64_t)registration->created_ms);
    wire_add_number(out, (uint64_t)registration->updated_ms);
    wire_add_bytes(out, registration->json);
}

static bool read_entry(struct wire_reader *reader, struct registry_entry *entry)
{
    entry->unique_id = wire_read_number(reader);
    uint64_t kind = wire_read_number(reader), id = wire_read_number(reader);
    entry->registration.kind = (enum registration_kind)(kind % REGISTRATION_KIND_COUNT);
    entry->registration.id = (int64_t)(id & (INT64_MAX / 2));
    entry->registration.created_ms = wire_read_time(reader);
    entry->registration.updated_ms = wire_read_time(reader);
    entry->registration.json = wire_read_bytes(reader);
    return !reader->has_failed && kind < REGISTRATION_KIND_COUNT;
}

/* Validates the whole record, so that no record is partly applied. Leaves `reader` at the entries. */
static bool open_record(struct span record, struct registry_record_head *head, struct wire_reader *reader)
{
    *reader = (struct wire_reader){span_after(record, SPAN(RECORD_MAGIC).size), false};
    if (!span_starts_with(record, SPAN(RECORD_MAGIC)) || wire_read_number(reader) != RECORD_VERSION)
        return false;
    head->type = wire_read_number(reader);
    head->token = wire_read_number(reader);
    head->version = wire_read_number(reader);
    head->at_ms = wire_read_time(reader);
    head->secret = wire_read_bytes(reader);
    struct wire_reader lookahead = *reader;
    for (struct registry_entry entry; lookahead.rest.size > 0;)
        if (!read_entry(&lookahead, &entry))
            return false;
    return !lookahead.has_failed && head->type < RECORD_TYPE_COUNT;
}

static void encode_init(struct buffer *out, uint64_t token, uint64_t version, int64_t at_ms)
{
    char secret[SECRET_SIZE];
    crypto_fill_random(secret, sizeof secret);
    add_head(out, &(struct registry_record_head){RECORD_INIT, token, version, at_ms, {secret, sizeof secret}});
}

void registry_encode_init(struct buffer *out, uint64_t token, int64_t at_ms)
{
    encode_init(out, token, 0, at_ms);
}

void registry_encode_provisional_init(struct buffer *out, uint64_t token, int64_t at_ms)
{
    encode_init(out, token, PROVISIONAL_VERSION, at_ms);
}

void registry_encode_marker(struct buffer *out, uint64_t token)
{
    registry_encode_change(out, &(struct registry_change){.token = token, .base_version = MARKER_VERSION});
}

void registry_encode_change(struct buffer *out, const struct registry_change *change)
{
    add_head(out, &(struct registry_record_head){RECORD_CHANGE, change->token, change->base_version, change->at_ms,
                                                 SPAN("")});
    for (size_t i = 0; i < change->count; i++) {
        const struct registry_edit *edit = &change->edits[i];
        add_entry(out, change->token + i,
                  &(struct registration){.kind = edit->kind,
                                         .id = edit->id,
                                         .created_ms = change->at_ms,
                                         .updated_ms = change->at_ms,
                                         .json = edit->json});
    }
}

void registry_encode_restoration(struct buffer *out, uint64_t token, const struct registry *registry,
                                 const struct registry *stream)
{
    add_head(out, &(struct registry_record_head){RECORD_SNAPSHOT, token, registry->version, registry->initialized_ms,
                                                 buffer_span(&registry->secret)});
    const struct registry_entry *entry;
    TAILQ_FOREACH (entry, &registry->entries, link) {
        const struct registry_entry *other = map_get(&stream->by_unique_id, MAP_KEY(entry->unique_id));
        bool is_superseded = other && other->registration.updated_ms > entry->registration.updated_ms;
        add_entry(out, entry->unique_id, is_superseded ? &other->registration : &entry->registration);
    }
}

void registry_encode_snapshot(struct buffer *out, uint64_t token, const struct registry *registry)
{
    registry_encode_restoration(out, token, registry, registry);
}

/* Any other key may hold a secret, which is the safe default for keys that are added later. */
static bool is_public_key(struct span name)
{
    static const char *const names[] = {"active",        "concurrency",  "content_type", "description",
                                        "display_name",  "event",        "events",       "filter",
                                        "header_filter", "input_schema", "name",         "rate_limit",
                                        "retry",         "subscriber",   "timeout",      "type"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (json_is_text(name, span_of(names[i])))
            return true;
    return false;
}

static void check_obsolete_json(struct registry *registry, struct span obsolete, struct span current)
{
    if (registry->has_obsolete_secrets || span_equals(obsolete, current))
        return;
    AUTO_BUFFER scratch = {};
    struct json_cursor members = json_iterate_items(json_validate(obsolete, nullptr));
    current = json_validate(current, nullptr);
    for (struct span name, value; json_next(&members, &name, &value);)
        registry->has_obsolete_secrets |=
            !is_public_key(name) && !span_equals(value, json_get_member(current, json_get_text(name, &scratch)));
}

static void update_entry(struct registry_entry *entry, struct span json, int64_t updated_ms)
{
    free((char *)entry->registration.json.data);
    entry->registration.json = (struct span){span_copy(json), json.size};
    entry->registration.updated_ms = updated_ms;
}

static void insert_entry(struct registry *registry, const struct registry_entry *read)
{
    struct registry_entry *entry = memory_new(sizeof *entry);
    *entry = *read;
    struct registration *registration = &entry->registration;
    registration->json.data = span_copy(registration->json);
    int64_t *last_id = &registry->last_ids[registration->kind];
    if (map_get(&registry->by_id[registration->kind], MAP_KEY(registration->id)))
        registration->id = *last_id + 1;
    *last_id = MAX(*last_id, registration->id);
    map_put(&registry->by_id[registration->kind], MAP_KEY(registration->id), entry);
    map_put(&registry->by_unique_id, MAP_KEY(entry->unique_id), entry);
    TAILQ_INSERT_TAIL(&registry->entries, entry, link);
}

static bool apply_change(struct registry *registry, const struct registry_record_head *head, struct wire_reader *reader)
{
    bool is_applicable = head->version == registry->version;
    for (struct registry_entry read; reader->rest.size > 0 && read_entry(reader, &read);) {
        struct registry_entry *known = map_get(&registry->by_id[read.registration.kind], MAP_KEY(read.registration.id));
        if (!is_applicable) {
            check_obsolete_json(registry, read.registration.json, known ? known->registration.json : SPAN(""));
        } else if (known) {
            check_obsolete_json(registry, known->registration.json, read.registration.json);
            update_entry(known, read.registration.json, MAX(head->at_ms, known->registration.updated_ms + 1));
        } else {
            insert_entry(registry, &read);
        }
    }
    registry->version += is_applicable;
    return is_applicable;
}

static bool adopt_secret(struct registry *registry, const struct registry_record_head *head)
{
    bool is_older = head->type == RECORD_SNAPSHOT && head->at_ms < registry->initialized_ms;
    if (head->secret.size != SECRET_SIZE || (registry->secret.size > 0 && !is_older))
        return false;
    buffer_set(&registry->secret, head->secret);
    registry->initialized_ms = head->at_ms;
    return true;
}

static bool merge_snapshot(struct registry *registry, const struct registry_record_head *head,
                           struct wire_reader *reader)
{
    uint64_t previous_version = registry->version;
    bool has_changes = false;
    for (struct registry_entry read; reader->rest.size > 0 && read_entry(reader, &read);) {
        struct registry_entry *known = map_get(&registry->by_unique_id, MAP_KEY(read.unique_id));
        if (known && known->registration.updated_ms >= read.registration.updated_ms) {
            check_obsolete_json(registry, read.registration.json, known->registration.json);
            continue;
        }
        if (known) {
            check_obsolete_json(registry, known->registration.json, read.registration.json);
            update_entry(known, read.registration.json, read.registration.updated_ms);
        } else {
            insert_entry(registry, &read);
        }
        has_changes = true;
    }
    /* A merge of two states is newer than both. */
    registry->version = MAX(previous_version, head->version) + (has_changes && previous_version > 0);
    return adopt_secret(registry, head) || registry->version != previous_version;
}

enum registry_outcome registry_apply(struct registry *registry, struct span record, uint64_t *token)
{
    struct registry_record_head head;
    struct wire_reader reader;
    *token = 0;
    if (!open_record(record, &head, &reader))
        return REGISTRY_UNREADABLE;
    *token = head.token;
    bool is_changed = head.type == RECORD_INIT     ? adopt_secret(registry, &head)
                      : head.type == RECORD_CHANGE ? apply_change(registry, &head, &reader)
                                                   : merge_snapshot(registry, &head, &reader);
    return is_changed ? REGISTRY_CHANGED : REGISTRY_UNCHANGED;
}

struct registry_provenance registry_read_provenance(struct span record)
{
    struct registry_record_head head;
    struct wire_reader reader;
    if (!open_record(record, &head, &reader))
        return (struct registry_provenance){};
    uint64_t excluded_version = head.type == RECORD_INIT ? PROVISIONAL_VERSION : MARKER_VERSION;
    return (struct registry_provenance){head.secret, head.version != excluded_version, head.type == RECORD_SNAPSHOT};
}

bool registry_includes(const struct registry *registry, const struct registry *other)
{
    if (registry->version < other->version || !span_equals(registry_get_secret(registry), registry_get_secret(other)))
        return false;
    const struct registry_entry *entry;
    TAILQ_FOREACH (entry, &other->entries, link) {
        const struct registry_entry *known = map_get(&registry->by_unique_id, MAP_KEY(entry->unique_id));
        if (!known || known->registration.updated_ms < entry->registration.updated_ms)
            return false;
    }
    return true;
}

bool registry_has_obsolete_secrets(const struct registry *registry)
{
    return registry->has_obsolete_secrets;
}

uint64_t registry_get_version(const struct registry *registry)
{
    return registry->version;
}

struct span registry_get_secret(const struct registry *registry)
{
    return registry->secret.size > 0 ? buffer_span(&registry->secret) : SPAN_ABSENT;
}

int64_t registry_get_last_id(const struct registry *registry, enum registration_kind kind)
{
    return registry->last_ids[kind];
}

struct registration *registry_list(const struct registry *registry, size_t *count)
{
    struct registration *items = memory_new((registry->by_unique_id.count + 1) * sizeof *items);
    *count = 0;
    const struct registry_entry *entry;
    TAILQ_FOREACH (entry, &registry->entries, link)
        if (entry->registration.json.size > 0 && *count < registry->by_unique_id.count)
            items[(*count)++] = entry->registration;
    return items;
}
