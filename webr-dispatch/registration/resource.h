/* resource.h: list, read, create, update and delete for one kind of item, in any API format. */
#pragma once

#include "webr-dispatch/registration/edit.h"
#include "webr-dispatch/registration/registry_writer.h"

struct api_resource;

struct resource_format {
    enum api_dialect dialect;
    /* Returns the native keys that `body` sets, owned by `changes`, or NULL on failure. `item` is NULL on creation. */
    json_object *(*read)(struct change_set *changes, const struct api_resource *resource,
                         const struct registration_item *item, json_object *body);
    /* The caller frees the results of these two. */
    json_object *(*render)(struct change_set *changes, const struct api_resource *resource,
                           const struct registration_item *item);
    json_object *(*create_schema)(const struct api_resource *resource); /* the JSON Schema of a request body */
    bool is_put_partial; /* otherwise PUT replaces, and PATCH is partial */
};

struct api_resource {
    const char *path;
    enum registration_kind kind;
    const struct resource_format *format;
    const struct api_field *fields; /* used by `format` */
};

/* `resource` must outlive the listener; it becomes each route's `data`. */
void resource_add_routes(const struct api_resource *resource, struct admin_listener *listener,
                         struct registry_writer *writer);

/* Fails with 412 if the call has an If-Match header that lacks the item's version. */
bool resource_check_version(const struct admin_call *call, struct change_set *changes,
                            const struct registration_item *item);

/* For a planner of a resource route with {id}: sets the native `keys`, and replies with the item. */
bool resource_update(struct admin_call *call, struct change_set *changes, json_object *keys);
