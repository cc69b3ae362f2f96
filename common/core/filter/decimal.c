#include "common/core/filter/decimal.h"

#include <ctype.h>
#include <stdckdint.h>
#include <sys/param.h>

enum { MAX_WHOLE_DIGITS = 131072, MAX_FRACTION_DIGITS = 16383 };
/* Exponents saturate here, well below overflow. */
constexpr int64_t MAX_EXPONENT = 100000000000000000;

static bool consume_byte(struct span *rest, char byte)
{
    bool is_present = rest->size > 0 && tolower((unsigned char)rest->data[0]) == byte;
    *rest = span_after(*rest, is_present);
    return is_present;
}

static int consume_sign(struct span *rest)
{
    if (consume_byte(rest, '-'))
        return -1;
    consume_byte(rest, '+');
    return 1;
}

static struct span consume_digits(struct span *rest)
{
    size_t size = 0;
    while (size < rest->size && isdigit((unsigned char)rest->data[size]))
        size++;
    struct span digits = span_head(*rest, size);
    *rest = span_after(*rest, size);
    return digits;
}

/* Positions outside the written digits read as '0'. */
static char get_digit(const struct decimal *number, int64_t position)
{
    if (position < 0 || (size_t)position >= number->whole.size + number->fraction.size)
        return '0';
    if ((size_t)position < number->whole.size)
        return number->whole.data[position];
    return number->fraction.data[(size_t)position - number->whole.size];
}

static bool consume_exponent(struct span *rest, int64_t *point)
{
    if (!consume_byte(rest, 'e'))
        return true;
    int sign = consume_sign(rest);
    struct span digits = consume_digits(rest);
    int64_t exponent = 0;
    for (size_t i = 0; i < digits.size && exponent < MAX_EXPONENT; i++)
        exponent = exponent * 10 + (digits.data[i] - '0');
    *point += sign * exponent;
    return digits.size > 0;
}

bool decimal_parse(struct span text, struct decimal *number)
{
    if (span_equals_any_case(text, SPAN("NaN"))) {
        *number = (struct decimal){.class = DECIMAL_NAN};
        return true;
    }
    int sign = consume_sign(&text);
    if (span_equals_any_case(text, SPAN("Infinity")) || span_equals_any_case(text, SPAN("inf"))) {
        *number = (struct decimal){.class = sign < 0 ? DECIMAL_MINUS_INFINITY : DECIMAL_INFINITY};
        return true;
    }
    *number = (struct decimal){.class = DECIMAL_FINITE, .whole = consume_digits(&text)};
    if (consume_byte(&text, '.'))
        number->fraction = consume_digits(&text);
    number->point = (int64_t)number->whole.size;
    number->end = number->whole.size + number->fraction.size;
    if (number->end == 0 || !consume_exponent(&text, &number->point) || text.size > 0)
        return false;
    while (number->first < number->end && get_digit(number, (int64_t)number->first) == '0')
        number->first++;
    while (number->first < number->end && get_digit(number, (int64_t)number->end - 1) == '0')
        number->end--;
    number->sign = number->first < number->end ? sign : 0;
    return true;
}

struct decimal decimal_of(struct span text)
{
    struct decimal number;
    decimal_parse(text, &number);
    return number;
}

/* Returns the number of digits before the point, excluding leading zeros; negative below 0.1. */
static int64_t get_magnitude(const struct decimal *number)
{
    return number->sign ? number->point - (int64_t)number->first : 0;
}

/* How many digits are printed after the point. */
static int64_t get_scale(const struct decimal *number)
{
    int64_t scale = (int64_t)(number->whole.size + number->fraction.size) - number->point;
    return MAX(scale, 0);
}

int decimal_compare(struct decimal a, struct decimal b)
{
    if (a.class != b.class)
        return a.class < b.class ? -1 : 1;
    if (a.sign != b.sign)
        return a.sign < b.sign ? -1 : 1;
    if (get_magnitude(&a) != get_magnitude(&b))
        return get_magnitude(&a) < get_magnitude(&b) ? -a.sign : a.sign;
    for (size_t i = a.first, j = b.first; i < a.end || j < b.end; i++, j++) {
        int difference = get_digit(&a, (int64_t)i) - get_digit(&b, (int64_t)j);
        if (difference != 0)
            return difference * a.sign;
    }
    return 0;
}

bool decimal_fits(struct decimal number)
{
    return get_magnitude(&number) <= MAX_WHOLE_DIGITS && get_scale(&number) <= MAX_FRACTION_DIGITS;
}

bool decimal_round(struct decimal number, int64_t *rounded)
{
    *rounded = 0;
    for (int64_t position = number.point - get_magnitude(&number); position < number.point; position++)
        if (ckd_mul(rounded, *rounded, 10) ||
            ckd_add(rounded, *rounded, number.sign * (get_digit(&number, position) - '0')))
            return false;
    int carry = get_digit(&number, number.point) >= '5' ? number.sign : 0;
    return number.class == DECIMAL_FINITE && !ckd_add(rounded, *rounded, carry);
}

static void add_digits(struct buffer *out, const struct decimal *number, int64_t from, int64_t to)
{
    for (int64_t position = from; position < to; position++)
        buffer_add_byte(out, get_digit(number, position));
}

struct span decimal_format(struct span text, struct buffer *scratch)
{
    static const char *const names[] = {
        [DECIMAL_MINUS_INFINITY] = "-Infinity", [DECIMAL_INFINITY] = "Infinity", [DECIMAL_NAN] = "NaN"};
    struct decimal number = decimal_of(text);
    if (number.class != DECIMAL_FINITE)
        return span_of(names[number.class]);
    bool is_plain_integer = number.whole.size == text.size && number.first == 0;
    if (is_plain_integer || !decimal_fits(number))
        return text;
    if (number.sign < 0)
        buffer_add_byte(scratch, '-');
    if (get_magnitude(&number) > 0)
        add_digits(scratch, &number, (int64_t)number.first, number.point);
    else
        buffer_add_byte(scratch, '0');
    if (get_scale(&number) > 0)
        buffer_add_byte(scratch, '.');
    add_digits(scratch, &number, number.point, number.point + get_scale(&number));
    return buffer_span(scratch);
}

void decimal_add_key(struct buffer *out, struct decimal number)
{
    int64_t head[] = {number.class, number.sign, get_magnitude(&number)};
    buffer_add(out, (struct span){(const char *)head, sizeof head});
    add_digits(out, &number, (int64_t)number.first, (int64_t)number.end);
}
