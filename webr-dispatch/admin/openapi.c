#include "webr-dispatch/admin/openapi.h"

#define DOCUMENT_TEMPLATE                                                                                              \
    "{\"openapi\":\"3.0.3\",\"info\":{\"title\":\"webr admin API\",\"version\":\"" WEBR_VERSION "\"},"                 \
    "\"security\":[{\"basic\":[]},{\"token\":[]}],\"paths\":{},\"components\":{"                                       \
    "\"securitySchemes\":{\"basic\":{\"type\":\"http\",\"scheme\":\"basic\"},"                                         \
    "\"token\":{\"type\":\"http\",\"scheme\":\"bearer\"}},\"schemas\":{"                                               \
    "\"Envelope\":{\"type\":\"object\",\"properties\":{\"HTTPStatusCode\":{\"type\":\"integer\"},"                     \
    "\"HTTPStatusText\":{\"type\":\"string\"},\"Success\":{\"type\":\"boolean\"},"                                     \
    "\"ErrorText\":{\"type\":\"string\"},\"ErrorMessages\":{\"nullable\":true},\"Response\":{\"nullable\":true}}},"    \
    "\"Error\":{\"type\":\"object\",\"properties\":{\"error\":{\"type\":\"object\",\"properties\":{"                   \
    "\"code\":{\"type\":\"string\"},\"message\":{\"type\":\"string\"}}}}}}}}"

static void add_parameter(json_object *parameters, struct span name, bool is_in_path)
{
    json_object *parameter = json_object_new_object();
    json_dom_set(parameter, "name", json_object_new_string_len(name.data, (int)name.size));
    json_dom_set_text(parameter, "in", is_in_path ? "path" : "query");
    json_dom_set(parameter, "required", json_object_new_boolean(is_in_path));
    json_dom_set_text(parameter, "schema.type", "string");
    json_object_array_add(parameters, parameter);
}

static json_object *describe_parameters(const struct api_route *route)
{
    json_object *parameters = json_object_new_array();
    for (struct span remaining = span_of(route->path); span_split(&remaining, '{'), remaining.data;)
        add_parameter(parameters, span_split(&remaining, '}'), true);
    for (struct span remaining = span_of(route->query); remaining.data;)
        add_parameter(parameters, span_trim(span_split(&remaining, ',')), false);
    return parameters;
}

static json_object *describe_operation(const struct api_route *route)
{
    json_object *operation = json_object_new_object();
    json_dom_set_text(operation, "summary", route->summary);
    if (route->access == ACCESS_ADMIN)
        json_dom_set_text(operation, "description", "Not for viewers.");
    if (route->access == ACCESS_ANYONE)
        json_dom_set(operation, "security", json_object_new_array());
    json_dom_set(operation, "parameters", describe_parameters(route));
    if (route->body_schema) {
        json_object *schema = json_dom_parse(span_of(route->body_schema));
        bool is_text = span_equals(span_of(json_dom_get_text(schema, "type")), SPAN("string"));
        json_dom_set(operation,
                     is_text ? "requestBody.content.text/plain.schema" : "requestBody.content.application/json.schema",
                     schema);
    }
    const char *envelope = route->dialect == DIALECT_WEBR ? "#/components/schemas/Envelope" : nullptr;
    json_dom_set_text(operation, "responses.2XX.description", "Done");
    json_dom_set_text(operation, "responses.2XX.content.application/json.schema.$ref", envelope);
    json_dom_set_text(operation, "responses.default.description", "Refused, with the cause");
    json_dom_set_text(operation, "responses.default.content.application/json.schema.$ref",
                      envelope ? envelope : "#/components/schemas/Error");
    return operation;
}

json_object *openapi_create_document(const struct http_route_table *table)
{
    json_object *document = json_dom_parse(SPAN(DOCUMENT_TEMPLATE)), *paths = json_dom_get(document, "paths");
    for (size_t i = 0; i < table->count; i++) {
        const struct api_route *route = table->routes[i].data;
        json_object *item = json_object_object_get(paths, route->path);
        if (!item)
            json_object_object_add(paths, route->path, item = json_object_new_object());
        AUTO_BUFFER method = {};
        buffer_add_lower_case(&method, span_of(route->method));
        json_dom_set(item, buffer_text(&method), describe_operation(route));
    }
    return document;
}
