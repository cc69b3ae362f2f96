#include "common/core/config/model_builder.h"

#include <inttypes.h>

#include "common/core/event/pattern.h"

/* Far above the API's ids, and within the 32 bits that WEBR's clients keep. */
enum { FIRST_FILE_ID = 1000000000, FILE_ID_COUNT = 1000000000 };

static int64_t derive_id(const struct model_builder *builder, const char *key)
{
    struct sha256 digest = crypto_sha256(span_of(key));
    uint64_t number = 0;
    for (size_t i = 0; i < sizeof number; i++)
        number = number << 8 | digest.bytes[i];
    int64_t id = FIRST_FILE_ID + (int64_t)(number % FILE_ID_COUNT);
    while (map_get(&builder->ids, MAP_KEY(id)))
        id++;
    return id;
}

bool model_builder_assign_id(struct model_builder *builder, const struct config_entry *entry, const char *key,
                             struct identity *identity)
{
    *identity = entry->identity;
    if (!identity->id)
        identity->id = derive_id(builder, key);
    return !map_get(&builder->ids, MAP_KEY(identity->id)) ||
           node_fail(node_get_member_or_map(entry->node, "id"), &builder->error,
                     "duplicate id %" PRId64 "; give each its own", identity->id);
}

void model_builder_reserve_id(struct model_builder *builder, const struct identity *identity)
{
    map_put(&builder->ids, MAP_KEY(identity->id), builder);
}

bool model_builder_fail_duplicate(struct model_builder *builder, const struct config_entry *entry, const char *noun,
                                  const struct identity *other)
{
    const struct node *name = node_get_member(entry->node, "name");
    return node_fail(name ? name : entry->node, &builder->error,
                     "duplicate name: %s \"%s\" already exists%s; give this one another name", noun,
                     name && name->text ? name->text : entry->identity.name,
                     entry->registration && other && other->is_from_file ? " in the configuration file" : "");
}

bool model_builder_fail_unknown(struct model_builder *builder, const struct node *name, const char *noun,
                                const struct spelling_suggestion *suggestion)
{
    if (suggestion->name)
        return node_fail(name, &builder->error, "unknown %s \"%s\"; did you mean \"%s\"?", noun, name->text,
                         suggestion->name);
    return node_fail(name, &builder->error, "unknown %s \"%s\"; %s", noun, name->text,
                     name->path ? "declare it in this file, or correct the name" : "register it first");
}

bool model_builder_check_event(struct model_builder *builder, const struct node *node, const char *pattern)
{
    const struct model *model = builder->model;
    struct span name = span_of(pattern);
    if (pattern_has_wildcard(name) || event_name_has_gerrit_prefix(name) || model_find_event_type(model, name))
        return true;
    struct spelling_suggestion suggestion = {.written = pattern};
    for (size_t i = 0; i < model->event_type_count; i++)
        spelling_suggestion_add_candidate(&suggestion, model->event_types[i].identity.name);
    return model_builder_fail_unknown(builder, node, "event", &suggestion);
}

static const void *compile_source(struct model_builder *builder, const struct node *node,
                                  const struct compile_input *source)
{
    struct error cause;
    const void *compiled = compile_cache_acquire(&builder->storage->file->compile_cache,
                                                 &builder->storage->cache_references, source, &cause);
    struct span key = span_of(node->key);
    bool is_in_file = span_equals(key, SPAN("script_file")) || span_equals(key, SPAN("init_script"));
    if (!compiled)
        node_fail(node, &builder->error, "%s%s%s", is_in_file ? node->text : "", is_in_file ? ": " : "", cause.text);
    return compiled;
}

bool model_builder_compile_filter(struct model_builder *builder, const struct node *node, enum language language,
                                  const char *text, const struct filter **filter)
{
    *filter =
        text ? compile_source(builder, node, &(struct compile_input){.language = language, .text = text}) : nullptr;
    return *filter || !text;
}

const struct node *model_builder_get_script_node(const struct config_entry *entry)
{
    const struct node *file = node_get_member(entry->node, "script_file");
    return file && file->kind == NODE_TEXT ? file : node_get_member_or_map(entry->node, "script");
}

static bool has_include_directive(const char *script)
{
    return script && strcasestr(script, "$include$");
}

bool model_builder_compile_script(struct model_builder *builder, const struct node *node, const char *name,
                                  const char *text, const struct script **script)
{
    struct compile_input source = {LANGUAGE_SCRIPT, text, name, .library = &builder->library};
    /* Only scripts with includes depend on the library, so registering one script does not recompile all others. */
    if (has_include_directive(text) || has_include_directive(builder->library.init.data))
        source.library_digest = builder->library_digest;
    *script = text ? compile_source(builder, node, &source) : nullptr;
    return *script || !text;
}

struct destination *model_builder_add_destination(struct model_builder *builder, struct destination destination)
{
    struct destination *added = &builder->destinations[builder->model->destination_count++];
    *added = destination;
    map_put(&builder->storage->destinations, span_of(added->name), added);
    return added;
}

void model_builder_free(struct model_builder *builder)
{
    struct map *maps[] = {&builder->ids,
                          &builder->brokers,
                          &builder->gerrits,
                          &builder->publisher_keys,
                          &builder->parsed_scripts,
                          &builder->orchestrations,
                          &builder->parsed_subscribers,
                          &builder->sync_filters,
                          &builder->pull_names};
    for (size_t i = 0; i < sizeof maps / sizeof(struct map *); i++)
        map_free(maps[i], nullptr);
}
