#include "common/core/config/model.h"

#include <ctype.h>

#include "common/core/config/model_internal.h"
#include "common/core/config/text_types.h"
#include "common/lib/base/memory.h"

static struct model_storage *get_storage(const struct model *model)
{
    return (struct model_storage *)model;
}

struct model_storage *model_storage_create(const struct config_file *file)
{
    struct model_storage *storage = memory_new(sizeof *storage);
    storage->reference_count = 1;
    storage->file = config_file_retain(file);
    return storage;
}

const char *model_storage_format(struct model_storage *storage, const char *format, ...)
{
    AUTO_BUFFER text = {};
    BUFFER_FORMAT_VARARGS(&text, format);
    return arena_copy(&storage->arena, buffer_span(&text));
}

const struct model *model_retain(const struct model *model)
{
    get_storage(model)->reference_count++;
    return model;
}

void model_release(const struct model *model)
{
    struct model_storage *storage = get_storage(model);
    if (!storage || --storage->reference_count)
        return;
    map_free(&storage->event_types, nullptr);
    map_free(&storage->publishers, nullptr);
    map_free(&storage->subscribers, nullptr);
    map_free(&storage->subscriptions, nullptr);
    map_free(&storage->destinations, nullptr);
    map_free(&storage->endpoints, nullptr);
    compile_cache_release(&storage->file->compile_cache, &storage->cache_references);
    config_file_destroy(storage->file);
    arena_free(&storage->arena);
    free(storage);
}

/* A name longer than MAX_NAME_SIZE is truncated to a length that no event name has. */
static struct span fold_case(struct span name, char lower_case[MAX_NAME_SIZE + 1])
{
    name = span_head(name, MAX_NAME_SIZE + 1);
    for (size_t i = 0; i < name.size; i++)
        lower_case[i] = (char)tolower((unsigned char)name.data[i]);
    return (struct span){lower_case, name.size};
}

void model_storage_index_event_type(struct model_storage *storage, struct event_type *event_type)
{
    char lower_case[MAX_NAME_SIZE + 1];
    map_put(&storage->event_types, fold_case(span_of(event_type->identity.name), lower_case), event_type);
}

const struct event_type *model_find_event_type(const struct model *model, struct span name)
{
    char lower_case[MAX_NAME_SIZE + 1];
    return map_get(&get_storage(model)->event_types, fold_case(name, lower_case));
}

const struct publisher *model_find_publisher(const struct model *model, struct span name_or_id)
{
    return map_get(&get_storage(model)->publishers, name_or_id);
}

const struct subscriber *model_find_subscriber(const struct model *model, struct span name)
{
    return map_get(&get_storage(model)->subscribers, name);
}

const struct subscription *model_find_subscription(const struct model *model, struct span label)
{
    return map_get(&get_storage(model)->subscriptions, label);
}

const struct destination *model_find_destination(const struct model *model, struct span name)
{
    return map_get(&get_storage(model)->destinations, name);
}

const struct endpoint *model_find_endpoint(const struct model *model, struct span name)
{
    return map_get(&get_storage(model)->endpoints, name);
}
