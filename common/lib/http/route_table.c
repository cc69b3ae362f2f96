#include "common/lib/http/route_table.h"

#include <assert.h>

#include "common/lib/base/memory.h"

static bool segment_equals(const struct http_route_table *table, struct span a, struct span b)
{
    return a.size == b.size && (table->ignores_case ? span_equals_any_case(a, b) : span_equals(a, b));
}

/* Returns false if `path` is relative or has too many segments. */
static bool split_path(struct span path, struct http_route_segments *segments)
{
    bool is_absolute = span_split(&path, '/').size == 0;
    for (segments->count = 0; path.data && segments->count < HTTP_ROUTE_MAX_SEGMENTS;)
        segments->items[segments->count++] = span_split(&path, '/');
    return is_absolute && !path.data;
}

static size_t count_significant_segments(const struct http_route_table *table, const struct span *items, size_t count)
{
    return count - (table->ignores_trailing_slash && count > 0 && items[count - 1].size == 0);
}

void http_route_table_add(struct http_route_table *table, const char *method, const char *pattern, const void *data)
{
    struct http_route route = {span_of(method), .data = data};
    [[maybe_unused]] bool is_valid = split_path(span_of(pattern), &route.pattern);
    assert(is_valid && data);
    route.pattern.count = count_significant_segments(table, route.pattern.items, route.pattern.count);
    table->routes = memory_resize(table->routes, (table->count + 1) * sizeof route);
    table->routes[table->count++] = route;
}

void http_route_table_free(struct http_route_table *table)
{
    free(table->routes);
    url_path_free(&table->decoded_path);
}

static bool match_pattern(const struct http_route_table *table, const struct http_route_segments *pattern,
                          const struct span *items, size_t count, struct http_route_segments *parameters)
{
    parameters->count = 0;
    for (size_t i = 0; i < pattern->count; i++) {
        struct span expected = pattern->items[i];
        if (span_equals(expected, SPAN("*"))) {
            while (i < count)
                parameters->items[parameters->count++] = items[i++];
            return true;
        }
        if (i < count && items[i].size > 0 && expected.size > 0 && expected.data[0] == '{')
            parameters->items[parameters->count++] = items[i];
        else if (i == count || !segment_equals(table, expected, items[i]))
            return false;
    }
    return count == pattern->count;
}

struct http_route_match http_route_table_find(struct http_route_table *table, struct span method, struct span path)
{
    struct http_route_match best = {};
    struct http_route_segments raw_path, parameters = {};
    bool decodes_path = table->decodes_path;
    if (!(decodes_path ? url_path_parse(&table->decoded_path, path) : split_path(path, &raw_path)))
        return best;
    const struct span *items = decodes_path ? table->decoded_path.segments : raw_path.items;
    size_t count = decodes_path ? table->decoded_path.count : raw_path.count;
    if (count > 1 && table->optional_prefix.data && segment_equals(table, items[0], table->optional_prefix)) {
        items++;
        count--;
    }
    count = count_significant_segments(table, items, count);
    if (span_equals(method, SPAN("HEAD")))
        method = SPAN("GET");

    for (size_t i = 0; i < table->count; i++) {
        const struct http_route *route = &table->routes[i];
        if (!match_pattern(table, &route->pattern, items, count, &parameters))
            continue;
        bool is_allowed = !route->method.data || span_equals(route->method, method);
        if (!best.data || (is_allowed && (!best.is_method_allowed || parameters.count < best.parameters.count)))
            best = (struct http_route_match){route->data, is_allowed, parameters};
    }
    return best;
}
