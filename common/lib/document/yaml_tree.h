/* yaml_tree.h: Parses YAML into a tree of nodes, resolving aliases and `<<`, and limits depth and alias expansion. */
#pragma once

#include "common/lib/document/node.h"

/* Returns a list of documents. A map's `text` is its tag, or NULL. `path`, used in errors, must outlive the tree. */
[[nodiscard]] const struct node *yaml_tree_read(struct span text, const char *path, struct arena *arena,
                                                struct error *error);
/* If `text` has a no-break space, appends its line number to `error`. Such a character, pasted from a web page, looks
 * like a space and causes errors on other lines. */
void yaml_tree_report_no_break_space(struct span text, struct error *error);
