/* node.h: The immutable, arena-allocated tree that both YAML and JSON are parsed into. */
#pragma once

#include "common/lib/base/arena.h"
#include "common/lib/base/buffer.h"
#include "common/lib/base/error.h"
#include "common/lib/base/vector.h"

enum { NODE_MAX_DEPTH = 64 };

enum node_kind { NODE_NULL, NODE_TEXT, NODE_LIST, NODE_MAP };

struct node {
    enum node_kind kind;
    bool is_plain;   /* written without quotes, so it may be a number or a boolean */
    const char *key; /* its key in the parent map; a list item has the list's key */
    const char *text;
    const struct node *items; /* of a list or a map */
    size_t count;
    const char *path; /* of its file, or NULL */
    int line, key_line;
};

/* Returns NULL unless `map`, which may be NULL, is a map with that key. */
const struct node *node_get_member(const struct node *map, const char *key);
/* Returns the member, or `map` itself if the member is missing, so that an error has a line number. */
const struct node *node_get_member_or_map(const struct node *map, const char *key);
/* A node that is not a list is treated as a list with that one item. */
const struct node *node_get_item(const struct node *list, size_t index);

typedef VECTOR(struct node) node_vector;

/* Copies the nodes in `items` into a list or map node. A duplicate map key is an error. */
[[nodiscard]] bool node_set_items(struct node *node, const node_vector *items, struct arena *arena,
                                  struct error *error);

/* Sets `error` to "PATH:LINE: KEY: message" and returns false. */
[[gnu::format(printf, 3, 4)]] bool node_fail(const struct node *node, struct error *error, const char *format, ...);
/* As node_fail, at the line of the member's key and without "KEY: ", because the message names the key. */
[[gnu::format(printf, 3, 4)]] bool node_fail_key(const struct node *member, struct error *error, const char *format,
                                                 ...);
