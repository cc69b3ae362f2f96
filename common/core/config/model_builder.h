/* model_builder.h: A model under construction; private to this directory. Entries are added one kind at a time, so that
 * their references can be resolved. Adding an entry either succeeds, or sets `error` and changes nothing, so that an
 * invalid registration can be skipped. */
#pragma once

#include "common/core/config/model_internal.h"
#include "common/lib/document/spelling_suggestion.h"

struct model_builder {
    struct model_storage *storage;
    struct model *model;
    struct error error;

    /* The model's arrays, with capacity for every entry. */
    struct event_type *event_types;
    struct publisher *publishers;
    struct subscriber *subscribers;
    struct destination *destinations;
    struct named_script *scripts;
    struct endpoint *endpoints;
    struct subscription *unsorted; /* subscriptions in insertion order */

    struct map ids;                /* ids in use by the kind being added */
    struct map brokers, gerrits;   /* by name */
    struct map publisher_keys;     /* key -> publisher */
    struct map parsed_scripts;     /* name -> first script with that name */
    struct map orchestrations;     /* name -> compiled script */
    struct map parsed_subscribers; /* by name */
    struct map sync_filters;       /* EVENT@HASH, and EVENT alone -> subscription */
    struct map pull_names;         /* queue name, and TOPIC/NAME -> subscription */
    struct script_library library;
    struct sha256 library_digest;
};

/* Frees everything except `storage`. */
void model_builder_free(struct model_builder *builder);

/* Copies the entry's identity to `identity`, deriving an id from `key` unless the entry has one. Fails on a duplicate
 * id. Once the entry is added, call model_builder_reserve_id. */
bool model_builder_assign_id(struct model_builder *builder, const struct config_entry *entry, const char *key,
                             struct identity *identity);
void model_builder_reserve_id(struct model_builder *builder, const struct identity *identity);

/* Both set builder->error and return false. */
bool model_builder_fail_duplicate(struct model_builder *builder, const struct config_entry *entry, const char *noun,
                                  const struct identity *other);
bool model_builder_fail_unknown(struct model_builder *builder, const struct node *name, const char *noun,
                                const struct spelling_suggestion *suggestion);

/* Succeeds if `pattern` has a wildcard, starts with Gerrit. or names a registered event. */
bool model_builder_check_event(struct model_builder *builder, const struct node *node, const char *pattern);
/* Both succeed with a NULL result if `text` is NULL. Errors are reported at `node`. */
bool model_builder_compile_filter(struct model_builder *builder, const struct node *node, enum language language,
                                  const char *text, const struct filter **filter);
bool model_builder_compile_script(struct model_builder *builder, const struct node *node, const char *name,
                                  const char *text, const struct script **script);
/* Returns the entry's script_file node, or else its script node. */
const struct node *model_builder_get_script_node(const struct config_entry *entry);
struct destination *model_builder_add_destination(struct model_builder *builder, struct destination destination);
