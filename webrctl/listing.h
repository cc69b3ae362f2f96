/* listing.h: prints items as a table, or as a JSON array with one item per line. */
#pragma once

#include "webrctl/api_client.h"
#include "webrctl/command.h"
#include "webrctl/text_table.h"

/* Set `is_json` and the table's columns, and zero the rest. */
struct item_listing {
    bool is_json;
    struct text_table table;
    size_t count;
};

void listing_add(struct item_listing *listing, struct span item);
void listing_finish(struct item_listing *listing);
/* Prints an API list in the format that the options select, up to `limit` items (0 for no limit), and sets `count`.
 * After a failure the JSON array is left unclosed, so that a script cannot mistake it for a complete list. */
[[nodiscard]] bool listing_print(const struct invocation *invocation, struct api_client_call *call,
                                 const struct text_table_column *columns, size_t limit, size_t *count,
                                 struct error *error);
