/* item.h: an event, publisher, subscriber, subscription, script, endpoint or pause as the API presents it, whether from
 * the configuration file, registered, or registered but rejected. Results live as long as the change set. No I/O. */
#pragma once

#include "webr-dispatch/registration/change_set.h"

struct registration_item {
    enum registration_kind kind;
    int64_t id, created_ms, updated_ms;
    const char *name;      /* for a subscription, its label */
    json_object *redacted; /* the native keys, with secrets redacted */
    json_object *stored;   /* the native keys with secrets; NULL for an entry of the file */
    const char *rejection; /* why the registration is left out of the model, or NULL */
};

struct registration_items {
    const struct registration_item *items;
    size_t count;
};

/* For example, "event". */
const char *item_get_kind_name(enum registration_kind kind);

/* The version changes with each edit. Returns NULL for an entry of the configuration file. */
const char *item_format_version(struct change_set *changes, const struct registration_item *item);

/* Returns the configuration file's items, then the registered items, oldest first. */
struct registration_items item_get_all(struct change_set *changes, enum registration_kind kind);
/* Returns NULL if not found. For a registration rejected as a duplicate of the file's name, returns the file's item. */
const struct registration_item *item_find_by_name(struct change_set *changes, enum registration_kind kind,
                                                  const char *name);
/* Finds by id, then by name. Fails with 404 if not found. */
const struct registration_item *item_require(struct change_set *changes, enum registration_kind kind,
                                             const char *id_or_name);

/* `registration` need not be in a snapshot yet. */
struct registration_item item_from_registration(struct change_set *changes, const struct registration *registration);
