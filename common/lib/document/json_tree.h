/* json_tree.h: Converts between JSON and a tree of nodes. */
#pragma once

#include "common/lib/document/node.h"

/* Validates the text. The tree borrows nothing from it. */
[[nodiscard]] const struct node *json_tree_read(struct span text, struct arena *arena, struct error *error);
/* Unquoted text that is a valid number or boolean is written as that type. */
void json_tree_write(struct buffer *out, const struct node *node);
