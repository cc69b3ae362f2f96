/* edit.h: adds the creation, update or deletion of an item to a change set, by the rules that all three APIs share. A
 * function that fails has set the change set's error. No I/O. */
#pragma once

#include "webr-dispatch/registration/item.h"

/* Returns the item as it will be stored, or NULL. Copies `keys`, the item's native keys. A publisher without a key gets
 * a generated one, which the returned item does not redact. */
const struct registration_item *edit_create_item(struct change_set *changes, enum registration_kind kind,
                                                 json_object *keys);
/* Replaces all of the item's keys with `keys`. A secret passed in its redacted form keeps its value. */
const struct registration_item *edit_replace_item(struct change_set *changes, const struct registration_item *item,
                                                  json_object *keys);
/* Sets only the members of `keys`, and removes those that are null. */
const struct registration_item *edit_update_item(struct change_set *changes, const struct registration_item *item,
                                                 json_object *keys);
bool edit_delete_item(struct change_set *changes, const struct registration_item *item);

/* Works for any subscriber, including those of the configuration file. */
bool edit_set_paused(struct change_set *changes, const char *subscriber, bool is_paused);
