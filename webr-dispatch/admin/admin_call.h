/* admin_call.h: an authorized admin request. It and all it owns are freed on response, or with the listener. */
#pragma once

#include <sys/queue.h>

#include "common/lib/base/arena.h"
#include "common/lib/http/route_table.h"
#include "common/lib/http/server.h"
#include "common/lib/json/dom.h"
#include "webr-dispatch/admin/api_route.h"

struct admin_call {
    struct http_request *request;
    const struct api_route *route;
    void *context;                                    /* given to admin_listener_add_routes */
    const char *parameters[API_ROUTE_MAX_PARAMETERS]; /* the path's {name} segments in order, decoded */
    const char *user;                                 /* NULL on an ACCESS_ANYONE route */
    bool is_viewer;
    json_object *body;     /* set by admin_call_parse_body */
    struct arena arena;    /* for the handler's allocations */
    struct buffer headers; /* response headers; see headers.h */

    json_object *owned_json;
    LIST_ENTRY(admin_call) link;
};

LIST_HEAD(admin_calls, admin_call);

/* `match->data` is a struct api_route, or NULL for a call that will be rejected. */
struct admin_call *admin_call_create(struct admin_calls *calls, struct http_request *request,
                                     const struct http_route_match *match);
void admin_call_destroy(struct admin_call *call);

/* Returns the decoded query parameter `name`, or NULL. */
const char *admin_call_get_query(struct admin_call *call, const char *name);
/* Parses the body, whatever its content type; the call owns the result. Unless the body is a JSON object within the
 * size limit, responds with 400 or 413 and returns NULL. */
json_object *admin_call_parse_body(struct admin_call *call);
/* Transfers ownership of `json` to the call, and returns `json`. */
json_object *admin_call_own_json(struct admin_call *call, json_object *json);

/* Each of the following sends the response and frees the call. */

/* Sends `json` in the route's dialect. */
void admin_call_reply(struct admin_call *call, int status, struct span json);
void admin_call_reply_as(struct admin_call *call, int status, const char *content_type, struct span body);
[[gnu::format(printf, 3, 4)]] void admin_call_fail(struct admin_call *call, int status, const char *format, ...);
