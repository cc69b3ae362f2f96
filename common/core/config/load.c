#include "common/core/config/load.h"

#include "common/core/config/decoder.h"
#include "common/core/config/entries.h"
#include "common/core/config/subscriptions.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/vector.h"
#include "common/lib/document/json_tree.h"

const char *const registration_read_only_members[] = {"id",    "created", "updated", "read_only", "left_out",
                                                      "label", "paused",  "version", nullptr};

/* In the order in which they are added: each kind may refer to the preceding kinds. */
static const struct entry_kind {
    enum registration_kind kind;
    const struct setting_table *table;
    bool (*add)(struct model_builder *builder, const struct config_entry *entry);
} kinds[REGISTRATION_KIND_COUNT] = {
    {REGISTRATION_EVENT, &event_table, entries_add_event},
    {REGISTRATION_PUBLISHER, &publisher_table, entries_add_publisher},
    {REGISTRATION_SCRIPT, &script_table, entries_add_script},
    {REGISTRATION_ENDPOINT, &endpoint_table, entries_add_endpoint},
    {REGISTRATION_SUBSCRIBER, &subscriber_table, entries_add_subscriber},
    {REGISTRATION_SUBSCRIPTION, &subscription_table, subscriptions_add},
    {REGISTRATION_PAUSE, &pause_table, entries_add_pause},
};

struct model_loader {
    struct model_builder builder;
    const struct registrations *registrations;
    struct arena scratch;
    VECTOR(struct queued_entry) entries[REGISTRATION_KIND_COUNT]; /* from the file, then registered */
};

struct queued_entry {
    const struct config_entry *entry;
};

static size_t count_entries(const struct model_loader *loader, enum registration_kind kind)
{
    return loader->entries[kind].count;
}

static const struct config_entry *get_entry(const struct model_loader *loader, enum registration_kind kind,
                                            size_t index)
{
    return (loader->entries[kind].items)[index].entry;
}

static void enqueue_entry(struct model_loader *loader, enum registration_kind kind, const void *entry)
{
    struct queued_entry queued = {entry};
    vector_push(&loader->entries[kind], queued);
}

static void enqueue_list(struct model_loader *loader, enum registration_kind kind, struct setting_list list,
                         const struct setting_table *table)
{
    for (size_t i = 0; i < list.count; i++)
        enqueue_entry(loader, kind, (const char *)list.items + i * table->entry_size);
}

static void enqueue_file(struct model_loader *loader, const struct parsed_file *file)
{
    enqueue_list(loader, REGISTRATION_EVENT, file->events, &event_table);
    enqueue_list(loader, REGISTRATION_PUBLISHER, file->publishers, &publisher_table);
    enqueue_list(loader, REGISTRATION_SCRIPT, file->scripts, &script_table);
    enqueue_list(loader, REGISTRATION_ENDPOINT, file->endpoints, &endpoint_table);
    enqueue_list(loader, REGISTRATION_SUBSCRIBER, file->subscribers, &subscriber_table);
    const struct parsed_subscriber *subscribers = file->subscribers.items;
    for (size_t i = 0; i < file->subscribers.count; i++)
        enqueue_list(loader, REGISTRATION_SUBSCRIPTION, subscribers[i].subscriptions, &subscription_table);
}

/* Called with the builder's error set. Returns true if the load can continue without `entry`. */
static bool skip_invalid_registration(struct model_loader *loader, const struct entry_kind *kind,
                                      const struct config_entry *entry)
{
    const struct registrations *registrations = loader->registrations;
    if (!entry->registration)
        return false;
    const char *noun = strchr(kind->table->noun, ' ') + 1, *name = entry->identity.name;
    const char *owner =
        kind->kind == REGISTRATION_SUBSCRIPTION ? ((const struct parsed_subscription *)entry)->subscriber : nullptr;
    if (name)
        error_prefix(&loader->builder.error, "%s \"%s%s%s\"", noun, owner ? owner : "", owner ? "/" : "", name);
    else
        error_prefix(&loader->builder.error, "%s", noun);
    if (registrations->on_rejected)
        registrations->on_rejected(registrations->context, entry->registration, loader->builder.error.text);
    return registrations->on_rejected != nullptr;
}

static bool decode_entry(struct config_entry *entry, const struct setting_table *table, struct span json,
                         struct arena *arena, struct error *error)
{
    const struct node *node = json_tree_read(json, arena, error);
    return node && decoder_read_entry(&(struct setting_decoder){arena, .error = error}, table, node, entry);
}

static bool enqueue_registration(struct model_loader *loader, const struct entry_kind *kind,
                                 const struct registration *registration)
{
    struct config_entry *entry = arena_new(&loader->scratch, kind->table->entry_size);
    entry->registration = registration;
    if (!decode_entry(entry, kind->table, registration->json, &loader->builder.storage->arena, &loader->builder.error))
        return skip_invalid_registration(loader, kind, entry);
    entry->identity.id = registration->id;
    entry->identity.created_ms = registration->created_ms;
    enqueue_entry(loader, kind->kind, entry);
    return true;
}

static bool enqueue_registrations(struct model_loader *loader)
{
    const struct registrations *registrations = loader->registrations;
    for (const struct entry_kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++)
        for (size_t i = 0; i < registrations->count; i++)
            if (registrations->items[i].kind == kind->kind &&
                !enqueue_registration(loader, kind, &registrations->items[i]))
                return false;
    return true;
}

static void allocate_arrays(struct model_loader *loader)
{
    struct model_builder *builder = &loader->builder;
    struct model *model = builder->model;
    struct arena *arena = &builder->storage->arena;
    size_t publishers = count_entries(loader, REGISTRATION_PUBLISHER),
           subscribers = count_entries(loader, REGISTRATION_SUBSCRIBER);
    size_t subscriptions = count_entries(loader, REGISTRATION_SUBSCRIPTION);
    builder->event_types = arena_new(arena, count_entries(loader, REGISTRATION_EVENT) * sizeof(struct event_type));
    builder->publishers = arena_new(arena, publishers * sizeof(struct publisher));
    builder->subscribers = arena_new(arena, subscribers * sizeof(struct subscriber));
    builder->destinations = arena_new(arena, (publishers + subscribers + subscriptions) * sizeof(struct destination));
    builder->scripts = arena_new(arena, count_entries(loader, REGISTRATION_SCRIPT) * sizeof(struct named_script));
    builder->endpoints = arena_new(arena, count_entries(loader, REGISTRATION_ENDPOINT) * sizeof(struct endpoint));
    builder->unsorted = arena_new(&loader->scratch, subscriptions * sizeof(struct subscription));
    model->event_types = builder->event_types;
    model->publishers = builder->publishers;
    model->subscribers = builder->subscribers;
    model->destinations = builder->destinations;
    model->scripts = builder->scripts;
    model->endpoints = builder->endpoints;
}

static struct span find_script(void *context, struct span name)
{
    const struct model_builder *builder = context;
    const struct parsed_script *parsed = map_get(&builder->parsed_scripts, name);
    return parsed ? span_of(parsed->source) : SPAN_ABSENT;
}

static bool prepare_script_library(struct model_loader *loader, const struct config_file *file)
{
    struct model_builder *builder = &loader->builder;
    builder->library = (struct script_library){find_script, .context = builder};
    for (size_t i = 0; i < count_entries(loader, REGISTRATION_SCRIPT); i++)
        entries_declare_script(builder, get_entry(loader, REGISTRATION_SCRIPT, i));
    /* Compile init_script alone first, so that its errors are not attributed to every script. */
    const struct script *init;
    if (!model_builder_compile_script(builder, node_get_member(node_get_member(file->root, "worker"), "init_script"),
                                      "worker@init_script", file->parsed.init_script, &init))
        return false;
    builder->library.init = span_of(file->parsed.init_script);
    return true;
}

static bool add_entries(struct model_loader *loader)
{
    for (const struct entry_kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        map_free(&loader->builder.ids, nullptr);
        for (size_t i = 0; i < count_entries(loader, kind->kind); i++) {
            const struct config_entry *entry = get_entry(loader, kind->kind, i);
            if (!kind->add(&loader->builder, entry) && !skip_invalid_registration(loader, kind, entry))
                return false;
        }
    }
    subscriptions_sort_by_subscriber(&loader->builder);
    return true;
}

static bool build_model(struct model_loader *loader, const struct config_file *file)
{
    *loader->builder.model = (struct model){.path = file->path,
                                            .is_suite = file->is_suite,
                                            .registry_version = loader->registrations->version,
                                            .settings = file->parsed.settings};
    enqueue_file(loader, &file->parsed);
    if (!entries_add_brokers_and_gerrits(&loader->builder, &file->parsed) || !enqueue_registrations(loader))
        return false;
    allocate_arrays(loader);
    return prepare_script_library(loader, file) && add_entries(loader);
}

const struct model *model_load(const struct config_file *file, const struct registrations *registrations,
                               struct error *error)
{
    static const struct registrations none;
    struct model_storage *storage = model_storage_create(file);
    struct model_loader loader = {{storage, .model = &storage->model},
                                  .registrations = registrations ? registrations : &none};
    bool is_built = build_model(&loader, file);
    for (size_t i = 0; i < REGISTRATION_KIND_COUNT; i++)
        vector_free(&loader.entries[i]);
    model_builder_free(&loader.builder);
    arena_free(&loader.scratch);
    if (is_built)
        return &storage->model;
    error_copy(error, &loader.builder.error);
    model_release(&storage->model);
    return nullptr;
}

const struct model *model_read(const char *path, struct error *error)
{
    struct config_file *file = config_file_read(path, error);
    const struct model *model = file ? model_load(file, nullptr, error) : nullptr;
    config_file_destroy(file);
    return model;
}

bool registration_format_display_json(struct buffer *out, enum registration_kind kind, struct span json)
{
    const struct entry_kind *found = kinds;
    while (found->kind != kind)
        found++;
    struct arena arena = {};
    struct config_entry *entry = arena_new(&arena, found->table->entry_size);
    bool is_valid = decode_entry(entry, found->table, json, &arena, nullptr);
    if (is_valid)
        buffer_add_text(out, entry->identity.display_json);
    arena_free(&arena);
    return is_valid;
}
