/* json_response.h: JSON responses: plain, in WEBR's envelope, or as an Event Grid error. Each function completes the
 * request, which is invalid afterwards. A 503 or a 429 has a Retry-After of a few seconds. */
#pragma once

#include "common/lib/http/server.h"

void json_response_send(struct http_request *request, int status, struct span json);
/* Responds with 200 and `response` as the member `Response`; an absent span becomes null. */
void json_response_send_webr(struct http_request *request, struct span response);
void json_response_send_webr_error(struct http_request *request, int status, const char *cause);
void json_response_send_grid_error(struct http_request *request, int status, const char *cause);
