/* request_internal.h: The three steps of request_build, in order. Only request.c calls them. */
#pragma once

#include "common/core/request/request.h"

struct request_builder {
    struct request *request;
    const struct model *model;
    const struct subscription *subscription;
    const struct request_item *items;
    size_t count;
    int attempt;
    int64_t now_ms;

    /* Set by request_set_body. */
    struct span content_type;
    bool is_from_topic;        /* the request gets Event Grid's headers */
    struct span grid_envelope; /* the first item, if it is in EventGridSchema */
};

/* Sets the method and the URL. A URL from a script or a callback must be one that the configuration allows. */
[[nodiscard]] bool request_set_target(const struct request_builder *builder, struct error *error);
void request_set_body(struct request_builder *builder);
[[nodiscard]] bool request_set_headers(const struct request_builder *builder, struct error *error);
