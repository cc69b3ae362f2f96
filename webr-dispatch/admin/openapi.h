/* openapi.h: generates an OpenAPI 3 document from a route table, so that the two cannot disagree. */
#pragma once

#include "common/lib/http/route_table.h"
#include "common/lib/json/dom.h"
#include "webr-dispatch/admin/api_route.h"

/* The caller frees the result. */
json_object *openapi_create_document(const struct http_route_table *table);
