/* grid_resource.h: code shared by Event Grid's two resources, topics and event subscriptions. No I/O. */
#pragma once

#include "webr-dispatch/registration/api_field.h"
#include "webr-dispatch/registration/edit.h"

/* Returns the keys of `item` (which may be NULL) with each of `fields` taken from `body`. Keys with no Event Grid
 * equivalent are preserved. Returns NULL on failure. */
json_object *grid_resource_read_keys(struct change_set *changes, const struct api_field *fields,
                                     const struct registration_item *item, json_object *body);
/* Replaces `item`, or creates a new item if `item` is NULL. */
const struct registration_item *grid_resource_put(struct change_set *changes, enum registration_kind kind,
                                                  const struct registration_item *item, json_object *keys);
/* Returns the members common to every resource. The caller frees the result. */
json_object *grid_resource_render_base(struct change_set *changes, const struct registration_item *item, const char *id,
                                       const char *type);

bool grid_resource_is_topic(const struct registration_item *event);
/* Whether the list `events` contains `topic` and nothing else. */
bool grid_resource_has_only_topic(json_object *events, const struct registration_item *topic);
/* Fails with 404 if there is no such topic. */
const struct registration_item *grid_resource_require_topic(struct change_set *changes, const char *name);
