#include "common/core/filter/datum.h"

#include <inttypes.h>

#include "common/core/filter/decimal.h"
#include "common/core/filter/jsonb.h"
#include "common/core/filter/text.h"
#include "common/lib/base/memory.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"

/* A type's first name is part of filter_get_canonical_id, and must not change. */
static const struct {
    const char *name;
    enum datum_type type;
} type_names[] = {
    {"jsonb", DATUM_JSON},      {"json", DATUM_JSON},       {"text", DATUM_TEXT},       {"varchar", DATUM_TEXT},
    {"integer", DATUM_INTEGER}, {"int", DATUM_INTEGER},     {"int4", DATUM_INTEGER},    {"bigint", DATUM_BIGINT},
    {"int8", DATUM_BIGINT},     {"numeric", DATUM_NUMERIC}, {"decimal", DATUM_NUMERIC}, {"boolean", DATUM_BOOLEAN},
    {"bool", DATUM_BOOLEAN},
};

const char *datum_get_type_name(enum datum_type type)
{
    for (size_t i = 0; i < COUNT_OF(type_names); i++)
        if (type_names[i].type == type)
            return type_names[i].name;
    return "quoted text";
}

bool datum_parse_type_name(struct span name, enum datum_type *type)
{
    for (size_t i = 0; i < COUNT_OF(type_names); i++) {
        if (span_equals_any_case(name, span_of(type_names[i].name))) {
            *type = type_names[i].type;
            return true;
        }
    }
    return false;
}

bool datum_compare(enum datum_type type, struct span a, struct span b, int *order, int64_t *quota, struct error *error)
{
    if (type == DATUM_JSON)
        return jsonb_compare(a, b, order, quota, error);
    *order = datum_is_number(type) ? decimal_compare(decimal_of(a), decimal_of(b)) : text_compare(a, b);
    return true;
}

struct span datum_make_key(enum datum_type type, struct span value, struct buffer *scratch)
{
    enum json_kind kind = type == DATUM_JSON ? json_get_kind(value) : JSON_ABSENT;
    if (datum_is_number(type) || kind == JSON_NUMBER) {
        decimal_add_key(scratch, decimal_of(value));
        return buffer_span(scratch);
    }
    if (kind == JSON_STRING) {
        AUTO_BUFFER unescaped = {};
        buffer_add_byte(scratch, '"');
        buffer_add(scratch, json_get_text(value, &unescaped));
        return buffer_span(scratch);
    }
    return type == DATUM_JSON ? span_head(value, 1) : value;
}

bool datum_can_cast(enum datum_type from, enum datum_type to)
{
    if (from <= DATUM_TEXT || from == to || to == DATUM_TEXT)
        return true;
    if (from == DATUM_BOOLEAN || to == DATUM_BOOLEAN)
        return from == DATUM_INTEGER || to == DATUM_INTEGER;
    return to != DATUM_JSON;
}

static struct span read_boolean(struct span text)
{
    static const struct {
        const char *word;
        size_t min_size;
        bool boolean;
    } words[] = {{"true", 1, true}, {"false", 1, false}, {"yes", 1, true}, {"no", 1, false},
                 {"on", 2, true},   {"off", 2, false},   {"1", 1, true},   {"0", 1, false}};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (text.size >= words[i].min_size && span_starts_with_any_case(span_of(words[i].word), text))
            return datum_from_bool(words[i].boolean);
    return SPAN_ABSENT;
}

struct span datum_interpret(enum datum_type to, struct span text)
{
    struct decimal number;
    text = span_trim(text);
    if (to == DATUM_BOOLEAN)
        return read_boolean(text);
    return decimal_parse(text, &number) && number.class == DECIMAL_FINITE ? text : SPAN_ABSENT;
}

/* The next three functions return an absent span for a cast that PostgreSQL rejects. */
static struct span cast_number(struct span text, enum datum_type to, struct buffer *scratch)
{
    struct decimal number;
    if (!decimal_parse(text, &number) || !decimal_fits(number))
        return SPAN_ABSENT;
    if (to == DATUM_NUMERIC)
        return text;
    if (to == DATUM_BOOLEAN)
        return datum_from_bool(number.sign != 0);
    int64_t rounded;
    if (!decimal_round(number, &rounded) || (to == DATUM_INTEGER && (rounded < INT32_MIN || rounded > INT32_MAX)))
        return SPAN_ABSENT;
    if (number.whole.size == text.size)
        return text;
    buffer_format(scratch, "%" PRId64, rounded);
    return buffer_span(scratch);
}

static struct span cast_text(struct span text, enum datum_type to, struct buffer *scratch)
{
    if (to == DATUM_JSON)
        return json_validate(text, nullptr);
    text = span_trim(text);
    if (to == DATUM_BOOLEAN)
        return read_boolean(text);
    for (size_t i = 0; to != DATUM_NUMERIC && i < text.size; i++)
        if (!strchr("+-0123456789", text.data[i]))
            return SPAN_ABSENT;
    return cast_number(text, to, scratch);
}

static struct span cast_json(struct span value, enum datum_type to, struct buffer *scratch)
{
    if (to == DATUM_BOOLEAN)
        return json_get_kind(value) == JSON_BOOLEAN ? datum_from_bool(datum_is_true(value)) : SPAN_ABSENT;
    return json_get_kind(value) == JSON_NUMBER ? cast_number(value, to, scratch) : SPAN_ABSENT;
}

static bool cast_to_text(enum datum_type from, struct span *value, struct buffer *scratch, int64_t *quota,
                         struct error *error)
{
    if (datum_is_number(from))
        *value = decimal_format(*value, scratch);
    if (from != DATUM_JSON)
        return true;
    bool is_printed = jsonb_print(scratch, *value, quota, error);
    *value = buffer_span(scratch);
    return is_printed;
}

static bool fail_cast(enum datum_type from, enum datum_type to, struct span value, struct error *error)
{
    AUTO_BUFFER excerpt = {};
    text_add_excerpt(&excerpt, value);
    const char *remedy = "";
    if (from == DATUM_JSON && json_get_kind(value) == JSON_STRING)
        remedy = "; read it with ->> instead of ->";
    else if (datum_is_number(to) && to != DATUM_NUMERIC && datum_interpret(DATUM_NUMERIC, value).data)
        remedy = "; use ::numeric";
    error_set(error, "the %s '%s' cannot be cast to %s%s", datum_get_type_name(from), buffer_text(&excerpt),
              datum_get_type_name(to), remedy);
    return false;
}

bool datum_cast(enum datum_type from, enum datum_type to, struct span *value, struct buffer *scratch, int64_t *quota,
                struct error *error)
{
    if (from == to)
        return true;
    if (to == DATUM_TEXT)
        return cast_to_text(from, value, scratch, quota, error);
    struct span cast;
    if (from == DATUM_BOOLEAN)
        cast = datum_is_true(*value) ? SPAN("1") : SPAN("0");
    else if (from == DATUM_JSON)
        cast = cast_json(*value, to, scratch);
    else
        cast = datum_is_number(from) ? cast_number(*value, to, scratch) : cast_text(*value, to, scratch);
    if (!cast.data)
        return fail_cast(from, to, *value, error);
    *value = cast;
    return true;
}

bool datum_unquote(struct span *value, struct buffer *scratch, int64_t *quota, struct error *error)
{
    switch (json_get_kind(*value)) {
    case JSON_NULL:
        *value = SPAN_ABSENT;
        return true;
    case JSON_BOOLEAN:
    case JSON_STRING:
        *value = json_get_text(*value, scratch);
        return true;
    case JSON_NUMBER:
        return cast_to_text(DATUM_NUMERIC, value, scratch, quota, error);
    default:
        return cast_to_text(DATUM_JSON, value, scratch, quota, error);
    }
}
