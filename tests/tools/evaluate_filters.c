/* evaluate_filters: reads lines of {"filter" or "key": TEXT, "body": TEXT, "headers": {...}}, and answers each with a
 * line of [RESULT, EXPLANATION]. A result is true, false, null, failed, refused, or a key's text. */
#include <stdio.h>
#include <stdlib.h>

#include "common/core/filter/filter.h"
#include "common/lib/base/headers.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"

static void add_headers(struct buffer *headers, struct span object)
{
    AUTO_BUFFER name_text = {}, value_text = {};
    struct json_cursor members = json_iterate_items(object);
    for (struct span name, value; json_next(&members, &name, &value);)
        headers_add(headers, json_get_text(name, &name_text), json_get_text(value, &value_text));
}

static void evaluate_request(struct span request, struct filter_input *input, struct buffer *result,
                             struct buffer *explanation)
{
    static const char *const names[] = {
        [FILTER_FALSE] = "false", [FILTER_TRUE] = "true", [FILTER_NULL] = "null", [FILTER_FAILED] = "failed"};
    AUTO_BUFFER scratch = {};
    struct error error;
    struct span key = json_get_text(json_get_member(request, SPAN("key")), &scratch);
    struct filter *filter =
        key.data ? filter_compile_key(key, &error)
                 : filter_compile(json_get_text(json_get_member(request, SPAN("filter")), &scratch), &error);
    if (!filter) {
        buffer_add_text(result, "refused");
        buffer_add_text(explanation, error.text);
    } else if (!key.data) {
        buffer_add_text(result, names[filter_test(filter, input, &error)]);
        filter_explain(filter, input, explanation);
    } else if (!filter_evaluate_key(filter, input, result, &error)) {
        buffer_add_text(result, "failed");
        buffer_add_text(explanation, error.text);
    }
    filter_destroy(filter);
}

static void print_result(struct span request, struct filter_input *input)
{
    AUTO_BUFFER headers = {}, body = {}, result = {}, explanation = {}, line = {};
    add_headers(&headers, json_get_member(request, SPAN("headers")));
    filter_input_set(input, buffer_span(&headers), json_get_text(json_get_member(request, SPAN("body")), &body));
    evaluate_request(request, input, &result, &explanation);
    json_add_string(&line, buffer_span(&result));
    buffer_add_byte(&line, ',');
    json_add_string(&line, buffer_span(&explanation));
    printf("[%s]\n", buffer_text(&line));
}

int main(void)
{
    struct filter_input *input = filter_input_create();
    char *line = nullptr;
    size_t capacity = 0;
    for (ssize_t size; (size = getline(&line, &capacity, stdin)) > 0;)
        print_result(json_validate((struct span){line, (size_t)size}, nullptr), input);
    free(line);
    filter_input_destroy(input);
    return 0;
}
