/* key_api.c: lists, adds, generates and revokes single keys and signing secrets, by id. */
#include "common/core/registry/key_id.h"
#include "common/lib/base/memory.h"
#include "webr-dispatch/registration/registration_api.h"
#include "webr-dispatch/registration/resource.h"
#include "webr-dispatch/registration/secrets.h"

/* A hint never reveals more than a quarter of a key. */
enum { HINT_SIZE = 4, MIN_HINTED_KEY_SIZE = 16 };

struct key_collection {
    const char *path;
    enum registration_kind kind;
    const char *member;
    bool is_signing;
};

static const struct key_collection collections[] = {
    {"/api/v1/registrations/publishers/{id}/keys", REGISTRATION_PUBLISHER, "key", false},
    {"/api/v1/registrations/subscribers/{id}/keys", REGISTRATION_SUBSCRIBER, "key", false},
    {"/api/v1/registrations/subscribers/{id}/secrets", REGISTRATION_SUBSCRIBER, "secret", true},
};

struct key_list {
    const struct key_collection *collection;
    const struct registration_item *item;
    struct string_list keys;
};

static const char *trim_key(struct change_set *changes, json_object *key)
{
    return arena_copy(&changes->arena, span_trim(span_of(json_object_get_string(key))));
}

static struct string_list get_file_keys(const struct model *model, const struct key_list *list)
{
    if (list->item->kind == REGISTRATION_PUBLISHER)
        return model_find_publisher(model, span_of(list->item->name))->keys;
    const struct subscriber *subscriber = model_find_subscriber(model, span_of(list->item->name));
    return list->collection->is_signing ? subscriber->secrets : subscriber->keys;
}

static struct string_list get_stored_keys(struct change_set *changes, const struct key_list *list)
{
    json_object *stored = json_dom_get(list->item->stored, list->collection->member);
    const char **keys = arena_new(&changes->arena, (json_dom_count(stored) + 1) * sizeof *keys);
    size_t count = 0;
    for (size_t i = 0; i < json_dom_count(stored); i++) {
        keys[count] = trim_key(changes, json_dom_get_item(stored, i));
        count += *keys[count] != '\0';
    }
    return (struct string_list){keys, count};
}

static bool load_keys(struct admin_call *call, struct change_set *changes, struct key_list *list)
{
    list->collection = call->route->data;
    list->item = item_require(changes, list->collection->kind, call->parameters[0]);
    if (!list->item || !resource_check_version(call, changes, list->item))
        return false;
    list->keys = list->item->stored ? get_stored_keys(changes, list) : get_file_keys(changes->snapshot->model, list);
    return changes->registry_secret.data ||
           change_set_fail(changes, 503, "key ids are not available until this dispatcher has read the registry");
}

static struct key_id derive_id(const struct change_set *changes, const struct key_list *list, const char *key)
{
    return key_id_derive(changes->registry_secret, (struct key_owner){list->item->kind, list->item->id}, key);
}

static json_object *create_hint(struct change_set *changes, const char *key)
{
    size_t size = strlen(key);
    if (changes->is_viewer || size < MIN_HINTED_KEY_SIZE)
        return nullptr;
    const char *suffix = key + size - HINT_SIZE;
    while (((unsigned char)*suffix & 0xC0) == 0x80) /* a UTF-8 continuation byte */
        suffix++;
    return json_object_new_string(change_set_format(changes, "…%s", suffix));
}

static json_object *describe_key(struct change_set *changes, const struct key_list *list, const char *key)
{
    struct key_id id = derive_id(changes, list, key);
    json_object *out = json_object_new_object();
    json_dom_set_text(out, "id", id.text);
    json_object_object_add(out, "hint", create_hint(changes, key));
    json_dom_set_time(out, "last_used",
                      list->collection->is_signing ? 0
                                                   : key_usage_get_last_used_ms(changes->key_usage, span_of(id.text)));
    return out;
}

static bool plan_key_listing(struct admin_call *call, struct change_set *changes)
{
    struct key_list list;
    if (!load_keys(call, changes, &list))
        return false;
    changes->reply = json_dom_parse(SPAN("{\"items\":[]}"));
    changes->version = item_format_version(changes, list.item);
    json_dom_set_text(changes->reply, "version", changes->version);
    for (size_t i = 0; i < list.keys.count; i++)
        json_object_array_add(json_dom_get(changes->reply, "items"), describe_key(changes, &list, list.keys.items[i]));
    return true;
}

/* Removes `key` if the list has it, and otherwise appends it. */
static bool toggle_key(struct change_set *changes, const struct key_list *list, const char *key)
{
    json_object *patch = change_set_own(changes, json_object_new_object()),
                *keys = change_set_own(changes, json_object_new_array());
    for (size_t i = 0; i < list->keys.count; i++)
        if (strcmp(list->keys.items[i], key) != 0)
            json_object_array_add(keys, json_object_new_string(list->keys.items[i]));
    if (json_dom_count(keys) == list->keys.count)
        json_object_array_add(keys, json_object_new_string(key));
    json_object_object_add(patch, list->collection->member, json_dom_count(keys) ? json_object_get(keys) : nullptr);
    const struct registration_item *edited = edit_update_item(changes, list->item, patch);
    if (!edited)
        return false;
    changes->reply = describe_key(changes, list, key);
    changes->version = item_format_version(changes, edited);
    json_dom_set_text(changes->reply, "version", changes->version);
    return true;
}

static const char *generate_key(struct change_set *changes, const struct key_list *list)
{
    struct span auth = span_of(json_dom_get_text(list->item->redacted, "auth"));
    bool has_prefix = list->collection->is_signing || span_equals_any_case(auth, SPAN("standard-webhooks"));
    return json_object_get_string(change_set_own(changes, secrets_generate(has_prefix ? "whsec_" : "")));
}

static bool plan_key_addition(struct admin_call *call, struct change_set *changes)
{
    struct key_list list;
    if (!load_keys(call, changes, &list))
        return false;
    bool is_generated = json_object_object_length(call->body) == 0;
    const char *key = is_generated ? generate_key(changes, &list) : trim_key(changes, json_dom_get(call->body, "key"));
    if (!is_generated && (json_object_object_length(call->body) > 1 || !json_dom_get_text(call->body, "key") || !*key ||
                          strcmp(key, HIDDEN_VALUE) == 0))
        return change_set_fail(changes, 400, "expected {\"key\": \"TEXT\"} to add a key, or {} to generate one");
    for (size_t i = 0; i < list.keys.count; i++)
        if (strcmp(list.keys.items[i], key) == 0)
            return change_set_fail(changes, 409, "the %s \"%s\" already has this %s, with the id %s",
                                   item_get_kind_name(list.item->kind), list.item->name, list.collection->member,
                                   derive_id(changes, &list, key).text);
    changes->status = 201;
    if (!toggle_key(changes, &list, key))
        return false;
    json_dom_set_text(changes->reply, "key", is_generated ? key : nullptr);
    return true;
}

static bool plan_key_revocation(struct admin_call *call, struct change_set *changes)
{
    struct key_list list;
    if (!load_keys(call, changes, &list))
        return false;
    for (size_t i = 0; i < list.keys.count; i++) {
        if (strcmp(derive_id(changes, &list, list.keys.items[i]).text, call->parameters[1]) != 0)
            continue;
        if (!toggle_key(changes, &list, list.keys.items[i]))
            return false;
        return list.keys.count > 1 || change_set_validate(changes) ||
               change_set_fail(changes, 409, "this is the last %s of the %s \"%s\", which needs one; add another first",
                               list.collection->member, item_get_kind_name(list.item->kind), list.item->name);
    }
    return change_set_fail(changes, 404, "the %s \"%s\" has no %s with that id", item_get_kind_name(list.item->kind),
                           list.item->name, list.collection->member);
}

void key_api_add_routes(struct admin_listener *listener, struct registry_writer *writer)
{
    for (size_t i = 0; i < COUNT_OF(collections); i++) {
        const char *path = collections[i].path;
        AUTO_FREE char *key_path = memory_format("%s/{key_id}", path);
        const struct registration_route routes[] = {
            {"GET", path, plan_key_listing, "List each key's id, hint and last use", nullptr},
            {"POST", path, plan_key_addition, "Add a key, or generate one",
             "{\"type\":\"object\",\"properties\":{\"key\":{\"type\":\"string\"}}}"},
            {"DELETE", key_path, plan_key_revocation, "Revoke one key", nullptr},
        };
        for (size_t j = 0; j < COUNT_OF(routes); j++)
            registry_writer_add_route(writer, listener, &routes[j], DIALECT_NATIVE, &collections[i]);
    }
}
