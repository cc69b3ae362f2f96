#include "common/core/script/big_integers.h"

#include <math.h>
#include <stdlib.h>

#include "common/lib/json/validate.h"

#define MAX_SAFE_INTEGER SPAN("9007199254740991")

enum { MIN_DIGITS = 16, MAX_DIGITS = 300 };

struct big_integer {
    struct span digits;
    double placeholder; /* 0 for digits that must only stay unchanged */
};

static bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static const char *skip_digits(const char *cursor, const char *end)
{
    while (cursor < end && is_digit(*cursor))
        cursor++;
    return cursor;
}

/* Consumes the next number of `rest`, without its sign. A non-NULL `is_in_string` tracks JSON's quotes and escapes. */
static struct span consume_number(struct span *rest, bool *is_in_string)
{
    const char *cursor = rest->data;
    const char *end = cursor + rest->size;
    for (; cursor < end && !is_digit(*cursor); cursor++) {
        if (is_in_string && *cursor == '"')
            *is_in_string = !*is_in_string;
        else if (is_in_string && *cursor == '\\' && cursor + 1 < end)
            cursor++;
    }
    const char *start = cursor;
    cursor = skip_digits(cursor, end);
    const char *mark = cursor < end && *cursor == '.' ? skip_digits(cursor + 1, end) : cursor;
    if (cursor - start == 1 && end - mark > 2 && mark[0] == 'e' && mark[1] == '+')
        cursor = skip_digits(mark + 2, end); /* numbers from 1e21 up are printed with an exponent */
    *rest = span_between(cursor, end);
    return span_between(start, cursor);
}

/* Fast path: rejects nearly every document after reading one byte in sixteen. */
static bool has_long_digit_run(struct span text)
{
    for (size_t offset = MIN_DIGITS - 1; offset < text.size; offset += MIN_DIGITS) {
        size_t after = (size_t)(skip_digits(text.data + offset, text.data + text.size) - text.data);
        size_t start = offset;
        while (after > offset && start > 0 && is_digit(text.data[start - 1]))
            start--;
        if (after - start >= MIN_DIGITS)
            return true;
    }
    return false;
}

static int compare_digits(const void *left, const void *right)
{
    const struct span *a = left;
    const struct span *b = right;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return memcmp(a->data, b->data, a->size);
}

/* Whether `number`, found outside the strings of valid `json`, is an integer that needs a placeholder. */
static bool is_too_large(struct span json, struct span number)
{
    const char *end = number.data + number.size;
    if (number.size > MAX_DIGITS || compare_digits(&number, &MAX_SAFE_INTEGER) <= 0 ||
        skip_digits(number.data, end) < end)
        return false;
    const char *start = number.data > json.data && number.data[-1] == '-' ? number.data - 1 : number.data;
    return (start == json.data || !strchr(".eE+", start[-1])) && (end == json.data + json.size || !strchr(".eE", *end));
}

static struct big_integer *new_integer(struct big_integers *integers, struct span digits)
{
    struct big_integer *integer = arena_new(&integers->arena, sizeof *integer);
    integer->digits = arena_copy_span(&integers->arena, digits);
    return integer;
}

/* Assigns the first unused double from `value` up. */
static double assign_placeholder(struct big_integers *integers, duk_context *context, struct span digits, double value)
{
    struct big_integer *integer = new_integer(integers, digits);
    while (integer->placeholder == 0) {
        struct span printed;
        duk_push_number(context, value);
        printed.data = duk_to_lstring(context, -1, &printed.size);
        const struct big_integer *existing = map_get(&integers->by_printed, printed);
        if (!existing || span_equals(existing->digits, digits)) {
            integer->placeholder = value;
            map_put(&integers->by_printed, printed, integer);
        }
        duk_pop(context);
        value = nextafter(value, INFINITY);
    }
    map_put(&integers->by_digits, digits, integer);
    return integer->placeholder;
}

/* Assigns in ascending order, so that placeholders compare as their integers do and a dense range needs no search. */
static void assign_placeholders(struct big_integers *integers, duk_context *context)
{
    struct span *found = integers->found.items;
    size_t count = integers->found.count;
    qsort(found, count, sizeof *found, compare_digits);
    double previous = 0;
    for (size_t i = 0; i < count; i++) {
        if (map_get(&integers->by_digits, found[i]))
            continue;
        duk_push_lstring(context, found[i].data, found[i].size);
        double rounded = duk_to_number(context, -1); /* rounds like the same literal in a script */
        duk_pop(context);
        previous = assign_placeholder(integers, context, found[i], fmax(rounded, nextafter(previous, INFINITY)));
    }
}

static void find_integers(struct big_integers *integers, struct span json)
{
    vector_clear(&integers->found);
    bool is_in_string = false;
    for (struct span rest = json; rest.size > 0;) {
        struct span number = consume_number(&rest, &is_in_string);
        if (!is_in_string && is_too_large(json, number))
            vector_push(&integers->found, number);
        else if (number.size >= MIN_DIGITS && !map_get(&integers->by_printed, number))
            map_put(&integers->by_printed, number, new_integer(integers, number));
    }
}

struct span big_integers_replace(struct big_integers *integers, duk_context *context, struct span json,
                                 struct buffer *scratch)
{
    if (!has_long_digit_run(json) || !json_validate(json, nullptr).data)
        return json;
    find_integers(integers, json);
    if (integers->found.count == 0)
        return json;
    assign_placeholders(integers, context);

    buffer_clear(scratch);
    const char *copied = json.data;
    bool is_in_string = false;
    for (struct span rest = json; rest.size > 0;) {
        struct span number = consume_number(&rest, &is_in_string);
        if (is_in_string || !is_too_large(json, number))
            continue;
        const struct big_integer *integer = map_get(&integers->by_digits, number);
        buffer_add(scratch, span_between(copied, number.data));
        buffer_format(scratch, "%.0f", integer->placeholder);
        copied = rest.data;
    }
    buffer_add(scratch, span_between(copied, json.data + json.size));
    return buffer_span(scratch);
}

struct span big_integers_restore(const struct big_integers *integers, struct span text, struct buffer *scratch)
{
    if (integers->by_digits.count == 0)
        return text;
    buffer_clear(scratch);
    while (text.size > 0) {
        const char *start = text.data;
        struct span number = consume_number(&text, nullptr);
        const struct big_integer *integer = map_get(&integers->by_printed, number);
        buffer_add(scratch, span_between(start, number.data));
        buffer_add(scratch, integer ? integer->digits : number);
    }
    return buffer_span(scratch);
}

void big_integers_free(struct big_integers *integers)
{
    map_free(&integers->by_digits, nullptr);
    map_free(&integers->by_printed, nullptr);
    vector_free(&integers->found);
    arena_free(&integers->arena);
}
