#include "common/lib/base/utf8.h"

size_t utf8_read(struct span text, uint32_t *code_point)
{
    static const uint32_t min_values[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text.size == 0)
        return 0;
    uint32_t value = (unsigned char)text.data[0];
    size_t size = value < 0x80 ? 1 : value < 0xc0 ? 0 : value < 0xe0 ? 2 : value < 0xf0 ? 3 : value < 0xf8 ? 4 : 0;
    if (size == 0 || size > text.size)
        return 0;
    if (size > 1)
        value &= 0x7fU >> size;
    for (size_t i = 1; i < size; i++) {
        if ((text.data[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (text.data[i] & 0x3f);
    }
    if (value < min_values[size] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    if (code_point)
        *code_point = value;
    return size;
}

bool utf8_is_valid(struct span text)
{
    for (size_t size; (size = utf8_read(text, nullptr)) > 0;)
        text = span_after(text, size);
    return text.size == 0;
}

void utf8_add(struct buffer *out, uint32_t code_point)
{
    static const unsigned char first_bits[] = {0, 0xc0, 0xe0, 0xf0};
    int continuation_count = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    buffer_add_byte(out, (char)(first_bits[continuation_count] | code_point >> (6 * continuation_count)));
    while (continuation_count-- > 0)
        buffer_add_byte(out, (char)(0x80 | (code_point >> (6 * continuation_count) & 0x3f)));
}

struct span utf8_skip_bom(struct span text)
{
    return span_starts_with(text, SPAN("\xef\xbb\xbf")) ? span_after(text, 3) : text;
}
