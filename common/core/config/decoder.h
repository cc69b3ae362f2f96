/* decoder.h: Fills a zeroed struct from a document tree, rejecting anything its setting table does not allow. */
#pragma once

#include "common/core/config/setting.h"

/* type_section is a nested map. type_entry is a map in a list; its struct starts with a struct config_entry. */
extern const struct value_type type_section, type_entry;

/* Returns nullptr if the table has no setting of that name. */
const struct setting *decoder_find_setting(const struct setting_table *table, struct span name);
bool decoder_read(const struct setting_decoder *decoder, const struct setting_table *table, const struct node *node,
                  void *fields);
bool decoder_read_entry(const struct setting_decoder *decoder, const struct setting_table *table,
                        const struct node *node, struct config_entry *entry);
/* Returns the node's text with ${...} expanded, allocated in the arena; NULL on error. */
const char *decoder_expand(const struct setting_decoder *decoder, const struct node *node, bool is_url);
/* Copies the contents of `buffer` to the arena and frees `buffer`. */
const char *decoder_move_to_arena(const struct setting_decoder *decoder, struct buffer *buffer);
