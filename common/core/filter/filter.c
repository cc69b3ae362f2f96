#include "common/core/filter/filter.h"

#include "common/core/filter/evaluation.h"
#include "common/core/filter/eventgrid_filter.h"
#include "common/core/filter/explanation.h"
#include "common/core/filter/parser.h"
#include "common/core/filter/typing.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/utf8.h"
#include "common/lib/json/validate.h"

enum { MAX_SOURCE_KIB = 256 };

struct filter {
    struct expression_pool pool;
    struct span source;
    const struct expression *root;
    char canonical[2 * sizeof(struct sha256) + 1];
};

static struct filter *allocate_filter(struct span source)
{
    struct filter *filter = memory_new(sizeof *filter);
    filter->source = arena_copy_span(&filter->pool.arena, source);
    return filter;
}

/* Returns `filter` if it compiled; otherwise destroys it and returns NULL. */
static struct filter *finish_filter(struct filter *filter, struct error *error)
{
    if (filter->pool.error_at) {
        error_copy(error, &filter->pool.error);
        filter_destroy(filter);
        return nullptr;
    }
    crypto_write_hex(filter->canonical, sha256_span(&filter->root->id));
    return filter;
}

static bool check_size(struct span source, struct error *error)
{
    return source.size <= (size_t)MAX_SOURCE_KIB << 10 ||
           error_set(error, "a filter may be at most %d KiB long; divide it among subscriptions", MAX_SOURCE_KIB);
}

static bool check_encoding(struct filter *filter)
{
    for (struct span rest = filter->source; rest.size > 0; rest = span_after(rest, utf8_read(rest, nullptr))) {
        if (rest.data[0] == '\0' || utf8_read(rest, nullptr) == 0) {
            expression_fail(&filter->pool, rest, "this byte is not UTF-8 text; save the filter as UTF-8");
            return false;
        }
    }
    return true;
}

static void locate_error(struct filter *filter)
{
    size_t line = 1, column = 1;
    for (const char *cursor = utf8_skip_bom(filter->source).data; cursor < filter->pool.error_at; cursor++) {
        line += *cursor == '\n';
        column = *cursor == '\n' ? 1 : column + (((unsigned char)*cursor & 0xc0) != 0x80);
    }
    error_prefix(&filter->pool.error, "line %zu, column %zu", line, column);
}

typedef const struct expression *convert_function(struct expression_pool *pool, const struct expression *value);

static struct filter *parse_filter(struct span text, convert_function *convert, bool mixes_quotes, struct error *error)
{
    struct filter *filter = allocate_filter(text);
    if (check_encoding(filter))
        filter->root = convert(&filter->pool, parser_parse_filter(&filter->pool, filter->source, mixes_quotes));
    if (filter->pool.error_at)
        locate_error(filter);
    return finish_filter(filter, error);
}

/* A curly quote inside straight quotes is text, as in PostgreSQL. If that fails, retry it as a closing quote. */
static struct filter *compile_filter(struct span text, convert_function *convert, struct error *error)
{
    if (!check_size(text, error))
        return nullptr;
    struct filter *filter = parse_filter(text, convert, false, error);
    return filter ? filter : parse_filter(text, convert, true, nullptr);
}

struct filter *filter_compile(struct span text, struct error *error)
{
    return compile_filter(text, typing_to_condition, error);
}

struct filter *filter_compile_key(struct span text, struct error *error)
{
    return compile_filter(text, typing_to_text, error);
}

struct filter *filter_compile_grid(struct span json, struct error *error)
{
    if (!check_size(json, error) || !json_validate(json, error).data)
        return nullptr;
    struct filter *filter = allocate_filter(json);
    filter->root = eventgrid_filter_compile(&filter->pool, json_validate(filter->source, nullptr));
    return finish_filter(filter, error);
}

struct filter *filter_compile_header(struct span name, struct span value)
{
    AUTO_FREE char *source = memory_format("%.*s = '%.*s'", SPAN_PRINT(name), SPAN_PRINT(value));
    struct filter *filter = allocate_filter(span_of(source));
    struct expression_pool *pool = &filter->pool;
    struct span name_source = span_head(filter->source, name.size);
    const struct expression *headers = expression_make(pool, name_source, OP_HEADERS, DATUM_JSON, nullptr, nullptr);
    const struct expression *found =
        typing_apply_arrow(pool, name_source, headers, expression_create_constant(pool, name_source, DATUM_TEXT, name));
    filter->root = expression_make(pool, filter->source, OP_IN, DATUM_BOOLEAN, typing_to_text(pool, found),
                                   expression_create_constant(pool, filter->source, DATUM_TEXT, value));
    return finish_filter(filter, nullptr);
}

void filter_destroy(struct filter *filter)
{
    if (!filter)
        return;
    expression_pool_free(&filter->pool);
    free(filter);
}

const char *filter_get_canonical_id(const struct filter *filter)
{
    return filter->canonical;
}

struct span filter_get_source(const struct filter *filter)
{
    return filter->source;
}

const struct expression *filter_get_root(const struct filter *filter)
{
    return filter->root;
}

enum filter_result filter_test(const struct filter *filter, struct filter_input *input, struct error *error)
{
    return evaluation_test(filter->root, input, error);
}

bool filter_evaluate_key(const struct filter *filter, struct filter_input *input, struct buffer *key,
                         struct error *error)
{
    struct span text;
    if (!evaluation_run(filter->root, input, &text, error))
        return false;
    buffer_add(key, text);
    return true;
}

void filter_explain(const struct filter *filter, struct filter_input *input, struct buffer *out)
{
    explanation_add(out, filter->root, input);
}
