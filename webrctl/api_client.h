/* api_client.h: JSON calls to /api/v1/ on the admin listener. */
#pragma once

#include "webrctl/remote.h"

/* The parameters of a POST become its JSON body. */
struct api_client_call {
    struct buffer path;       /* starts with /api/v1 */
    struct buffer parameters; /* names and JSON values, as in headers.h */
    struct buffer bytes;
    struct span reply; /* valid JSON, once a call has succeeded */
};

/* Declares the call `name`, which is freed when it goes out of scope, with the given path segments. */
#define AUTO_API_CALL(name, ...)                                                                                       \
    [[gnu::cleanup(api_client_call_free)]] struct api_client_call name =                                               \
        api_client_make_call((const char *const[]){__VA_ARGS__, nullptr})

/* URL-encodes `segments`, up to the first NULL. */
struct api_client_call api_client_make_call(const char *const *segments);
void api_client_call_free(struct api_client_call *call);
/* Adds nothing if `text` is NULL. */
void api_client_set_text(struct api_client_call *call, const char *name, const char *text);
void api_client_set_json(struct api_client_call *call, const char *name, struct span json);

typedef bool api_client_method(struct remote *remote, struct api_client_call *call, struct error *error);
api_client_method api_client_get, api_client_post, api_client_delete;
/* Gets one page of a list: the first, or the page after the one in call->reply. */
[[nodiscard]] bool api_client_get_page(struct remote *remote, struct api_client_call *call, struct error *error);
/* Calls `on_item` for each item of a list, across pages, up to `limit` items (0 for no limit). */
[[nodiscard]] bool api_client_list(struct remote *remote, struct api_client_call *call, size_t limit,
                                   void (*on_item)(void *context, struct span item), void *context,
                                   struct error *error);
