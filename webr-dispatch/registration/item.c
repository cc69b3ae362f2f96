#include "webr-dispatch/registration/item.h"

#include "webr-dispatch/registration/secrets.h"

const char *item_get_kind_name(enum registration_kind kind)
{
    static const char *const nouns[REGISTRATION_KIND_COUNT] = {"event",  "publisher", "subscriber", "subscription",
                                                               "script", "endpoint",  "pause"};
    return nouns[kind];
}

const char *item_format_version(struct change_set *changes, const struct registration_item *item)
{
    return item->stored ? change_set_format(changes, "%jd.%jd", (intmax_t)item->id, (intmax_t)item->updated_ms)
                        : nullptr;
}

/* Returns NULL if `index` is out of range. */
static const struct identity *get_identity(const struct model *model, enum registration_kind kind, size_t index)
{
    switch (kind) {
    case REGISTRATION_EVENT:
        return index < model->event_type_count ? &model->event_types[index].identity : nullptr;
    case REGISTRATION_PUBLISHER:
        return index < model->publisher_count ? &model->publishers[index].identity : nullptr;
    case REGISTRATION_SUBSCRIBER:
        return index < model->subscriber_count ? &model->subscribers[index].identity : nullptr;
    case REGISTRATION_SUBSCRIPTION:
        return index < model->subscription_count ? &model->subscriptions[index].identity : nullptr;
    case REGISTRATION_SCRIPT:
        return index < model->script_count ? &model->scripts[index].identity : nullptr;
    case REGISTRATION_ENDPOINT:
        return index < model->endpoint_count ? &model->endpoints[index].identity : nullptr;
    default:
        return nullptr;
    }
}

static const char *get_trimmed_text(struct change_set *changes, json_object *object, const char *key)
{
    struct span text = span_trim(span_of(json_object_get_string(json_object_object_get(object, key))));
    return change_set_format(changes, "%.*s", SPAN_PRINT(text));
}

static const char *get_item_name(struct change_set *changes, enum registration_kind kind, json_object *keys)
{
    const char *name = get_trimmed_text(changes, keys, "name");
    if (kind != REGISTRATION_SUBSCRIPTION)
        return name;
    return change_set_format(changes, "%s/%s", get_trimmed_text(changes, keys, "subscriber"), name);
}

static struct registration_item create_file_item(struct change_set *changes, enum registration_kind kind, size_t index)
{
    const struct model *model = changes->snapshot->model;
    const struct identity *identity = get_identity(model, kind, index);
    json_object *redacted = change_set_own(changes, json_dom_parse(span_of(identity->display_json)));
    json_dom_set_text(redacted, "name", identity->name);
    if (kind == REGISTRATION_SUBSCRIPTION)
        json_dom_set_text(redacted, "subscriber", model->subscriptions[index].subscriber->identity.name);
    return (struct registration_item){kind, identity->id, .name = get_item_name(changes, kind, redacted),
                                      .redacted = redacted};
}

/* The secrets of an invalid registration cannot be identified, so only its name is returned. */
static json_object *redact_registration(const struct registration *registration, json_object *stored)
{
    AUTO_BUFFER json = {};
    json_object *redacted;
    if (registration_format_display_json(&json, registration->kind, registration->json)) {
        redacted = json_dom_parse(buffer_span(&json));
    } else {
        redacted = json_object_new_object();
        json_dom_set_text(redacted, "name", json_dom_get_text(stored, "name"));
        json_dom_set_text(redacted, "subscriber", json_dom_get_text(stored, "subscriber"));
    }
    return redacted;
}

struct registration_item item_from_registration(struct change_set *changes, const struct registration *registration)
{
    json_object *stored = change_set_own(changes, json_dom_parse(registration->json));
    json_object *redacted = change_set_own(changes, redact_registration(registration, stored));
    return (struct registration_item){.kind = registration->kind,
                                      .id = registration->id,
                                      .created_ms = registration->created_ms,
                                      .updated_ms = registration->updated_ms,
                                      .name = get_item_name(changes, registration->kind, redacted),
                                      .redacted = redacted,
                                      .stored = stored};
}

struct registration_items item_get_all(struct change_set *changes, enum registration_kind kind)
{
    if (changes->item_cache[kind])
        return *changes->item_cache[kind];
    const struct config_snapshot *snapshot = changes->snapshot;
    size_t model_count = 0, count = 0;
    while (get_identity(snapshot->model, kind, model_count))
        model_count++;
    struct registration_item *items = arena_new(&changes->arena, (model_count + snapshot->count + 1) * sizeof *items);
    for (size_t i = 0; i < model_count; i++)
        if (get_identity(snapshot->model, kind, i)->is_from_file)
            items[count++] = create_file_item(changes, kind, i);
    for (size_t i = 0; i < snapshot->count; i++) {
        if (snapshot->registrations[i].kind == kind) {
            items[count] = item_from_registration(changes, &snapshot->registrations[i]);
            items[count++].rejection = config_snapshot_get_rejection(snapshot, &snapshot->registrations[i]);
        }
    }
    for (size_t i = 0; changes->is_viewer && i < count; i++)
        secrets_redact_urls(items[i].redacted);
    struct registration_items *list = arena_new(&changes->arena, sizeof *list);
    *list = (struct registration_items){items, count};
    changes->item_cache[kind] = list;
    return *list;
}

const struct registration_item *item_find_by_name(struct change_set *changes, enum registration_kind kind,
                                                  const char *name)
{
    struct registration_items list = item_get_all(changes, kind);
    for (size_t i = 0; i < list.count; i++)
        if ((kind == REGISTRATION_EVENT ? span_equals_any_case : span_equals)(span_of(list.items[i].name),
                                                                              span_of(name)))
            return &list.items[i];
    return nullptr;
}

const struct registration_item *item_require(struct change_set *changes, enum registration_kind kind,
                                             const char *id_or_name)
{
    struct registration_items list = item_get_all(changes, kind);
    uint64_t id = 0;
    if (span_to_unsigned(span_of(id_or_name), &id))
        for (size_t i = list.count;
             i-- > 0;) /* backwards, so that a registration whose id the file reuses can be deleted */
            if ((uint64_t)list.items[i].id == id)
                return &list.items[i];
    const struct registration_item *item = item_find_by_name(changes, kind, id_or_name);
    if (!item)
        change_set_fail(changes, 404, "no %s has the id or name \"%s\"", item_get_kind_name(kind), id_or_name);
    return item;
}
