#include "common/core/config/number_types.h"

#include <ctype.h>
#include <inttypes.h>

#include "common/lib/document/json_tree.h"
#include "common/lib/document/quantity.h"
#include "common/lib/json/json.h"

static bool store_number(const struct setting_value *value, int64_t number)
{
    if (value->size == sizeof(bool))
        *(bool *)value->field = number != 0;
    else if (value->size == sizeof(int))
        *(int *)value->field = (int)number;
    else
        *(int64_t *)value->field = number;
    return true;
}

static bool store_in_range(const struct setting_value *value, int64_t number, void (*add)(struct buffer *, int64_t))
{
    const struct setting *setting = value->setting;
    if (number >= setting->min && number <= setting->max)
        return store_number(value, number);
    AUTO_BUFFER range = {};
    add(&range, setting->min);
    buffer_add_text(&range, " to ");
    add(&range, setting->max);
    node_fail(value->node, value->decoder->error, "%s is out of range; use %s", value->node->text, buffer_text(&range));
    return false;
}

static bool fail_syntax(const struct setting_value *value, const char *expected)
{
    return node_fail(value->node, value->decoder->error, "\"%s\" is not %s", value->node->text, expected);
}

static void add_integer(struct buffer *out, int64_t number)
{
    buffer_format(out, "%" PRId64, number);
}

static bool read_integer(const struct setting_value *value)
{
    uint64_t number;
    if (!span_to_unsigned(span_trim(span_of(value->text)), &number))
        return fail_syntax(value, "a whole number; write digits only");
    return store_in_range(value, number > INT64_MAX ? INT64_MAX : (int64_t)number, add_integer);
}

static bool read_duration(const struct setting_value *value)
{
    int64_t ms;
    return quantity_read_duration(value->text, &ms)
               ? store_in_range(value, ms, quantity_add_duration)
               : fail_syntax(value, "a duration; write one like 250ms, 30s, 5m, 2h or 7d");
}

static bool read_size(const struct setting_value *value)
{
    int64_t bytes;
    return quantity_read_size(value->text, &bytes) ? store_in_range(value, bytes, quantity_add_size)
                                                   : fail_syntax(value, "a size; write one like 64KiB, 8MiB or 1GiB");
}

static bool read_rate(const struct setting_value *value)
{
    return quantity_read_rate(value->text, value->field) ||
           fail_syntax(value, "a rate; write one like 10/s or 600/min");
}

static void format_number(struct buffer *out, const struct setting *, const struct node *node)
{
    json_tree_write(out, node);
}

static bool is_same_word(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, "-_ :");
        b += strspn(b, "-_ :");
        if (!*a || tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return *a == *b;
    }
}

static int find_choice(const char *const *choices, const char *text)
{
    for (int i = 0; choices[i]; i++)
        if (is_same_word(choices[i], text))
            return i;
    return -1;
}

/* Even indexes are false and odd indexes true. */
static const char *const booleans[] = {"false", "true", "no", "yes", "off", "on", nullptr};

static bool read_boolean(const struct setting_value *value)
{
    const struct setting *setting = value->setting;
    int index = find_choice(booleans, value->text);
    if (index < 0)
        return fail_syntax(value, "a boolean; write true or false");
    if (setting->min == setting->max)
        return store_number(value, index % 2);
    return store_number(value, index % 2 ? setting->max : setting->min);
}

static void format_boolean(struct buffer *out, const struct setting *, const struct node *node)
{
    int index = find_choice(booleans, node->text);
    if (index < 0)
        json_add_string(out, span_of(node->text));
    else
        buffer_add_text(out, booleans[index % 2]);
}

static int parse_choice(const struct setting_value *value)
{
    const char *const *choices = value->setting->choices;
    int index = find_choice(choices, value->text);
    if (index < 0) {
        AUTO_BUFFER expected = {};
        for (int i = 0; choices[i]; i++)
            buffer_format(&expected, "%s%s", i ? choices[i + 1] ? ", " : " or " : "known; use ", choices[i]);
        fail_syntax(value, buffer_text(&expected));
    }
    return index;
}

static bool read_choice(const struct setting_value *value)
{
    int index = parse_choice(value);
    return index >= 0 && store_number(value, index);
}

static bool read_word(const struct setting_value *value)
{
    int index = parse_choice(value);
    if (index >= 0)
        *(const char **)value->field = value->setting->choices[index];
    return index >= 0;
}

static void format_choice(struct buffer *out, const struct setting *setting, const struct node *node)
{
    int index = find_choice(setting->choices, node->text);
    json_add_string(out, span_of(index < 0 ? node->text : setting->choices[index]));
}

const struct value_type type_integer = {"number", read_integer, .format = format_number};
const struct value_type type_duration = {"duration", read_duration, .item_size = sizeof(int64_t)};
const struct value_type type_size = {"size", .read = read_size};
const struct value_type type_rate = {"rate", read_rate, .format = format_number};
const struct value_type type_boolean = {"boolean", read_boolean, .format = format_boolean};
const struct value_type type_choice = {"choice", read_choice, .format = format_choice};
const struct value_type type_word = {"choice", read_word, .format = format_choice};
