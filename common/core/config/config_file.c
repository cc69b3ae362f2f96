#include "common/core/config/config_file.h"

#include <errno.h>
#include <libgen.h>

#include "common/core/config/decoder.h"
#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"
#include "common/lib/document/yaml_tree.h"

/* Merges the file's YAML documents into one map, concatenating lists that have the same key. */
struct document_merger {
    struct arena *arena;
    node_vector members;
    struct map lists; /* key -> node_vector */
    struct error *error;
};

static bool is_list_key(const char *key)
{
    for (const struct setting *setting = file_table.settings; setting->name; setting++)
        if (strcmp(setting->name, key) == 0)
            return setting->flags & SETTING_LIST;
    return false;
}

static void merge_member(struct document_merger *merger, const struct node *member)
{
    if (!is_list_key(member->key)) {
        vector_push(&merger->members, *member);
        return;
    }
    node_vector *items = map_get(&merger->lists, span_of(member->key));
    if (!items) {
        items = arena_new(merger->arena, sizeof *items);
        map_put(&merger->lists, span_of(member->key), items);
        vector_push(&merger->members, *member);
    }
    for (size_t i = 0; member->kind != NODE_NULL && i < (member->kind == NODE_LIST ? member->count : 1); i++)
        vector_push(items, *node_get_item(member, i));
}

static bool merge_document(struct document_merger *merger, struct node document)
{
    if (document.kind == NODE_NULL)
        return true;
    if (document.kind != NODE_MAP)
        return node_fail(&document, merger->error, "expected settings, such as \"brokers:\"");
    if (!document.text) {
        /* As in Compose files, x-* keys only hold anchors. */
        for (size_t i = 0; i < document.count; i++)
            if (!span_starts_with(span_of(document.items[i].key), SPAN("x-")))
                merge_member(merger, &document.items[i]);
        return true;
    }
    if (span_equals_any_case(span_of(document.text), SPAN("!ruby/object:GER::Gerrit::Config")))
        document.key = "gerrits";
    else if (span_equals_any_case(span_of(document.text), SPAN("!ruby/object:GER::Broker::AMQP::Config")))
        document.key = "brokers";
    else
        return node_fail(&document, merger->error,
                         "unknown tag %s; use !ruby/object:GER::Gerrit::Config, "
                         "!ruby/object:GER::Broker::AMQP::Config or none",
                         document.text);
    merge_member(merger, &document);
    return true;
}

static const struct node *merge_documents(const struct node *documents, struct arena *arena, struct error *error)
{
    struct document_merger merger = {.arena = arena, .error = error};
    bool is_valid = true;
    for (size_t i = 0; is_valid && i < documents->count; i++)
        is_valid = merge_document(&merger, documents->items[i]);
    for (size_t i = 0; i < merger.members.count; i++) {
        struct node *member = &merger.members.items[i];
        node_vector *items = map_get(&merger.lists, span_of(member->key));
        if (items) {
            member->kind = NODE_LIST;
            (void)node_set_items(member, items, arena, nullptr);
            vector_free(items);
        }
    }
    struct node *root = arena_new(arena, sizeof *root);
    *root = (struct node){.kind = NODE_MAP, .path = documents->path, .line = 1};
    is_valid = is_valid && node_set_items(root, &merger.members, arena, error);
    vector_free(&merger.members);
    map_free(&merger.lists, nullptr);
    return is_valid ? root : nullptr;
}

static bool read_tree(struct config_file *file, struct span text, struct error *error)
{
    const struct node *documents = yaml_tree_read(text, file->path, &file->arena, error);
    file->root = documents ? merge_documents(documents, &file->arena, error) : nullptr;
    return file->root != nullptr;
}

static bool decode_settings(struct config_file *file, struct error *error)
{
    AUTO_FREE char *directory = realpath(dirname(arena_copy(&file->arena, span_of(file->path))), nullptr);
    if (!directory)
        return error_set(error, "cannot resolve the directory of %s: %s", file->path, strerror(errno));
    struct setting_decoder decoder = {&file->arena, directory, error};
    bool is_valid = decoder_read(&decoder, &file_table, file->root, &file->parsed);
    for (const struct setting *setting = file_table.settings; setting->name; setting++)
        file->is_suite |= (setting->flags & SETTING_SUITE) && node_get_member(file->root, setting->name);
    return is_valid;
}

struct config_file *config_file_read(const char *path, struct error *error)
{
    struct config_file *file = memory_new(sizeof *file);
    file->reference_count = 1;
    file->path = arena_copy(&file->arena, span_of(path));
    AUTO_BUFFER text = {};
    if (!file_read(path, CONFIG_FILE_MAX_SIZE, &text, error) || !read_tree(file, buffer_span(&text), error) ||
        !decode_settings(file, error)) {
        yaml_tree_report_no_break_space(buffer_span(&text), error);
        config_file_destroy(file);
        file = nullptr;
    }
    return file;
}

struct config_file *config_file_retain(const struct config_file *file)
{
    struct config_file *shared = (struct config_file *)file;
    shared->reference_count++;
    return shared;
}

void config_file_destroy(struct config_file *file)
{
    if (!file || --file->reference_count)
        return;
    compile_cache_free(&file->compile_cache);
    arena_free(&file->arena);
    free(file);
}
