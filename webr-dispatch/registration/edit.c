#include "webr-dispatch/registration/edit.h"

#include <sys/param.h>

#include "webr-dispatch/registration/secrets.h"

static bool is_id_taken(struct change_set *changes, enum registration_kind kind, int64_t id)
{
    struct registration_items list = item_get_all(changes, kind);
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i].id == id)
            return true;
    return false;
}

static int64_t allocate_id(struct change_set *changes, enum registration_kind kind)
{
    static const int64_t first_ids[REGISTRATION_KIND_COUNT] = {[REGISTRATION_PUBLISHER] = 1001,
                                                               [REGISTRATION_SUBSCRIBER] = 2001};
    int64_t id = MAX(first_ids[kind], changes->last_ids[kind] + 1);
    while (is_id_taken(changes, kind, id))
        id++;
    return changes->last_ids[kind] = id;
}

/* A publisher may request its id, which appears in its senders' URLs. Returns 0 on failure. */
static int64_t choose_id(struct change_set *changes, enum registration_kind kind, json_object *requested)
{
    if (!requested || kind != REGISTRATION_PUBLISHER)
        return allocate_id(changes, kind);
    int64_t id = json_object_get_int64(requested);
    if (id < 1 || id > INT32_MAX)
        return change_set_fail(changes, 400, "id: expected a whole number from 1 to %d", INT32_MAX);
    return is_id_taken(changes, kind, id) ? change_set_fail(changes, 409, "id: already in use by another publisher")
                                          : id;
}

/* Returns a copy of `keys` without null and read-only members. */
static json_object *copy_writable_keys(struct change_set *changes, json_object *keys)
{
    json_object *writable = change_set_own(changes, json_object_new_object());
    json_dom_update(writable, change_set_own(changes, json_dom_copy(keys)));
    for (const char *const *key = registration_read_only_members; *key; key++)
        json_dom_set(writable, *key, nullptr);
    return writable;
}

static struct registration_item *put_item(struct change_set *changes, struct registration registration,
                                          json_object *keys, const struct registration_item *previous)
{
    struct error cause;
    if (!secrets_restore(keys, previous ? previous->stored : nullptr, previous ? previous->redacted : nullptr,
                         &cause)) {
        change_set_fail(changes, 400, "%s", cause.text);
        return nullptr;
    }
    registration.json = json_dom_format(keys);
    registration.updated_ms =
        MAX(changes->now_ms, previous ? previous->updated_ms + 1 : 0); /* as the registry computes it */
    struct registration_item *item = arena_new(&changes->arena, sizeof *item);
    *item = item_from_registration(changes, &registration);
    const struct registration_item *other = item_find_by_name(changes, item->kind, item->name);
    if (other && other->id != item->id) {
        change_set_fail(changes, 409, "duplicate name: the %s \"%s\" already exists%s", item_get_kind_name(item->kind),
                        other->name, other->stored ? "" : " in the configuration file");
        return nullptr;
    }
    change_set_add_edit(changes, item->kind, item->id, registration.json);
    return item;
}

/* Returns NULL if the publisher has a key or needs none. */
static json_object *generate_key(json_object *keys)
{
    struct span auth = span_of(json_dom_get_text(keys, "auth"));
    if (span_of(json_object_get_string(json_dom_get(keys, "key"))).size > 0 || span_equals_any_case(auth, SPAN("none")))
        return nullptr;
    return secrets_generate(span_equals_any_case(auth, SPAN("standard-webhooks")) ? "whsec_" : "");
}

const struct registration_item *edit_create_item(struct change_set *changes, enum registration_kind kind,
                                                 json_object *keys)
{
    int64_t id = choose_id(changes, kind, json_object_object_get(keys, "id"));
    if (!id)
        return nullptr;
    keys = copy_writable_keys(changes, keys);
    /* Store the name now: the default name would change with the subscription's event, and a label must be stable. */
    if (kind == REGISTRATION_SUBSCRIPTION && span_trim(span_of(json_dom_get_text(keys, "name"))).size == 0)
        json_dom_set_text(keys, "name", change_set_format(changes, "subscription-%jd", (intmax_t)id));
    json_object *key = kind == REGISTRATION_PUBLISHER ? generate_key(keys) : nullptr;
    if (key)
        json_dom_set(keys, "key", json_object_get(change_set_own(changes, key)));
    struct registration_item *item =
        put_item(changes, (struct registration){kind, id, .created_ms = changes->now_ms}, keys, nullptr);
    if (item && key)
        json_dom_set(item->redacted, "key", json_object_get(key));
    return item;
}

static bool check_writable(struct change_set *changes, const struct registration_item *item)
{
    return item->stored || change_set_fail(changes, 409,
                                           "the %s \"%s\" is declared in the configuration file, so it is "
                                           "read-only here; change the file and reload",
                                           item_get_kind_name(item->kind), item->name);
}

static void inherit_key(json_object *keys, const struct registration_item *item, const char *key)
{
    if (!json_object_object_get(keys, key))
        json_dom_set(keys, key, json_object_get(json_dom_get(item->stored, key)));
}

const struct registration_item *edit_replace_item(struct change_set *changes, const struct registration_item *item,
                                                  json_object *keys)
{
    if (!check_writable(changes, item))
        return nullptr;
    keys = copy_writable_keys(changes, keys);
    inherit_key(keys, item, "name");
    inherit_key(keys, item, "subscriber");
    const struct registration_item *edited =
        put_item(changes, (struct registration){item->kind, item->id, .created_ms = item->created_ms}, keys, item);
    /* A rejected registration gets no deliveries, and its name may be why it was rejected, so it can be renamed. */
    bool has_backlog =
        (item->kind == REGISTRATION_SUBSCRIBER || item->kind == REGISTRATION_SUBSCRIPTION) && !item->rejection;
    if (edited && has_backlog && strcmp(edited->name, item->name) != 0) {
        change_set_fail(changes, 409,
                        "the %s's backlog is keyed by \"%s\", so that cannot change; create a new one instead",
                        item_get_kind_name(item->kind), item->name);
        return nullptr;
    }
    return edited;
}

const struct registration_item *edit_update_item(struct change_set *changes, const struct registration_item *item,
                                                 json_object *keys)
{
    if (!check_writable(changes, item))
        return nullptr;
    json_object *merged = change_set_own(changes, json_dom_copy(item->stored));
    json_dom_update(merged, keys);
    return edit_replace_item(changes, item, merged);
}

bool edit_delete_item(struct change_set *changes, const struct registration_item *item)
{
    if (!check_writable(changes, item))
        return false;
    change_set_add_edit(changes, item->kind, item->id, SPAN(""));
    return item->kind != REGISTRATION_SUBSCRIBER || item->rejection || edit_set_paused(changes, item->name, false);
}

bool edit_set_paused(struct change_set *changes, const char *subscriber, bool is_paused)
{
    /* A pause can be removed even if its subscriber is no longer in the configuration file. */
    const struct registration_item *pause = item_find_by_name(changes, REGISTRATION_PAUSE, subscriber);
    if (pause && !is_paused)
        return edit_delete_item(changes, pause);
    if (!model_find_subscriber(changes->snapshot->model, span_of(subscriber)))
        return change_set_fail(changes, 404, "no subscriber is named \"%s\"", subscriber);
    if (pause || !is_paused)
        return true;
    json_object *keys = change_set_own(changes, json_object_new_object());
    json_dom_set_text(keys, "name", subscriber);
    return edit_create_item(changes, REGISTRATION_PAUSE, keys) != nullptr;
}
