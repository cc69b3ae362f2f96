/* api_route.h: a method and path of the admin listener. */
#pragma once

struct admin_call;

/* The required role. The default, 0, is ACCESS_ADMIN. */
enum api_access { ACCESS_ADMIN, ACCESS_VIEWER, ACCESS_ANYONE };

/* DIALECT_NATIVE: bare JSON, errors in Event Grid's format. DIALECT_WEBR: results and errors in WEBR's envelope. */
enum api_dialect { DIALECT_NATIVE, DIALECT_WEBR };

enum { API_ROUTE_MAX_PARAMETERS = 3 };

struct api_route {
    const char *method;
    const char *path; /* {name} matches any one segment; literal segments are case-insensitive */
    enum api_access access;
    enum api_dialect dialect;
    /* Must respond exactly once, now or later, through admin_call.h. */
    void (*handle)(struct admin_call *call);

    /* For /openapi.json. */
    const char *summary;
    const char *query;       /* comma-separated query parameter names, or NULL */
    const char *body_schema; /* a JSON Schema, or NULL if the route takes no body */

    /* If set, is called instead of `handle`, and must call `handle`, now or later. */
    void (*prepare)(struct admin_call *call);
    bool accepts_cookie; /* the session cookie is accepted as credentials; see admin_auth.h */
    const void *data;    /* for a handler that several routes share */
    void *context;       /* set by admin_listener_add_routes */
};
