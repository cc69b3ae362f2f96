/* entries.h: Adds entries other than subscriptions to a model builder, checking each against earlier ones. */
#pragma once

#include "common/core/config/model_builder.h"

bool entries_add_brokers_and_gerrits(struct model_builder *builder, const struct parsed_file *file);
/* Makes the script available to $include$. Every script is declared before the first is added. */
void entries_declare_script(struct model_builder *builder, const struct config_entry *entry);

/* Each takes the `entry` member of the parsed_* struct of its kind. */
bool entries_add_event(struct model_builder *builder, const struct config_entry *entry);
bool entries_add_publisher(struct model_builder *builder, const struct config_entry *entry);
bool entries_add_script(struct model_builder *builder, const struct config_entry *entry);
bool entries_add_endpoint(struct model_builder *builder, const struct config_entry *entry);
bool entries_add_subscriber(struct model_builder *builder, const struct config_entry *entry);
bool entries_add_pause(struct model_builder *builder, const struct config_entry *entry);
/* Returns the subscriber called `name`, or NULL with an error at `node`. */
struct subscriber *entries_find_subscriber(struct model_builder *builder, const struct node *node, const char *name);
