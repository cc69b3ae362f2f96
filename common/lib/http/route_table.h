/* route_table.h: Finds the route for a request's method and path. No I/O. */
#pragma once

#include "common/lib/http/url.h"

/* A zeroed table is empty and matches paths byte for byte. Set the options before adding routes. */
struct http_route_table {
    bool ignores_case;
    bool ignores_trailing_slash;
    bool decodes_path;           /* as url_path_parse does, which also skips empty segments */
    struct span optional_prefix; /* a first segment that is ignored if another follows */

    struct http_route *routes; /* in the order added */
    size_t count;
    struct url_path decoded_path;
};

/* Capacity for a path's segments, an optional prefix and a trailing slash. */
enum { HTTP_ROUTE_MAX_SEGMENTS = URL_MAX_SEGMENTS + 2 };

struct http_route_segments {
    struct span items[HTTP_ROUTE_MAX_SEGMENTS];
    size_t count;
};

struct http_route {
    struct span method;
    struct http_route_segments pattern;
    const void *data;
};

struct http_route_match {
    const void *data;       /* of a route that has this path, or NULL (404) */
    bool is_method_allowed; /* false if only routes for other methods have this path (405) */
    /* The segments that {name} and * matched. Valid while the path is, and until the next search. */
    struct http_route_segments parameters;
};

/* Borrows the arguments. A NULL `method` matches any. In `pattern`, {name} matches one segment that is not empty, and a
 * final * matches any number of segments. */
void http_route_table_add(struct http_route_table *table, const char *method, const char *pattern, const void *data);
void http_route_table_free(struct http_route_table *table);

/* Treats HEAD as GET. Of several matching routes, returns the first with the fewest parameters. */
struct http_route_match http_route_table_find(struct http_route_table *table, struct span method, struct span path);
