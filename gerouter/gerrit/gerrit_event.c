#include "gerouter/gerrit/gerrit_event.h"

#include <endian.h>

#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"

/* Deeper values are hashed as raw bytes, so that the time stays linear in the line's size. */
enum { MAX_NORMAL_DEPTH = 8 };

constexpr uint64_t MAX_SECOND = 253402300799; /* the end of the year 9999 */

/* The fingerprint is part of every id, so changing these functions breaks deduplication between releases. It need not
 * resist forgery: colliding events are numbered like identical events, and both are published. */
static uint64_t mix_hashes(uint64_t a, uint64_t b)
{
    uint64_t value = (a * UINT64_C(0x9e3779b97f4a7c15)) ^ b;
    value = (value ^ (value >> 32)) * UINT64_C(0xbf58476d1ce4e5b9);
    return value ^ (value >> 29);
}

static uint64_t hash_scalar(struct span value, struct buffer *scratch)
{
    struct span text = json_get_text(value, scratch);
    uint64_t hash = mix_hashes(json_get_kind(value), text.size);
    for (; text.size > 0; text = span_after(text, sizeof hash)) {
        uint64_t word = 0;
        memcpy(&word, text.data, text.size < sizeof word ? text.size : sizeof word);
        hash = mix_hashes(hash, le64toh(word));
    }
    return hash;
}

/* An object's hash is the sum of its members' hashes, so member order does not matter. */
static uint64_t hash_member(struct span name, struct span value, uint64_t value_hash, struct buffer *scratch)
{
    return json_get_kind(value) == JSON_NULL ? 0 : mix_hashes(hash_scalar(name, scratch), value_hash);
}

static uint64_t hash_value(struct span value, int depth, struct buffer *scratch)
{
    enum json_kind kind = json_get_kind(value);
    if ((kind != JSON_OBJECT && kind != JSON_ARRAY) || depth == MAX_NORMAL_DEPTH)
        return hash_scalar(value, scratch);
    uint64_t hash = kind;
    struct json_cursor items = json_iterate_items(value);
    for (struct span name, item; json_next(&items, &name, &item);) {
        uint64_t item_hash = hash_value(item, depth + 1, scratch);
        hash = kind == JSON_OBJECT ? hash + hash_member(name, item, item_hash, scratch) : mix_hashes(hash, item_hash);
    }
    return hash;
}

/* Returns the value of the object's only member if it is named `expected`, otherwise an absent span. */
static struct span get_sole_member(struct span object, struct span expected, struct span *name)
{
    struct json_cursor members = json_iterate_items(object);
    struct span value, other;
    bool is_sole =
        json_next(&members, name, &value) && json_is_text(*name, expected) && !json_next(&members, nullptr, &other);
    return is_sole ? value : SPAN_ABSENT;
}

/* Stores a recognised member in `event`, and returns the value to use for it in the fingerprint. */
static struct span record_member(struct gerrit_event *event, struct span name, struct span value)
{
    struct span inner = SPAN_ABSENT, inner_name;
    uint64_t second;
    if (json_is_text(name, SPAN("type"))) {
        event->type = value;
    } else if (json_is_text(name, SPAN("provider"))) {
        event->provider = value;
    } else if (json_is_text(name, SPAN("eventCreatedOn"))) {
        event->key.created_s = span_to_unsigned(value, &second) && second <= MAX_SECOND ? (int64_t)second : 0;
    } else if (json_is_text(name, SPAN("project"))) {
        inner = get_sole_member(value, SPAN("name"), &inner_name);
        event->project_object = inner.data ? value : SPAN_ABSENT;
    } else if (json_is_text(name, SPAN("changeKey"))) {
        inner = get_sole_member(value, SPAN("key"), &event->row_key_name);
        if (!inner.data) {
            event->row_key_name = SPAN_ABSENT;
            inner = get_sole_member(value, SPAN("id"), &inner_name);
        }
    }
    return inner.data ? inner : value;
}

bool gerrit_event_parse(struct gerrit_event *event, struct span line, struct error *error)
{
    *event = (struct gerrit_event){.text = json_validate(line, error)};
    if (!event->text.data)
        return error_prefix(error, "it is not valid JSON");
    if (json_get_kind(event->text) != JSON_OBJECT)
        return error_set(error, "it is JSON, but not an object");
    AUTO_BUFFER scratch = {};
    struct json_cursor members = json_iterate_items(event->text);
    for (struct span name, value; json_next(&members, &name, &value);) {
        value = record_member(event, name, value);
        event->key.fingerprint += hash_member(name, value, hash_value(value, 1, &scratch), &scratch);
    }
    return true;
}

struct text_replacement {
    struct span old, new;
};

void gerrit_event_add_as_line(struct buffer *out, const struct gerrit_event *event)
{
    const struct text_replacement project = {event->project_object,
                                             json_get_member(event->project_object, SPAN("name"))};
    const struct text_replacement key = {event->row_key_name, SPAN("\"id\"")};
    bool is_key_first = project.old.data && key.old.data && key.old.data < project.old.data;
    const struct text_replacement in_order[] = {is_key_first ? key : project, is_key_first ? project : key};
    const char *at = event->text.data;
    for (const struct text_replacement *next = in_order; next < in_order + 2; next++) {
        if (!next->old.data)
            continue;
        buffer_add(out, span_between(at, next->old.data));
        buffer_add(out, next->new);
        at = next->old.data + next->old.size;
    }
    buffer_add(out, span_between(at, event->text.data + event->text.size));
}

/* Returns the string at the first of `paths` that has one. In an array, the first element is followed. */
static struct span find_string(struct span json, const char *const *paths)
{
    for (; *paths; paths++) {
        struct span value = json;
        for (struct span path = span_of(*paths); path.data;) {
            value = json_get_member(value, span_split(&path, '.'));
            struct json_cursor elements = json_iterate_items(value);
            if (json_get_kind(value) == JSON_ARRAY)
                json_next(&elements, nullptr, &value);
        }
        if (json_get_kind(value) == JSON_STRING)
            return value;
    }
    return SPAN_ABSENT;
}

struct span gerrit_event_get_project(const struct gerrit_event *event)
{
    static const char *const paths[] = {
        "change.project", "refUpdate.project", "refUpdates.project", "projectName", "project", "project.name", nullptr,
    };
    return find_string(event->text, paths);
}

struct span gerrit_event_get_branch(const struct gerrit_event *event)
{
    static const char *const paths[] = {"change.branch", "refUpdate.refName", "refUpdates.refName", "ref", nullptr};
    return find_string(event->text, paths);
}
