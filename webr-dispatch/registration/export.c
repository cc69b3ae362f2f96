#include "webr-dispatch/registration/export.h"

#include <ctype.h>

#include "common/lib/base/memory.h"
#include "webr-dispatch/registration/item.h"
#include "webr-dispatch/registration/secrets.h"
#include "webr-dispatch/registration/yaml_writer.h"

struct yaml_export {
    struct change_set *changes;
    struct map variables; /* the placeholder names used so far */
};

/* The position of a value in the document, and how to rewrite it. */
struct export_location {
    const char *path;
    bool may_be_secret;
    bool is_literal; /* escape ${, which a file would expand but the API did not */
};

static void add_placeholder(struct yaml_export *export, struct buffer *out, const char *path)
{
    char *base = arena_copy(&export->changes->arena, span_of(path));
    for (char *character = base; *character; character++)
        *character = isalnum((unsigned char)*character) ? (char)toupper((unsigned char)*character) : '_';
    const char *name = base;
    for (int number = 2; map_put(&export->variables, span_of(name), export); number++)
        name = change_set_format(export->changes, "%s_%d", base, number);
    buffer_format(out, "${%s}", name);
}

static void rewrite_text(struct yaml_export *export, json_object *string, struct export_location location)
{
    AUTO_BUFFER text = {};
    for (struct span remaining = span_of(json_object_get_string(string)); remaining.size > 0;) {
        if (location.may_be_secret && span_starts_with(remaining, SPAN(HIDDEN_VALUE))) {
            add_placeholder(export, &text, location.path);
            remaining = span_after(remaining, SPAN(HIDDEN_VALUE).size);
            continue;
        }
        if (location.is_literal && span_starts_with(remaining, SPAN("${")))
            buffer_add_byte(&text, '$');
        buffer_add_byte(&text, remaining.data[0]);
        remaining = span_after(remaining, 1);
    }
    if (text.size > 0)
        json_object_set_string(string, buffer_text(&text));
}

static void rewrite_value(struct yaml_export *export, json_object *value, struct export_location location)
{
    if (json_object_is_type(value, json_type_string)) {
        rewrite_text(export, value, location);
    } else if (json_object_is_type(value, json_type_array)) {
        for (size_t i = 0; i < json_dom_count(value); i++)
            rewrite_value(export, json_dom_get_item(value, i), location);
    } else if (json_object_is_type(value, json_type_object)) {
        const char *path = location.path;
        json_object_object_foreach (value, name, member) {
            location.path = change_set_format(export->changes, "%s %s", path, name);
            rewrite_value(export, member, location);
        }
    }
}

static bool is_never_expanded(const char *key)
{
    static const char *const keys[] = {"script", "filter", "order_by", "eventgrid_filter", "format"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strcmp(keys[i], key) == 0)
            return true;
    return false;
}

static json_object *create_entry(struct yaml_export *export, const struct registration_item *item)
{
    json_object *entry = json_object_new_object();
    json_dom_set_text(entry, "name", ""); /* makes `name` the first key */
    json_dom_update(entry, change_set_own(export->changes, json_dom_copy(item->redacted)));
    json_dom_set(entry, "subscriber", nullptr);
    if (item->kind == REGISTRATION_PUBLISHER && item->stored)
        json_dom_set(entry, "id", json_object_new_int64(item->id));
    if (item->kind == REGISTRATION_SCRIPT && item->stored && !json_dom_get(entry, "script"))
        json_dom_set_text(entry, "script", "// Empty.");
    json_object_object_foreach (entry, key, value) {
        const char *path =
            change_set_format(export->changes, "%s %s %s", item_get_kind_name(item->kind), item->name, key);
        rewrite_value(
            export, value,
            (struct export_location){path, secrets_is_sensitive_key(key), item->stored && !is_never_expanded(key)});
    }
    return entry;
}

static void append_entry(json_object *object, const char *key, json_object *entry)
{
    if (!json_dom_get(object, key))
        json_dom_set(object, key, json_object_new_array());
    json_object_array_add(json_dom_get(object, key), entry);
}

void export_add_yaml(struct buffer *out, struct change_set *changes)
{
    struct yaml_export export = {.changes = changes};
    struct map subscribers = {};
    json_object *document = change_set_own(changes, json_object_new_object());
    for (enum registration_kind kind = 0; kind < REGISTRATION_PAUSE; kind++) {
        const char *section = change_set_format(changes, "%ss", item_get_kind_name(kind));
        struct registration_items list = item_get_all(changes, kind);
        for (const struct registration_item *item = list.items; item < list.items + list.count; item++) {
            if (item->rejection)
                continue;
            json_object *entry = create_entry(&export, item);
            struct span label = span_of(item->name), owner = span_split(&label, '/');
            if (kind == REGISTRATION_SUBSCRIBER)
                map_put(&subscribers, owner, entry);
            append_entry(kind == REGISTRATION_SUBSCRIPTION ? map_get(&subscribers, owner) : document, section, entry);
        }
    }
    yaml_writer_add_document(out, document);
    map_free(&subscribers, nullptr);
    map_free(&export.variables, nullptr);
}
