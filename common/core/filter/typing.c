#include "common/core/filter/typing.h"

#include <sys/param.h>

#include "common/core/filter/text.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"

static const struct expression *cast_constant(struct expression_pool *pool, struct span source,
                                              const struct expression *constant, enum datum_type type)
{
    AUTO_BUFFER scratch = {};
    struct error error;
    struct span value = constant->constant;
    return !value.data || datum_cast(constant->type, type, &value, &scratch, &(int64_t){INT64_MAX}, &error)
               ? expression_create_constant(pool, source, type, value)
               : expression_fail(pool, source, "%s", error.text);
}

const struct expression *typing_cast(struct expression_pool *pool, struct span source, const struct expression *value,
                                     enum datum_type type)
{
    if (pool->error_at)
        return nullptr;
    if (value->type == type)
        return value;
    if (!datum_can_cast(value->type, type))
        return expression_fail(pool, source, "%s cannot be cast to %s", datum_get_type_name(value->type),
                               datum_get_type_name(type));
    if (value->operation == OP_CONSTANT)
        return cast_constant(pool, source, value, type);
    return expression_make(pool, source, OP_CAST, type, value, nullptr);
}

const struct expression *typing_to_text(struct expression_pool *pool, const struct expression *value)
{
    if (pool->error_at)
        return nullptr;
    if (value->type == DATUM_JSON)
        return expression_make(pool, value->source, OP_UNQUOTE, DATUM_TEXT, value, nullptr);
    return typing_cast(pool, value->source, value, DATUM_TEXT);
}

const struct expression *typing_to_lower(struct expression_pool *pool, const struct expression *text)
{
    if (pool->error_at)
        return nullptr;
    if (!text->constant.data)
        return expression_make(pool, text->source, OP_LOWER, DATUM_TEXT, text, nullptr);
    AUTO_BUFFER scratch = {};
    text = expression_create_constant(pool, text->source, DATUM_TEXT, text_to_lower(text->constant, &scratch));
    return text;
}

const struct expression *typing_to_condition(struct expression_pool *pool, const struct expression *value)
{
    if (pool->error_at)
        return nullptr;
    if (value->type != DATUM_BOOLEAN && value->type != DATUM_LITERAL)
        return expression_fail(pool, value->source,
                               "this is %s, not a condition; compare it with something, or add IS TRUE or IS NOT NULL",
                               datum_get_type_name(value->type));
    return typing_cast(pool, value->source, value, DATUM_BOOLEAN);
}

static void add_with_straight_quotes(struct buffer *out, struct span text)
{
    while (text.size > 0) {
        bool is_curly = span_starts_with(text, SPAN("\u201c")) || span_starts_with(text, SPAN("\u201d"));
        buffer_add(out, is_curly ? SPAN("\"") : span_head(text, 1));
        text = span_after(text, is_curly ? SPAN("\u201c").size : 1);
    }
}

/* A non-JSON literal becomes a string. With `must_be_well_formed`, one starting like an array or object is an error. */
static const struct expression *convert_literal_to_json(struct expression_pool *pool, const struct expression *literal,
                                                        bool must_be_well_formed)
{
    struct span text = literal->constant;
    if (!text.data || json_validate(text, nullptr).data)
        return typing_cast(pool, literal->source, literal, DATUM_JSON);
    AUTO_BUFFER json = {};
    struct error error;
    add_with_straight_quotes(&json, text);
    struct span value = json_validate(buffer_span(&json), &error);
    enum json_kind kind = json_get_kind(span_trim(text));
    if (!value.data && must_be_well_formed && (kind == JSON_ARRAY || kind == JSON_OBJECT)) {
        expression_fail(pool, literal->source, "this is not valid JSON (%s)", error.text);
    } else if (!value.data) {
        buffer_clear(&json);
        json_add_string(&json, text);
        value = buffer_span(&json);
    }
    return expression_create_constant(pool, literal->source, DATUM_JSON, value);
}

/* Converts an operand of ->, ? or @>. */
static const struct expression *convert_to_json(struct expression_pool *pool, const struct expression *value)
{
    if (pool->error_at)
        return nullptr;
    if (value->type == DATUM_JSON)
        return value;
    if (value->type == DATUM_LITERAL)
        return convert_literal_to_json(pool, value, true);
    if (value->operation == OP_UNQUOTE) /* ->> was written where -> was meant */
        return value->operands[0];
    if (value->constant.data && json_validate(value->constant, nullptr).data && value->type != DATUM_TEXT)
        return expression_create_constant(pool, value->source, DATUM_JSON, value->constant);
    return expression_fail(pool, value->source, "this is %s, where jsonb is needed", datum_get_type_name(value->type));
}

static const struct expression *convert_to_member_name(struct expression_pool *pool, const struct expression *object,
                                                       const struct expression *name)
{
    name = typing_to_text(pool, name);
    return name && object->operation == OP_HEADERS ? typing_to_lower(pool, name) : name;
}

static const struct expression *select_document_part(struct expression_pool *pool, struct span source,
                                                     const struct expression *key)
{
    if (span_equals_any_case(key->constant, SPAN("Body")))
        return expression_make(pool, source, OP_BODY, DATUM_JSON, nullptr, nullptr);
    if (span_equals_any_case(key->constant, SPAN("Header")))
        return expression_make(pool, source, OP_HEADERS, DATUM_JSON, nullptr, nullptr);
    return expression_fail(pool, key->source, "$$ has only 'Header' and 'Body'; an event's members are in $$->'Body'");
}

const struct expression *typing_apply_arrow(struct expression_pool *pool, struct span source,
                                            const struct expression *from, const struct expression *key)
{
    from = convert_to_json(pool, from);
    if (pool->error_at)
        return nullptr;
    if (from->operation == OP_DOCUMENT && key->constant.data)
        return select_document_part(pool, source, key);
    if (key->type == DATUM_INTEGER)
        return expression_make(pool, source, OP_ELEMENT, DATUM_JSON, from, key);
    if (key->type > DATUM_TEXT)
        return expression_fail(pool, key->source, "an arrow is followed by a 'name' or an integer, and this is %s",
                               datum_get_type_name(key->type));
    return expression_make(pool, source, OP_MEMBER, DATUM_JSON, from, convert_to_member_name(pool, from, key));
}

static const struct expression *coerce_operand(struct expression_pool *pool, const struct expression *value,
                                               enum datum_type type, bool is_equality)
{
    if (value->type == type || (datum_is_number(value->type) && datum_is_number(type)))
        return value;
    if (value->type == DATUM_LITERAL && type == DATUM_JSON)
        return convert_literal_to_json(pool, value, false);
    if (value->type == DATUM_LITERAL)
        return typing_cast(pool, value->source, value, type);
    if (type == DATUM_TEXT)
        return typing_to_text(pool, value);
    if (value->type > DATUM_TEXT)
        return expression_fail(pool, value->source, "a number cannot be compared with a boolean");
    /* Non-numeric text is unequal to every number, and neither less nor greater. The same applies to booleans. */
    const struct expression *fallback =
        is_equality ? expression_create_constant(pool, value->source, type, SPAN("NaN")) : nullptr;
    return expression_make(pool, value->source, OP_INTERPRET, type, typing_to_text(pool, value), fallback);
}

const struct expression *typing_compare(struct expression_pool *pool, struct span source,
                                        enum filter_operation operation, struct expression_list operands)
{
    if (pool->error_at)
        return nullptr;
    enum datum_type type = DATUM_LITERAL;
    for (size_t i = 0; i < operands.count; i++)
        type = MAX(operands.items[i]->type, type);
    if (type == DATUM_LITERAL)
        type = DATUM_TEXT;
    if (datum_is_number(type))
        type = DATUM_NUMERIC;
    for (size_t i = 0; i < operands.count; i++)
        operands.items[i] =
            coerce_operand(pool, operands.items[i], type, operation == OP_IN || operation == OP_DISTINCT);
    return expression_create(pool, source, operation, DATUM_BOOLEAN, operands.items, operands.count);
}

/* The filter input stores header names in lower case. */
static const struct expression *lower_member_names(struct expression_pool *pool, const struct expression *object)
{
    if (json_get_kind(object->constant) != JSON_OBJECT)
        return object;
    AUTO_BUFFER json = {};
    struct json_cursor members = json_iterate_items(object->constant);
    buffer_add_byte(&json, '{');
    for (struct span name, value; json_next(&members, &name, &value);) {
        buffer_add_text(&json, json.size > 1 ? "," : "");
        buffer_add_lower_case(&json, name);
        buffer_add_byte(&json, ':');
        buffer_add(&json, value);
    }
    buffer_add_byte(&json, '}');
    object = expression_create_constant(pool, object->source, DATUM_JSON, buffer_span(&json));
    return object;
}

const struct expression *typing_search(struct expression_pool *pool, struct span source,
                                       enum filter_operation operation, const struct expression *haystack,
                                       const struct expression *needle)
{
    haystack = operation == OP_HAS || operation == OP_CONTAINS ? convert_to_json(pool, haystack)
                                                               : typing_to_text(pool, haystack);
    needle = operation == OP_CONTAINS ? convert_to_json(pool, needle) : convert_to_member_name(pool, haystack, needle);
    if (pool->error_at)
        return nullptr;
    if (operation == OP_CONTAINS && haystack->operation == OP_HEADERS)
        needle = lower_member_names(pool, needle);
    if (operation == OP_CONTAINS && needle->operation == OP_HEADERS)
        haystack = lower_member_names(pool, haystack);
    return expression_make(pool, source, operation, DATUM_BOOLEAN, haystack, needle);
}
