#include "webrctl/listing.h"

#include <stdio.h>

void listing_add(struct item_listing *listing, struct span item)
{
    if (listing->is_json)
        printf("%s%.*s", listing->count ? ",\n" : "[\n", SPAN_PRINT(item));
    else
        text_table_add_row(&listing->table, item);
    listing->count++;
}

void listing_finish(struct item_listing *listing)
{
    if (listing->is_json)
        puts(listing->count ? "\n]" : "[]");
    else
        text_table_print(&listing->table);
}

static void on_item(void *listing, struct span item)
{
    listing_add(listing, item);
}

bool listing_print(const struct invocation *invocation, struct api_client_call *call,
                   const struct text_table_column *columns, size_t limit, size_t *count, struct error *error)
{
    struct item_listing listing = {invocation->options.json != nullptr, .table.columns = columns};
    bool is_complete = api_client_list(invocation->remote, call, limit, on_item, &listing, error);
    if (is_complete || !listing.is_json)
        listing_finish(&listing);
    *count = listing.count;
    return is_complete;
}
