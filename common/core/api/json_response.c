#include "common/core/api/json_response.h"

#include <microhttpd.h>

#include "common/lib/base/headers.h"
#include "common/lib/json/writer.h"

static const char *get_status_text(int status)
{
    return MHD_get_reason_phrase_for((unsigned)status);
}

void json_response_send(struct http_request *request, int status, struct span json)
{
    AUTO_BUFFER headers = {};
    if (status == MHD_HTTP_SERVICE_UNAVAILABLE || status == MHD_HTTP_TOO_MANY_REQUESTS)
        headers_add(&headers, SPAN("Retry-After"), SPAN("5"));
    http_respond(request, &(struct http_response){status, "application/json", buffer_span(&headers), json});
}

void json_response_send_webr(struct http_request *request, struct span response)
{
    AUTO_BUFFER json = {};
    json_write_raw(&json, nullptr,
                   "{\"HTTPStatusCode\":200,\"HTTPStatusText\":\"OK\",\"Success\":true,\"ErrorText\":\"\","
                   "\"ErrorMessages\":null");
    json_write_value(&json, "Response", response);
    json_write_close(&json, "}");
    json_response_send(request, MHD_HTTP_OK, buffer_span(&json));
}

void json_response_send_webr_error(struct http_request *request, int status, const char *cause)
{
    AUTO_BUFFER json = {};
    json_write_raw(&json, nullptr, "{");
    json_write_number(&json, "HTTPStatusCode", status);
    json_write_text(&json, "HTTPStatusText", span_of(get_status_text(status)));
    json_write_bool(&json, "Success", false);
    json_write_text(&json, "ErrorText", span_of(cause));
    json_write_raw(&json, "ErrorMessages", "[");
    json_write_text(&json, nullptr, span_of(cause));
    json_write_close(&json, "]");
    json_write_raw(&json, "Response", "null");
    json_write_close(&json, "}");
    json_response_send(request, status, buffer_span(&json));
}

static void add_code_and_message(struct buffer *json, int status, const char *cause)
{
    AUTO_BUFFER code = {};
    const char *reason_phrase =
        status == MHD_HTTP_CONTENT_TOO_LARGE ? "Request Entity Too Large" : get_status_text(status);
    for (struct span rest = span_of(reason_phrase); rest.data;)
        buffer_add(&code, span_split(&rest, ' '));
    json_write_text(json, "code", buffer_span(&code));
    json_write_text(json, "message", span_of(cause));
}

void json_response_send_grid_error(struct http_request *request, int status, const char *cause)
{
    AUTO_BUFFER json = {};
    json_write_raw(&json, nullptr, "{\"error\":{");
    add_code_and_message(&json, status, cause);
    json_write_raw(&json, "details", "[{");
    add_code_and_message(&json, status, cause);
    json_write_close(&json, "}]}}");
    json_response_send(request, status, buffer_span(&json));
}
