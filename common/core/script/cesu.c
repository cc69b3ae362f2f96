#include "common/core/script/cesu.h"

#include "common/lib/base/utf8.h"

enum { HIGH_SURROGATES = 0xd800, LOW_SURROGATES = 0xdc00, SURROGATE_SIZE = 3, FIRST_PAIRED = 0x10000 };

/* Returns the number of leading bytes that are the same in both encodings. */
static size_t get_common_prefix_size(struct span text)
{
    size_t offset = 0;
    while (offset < text.size) {
        uint64_t word = UINT64_MAX;
        if (text.size - offset >= sizeof word)
            memcpy(&word, text.data + offset, sizeof word);
        if (!(word & UINT64_C(0x8080808080808080))) {
            offset += sizeof word;
            continue;
        }
        size_t size = utf8_read(span_after(text, offset), nullptr);
        if (size == 0 || size > SURROGATE_SIZE)
            break;
        offset += size;
    }
    return offset;
}

/* `convert` appends the first character in the other encoding, and returns how many bytes it read. */
static struct span transcode_text(struct span text, struct buffer *scratch,
                                  size_t (*convert)(struct buffer *, struct span))
{
    size_t prefix_size = get_common_prefix_size(text);
    if (prefix_size == text.size)
        return text;
    buffer_clear(scratch);
    for (; prefix_size < text.size; prefix_size = get_common_prefix_size(text)) {
        buffer_add(scratch, span_head(text, prefix_size));
        text = span_after(text, prefix_size + convert(scratch, span_after(text, prefix_size)));
    }
    buffer_add(scratch, text);
    return buffer_span(scratch);
}

static size_t split_pair(struct buffer *out, struct span text)
{
    uint32_t code_point = 0;
    size_t size = utf8_read(text, &code_point);
    if (size == 0) {
        utf8_add(out, UTF8_REPLACEMENT);
        return 1;
    }
    utf8_add(out, HIGH_SURROGATES + ((code_point - FIRST_PAIRED) >> 10));
    utf8_add(out, LOW_SURROGATES + (code_point & 0x3ff));
    return size;
}

/* The surrogate that starts `text`, or 0. */
static uint32_t read_surrogate(struct span text)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    if (text.size < SURROGATE_SIZE || bytes[0] != 0xed || bytes[1] < 0xa0)
        return 0;
    return 0xd000U | (bytes[1] & 0x3fU) << 6 | (bytes[2] & 0x3fU);
}

static size_t join_pair(struct buffer *out, struct span text)
{
    uint32_t high = read_surrogate(text);
    uint32_t low = read_surrogate(span_after(text, SURROGATE_SIZE));
    if (high && high < LOW_SURROGATES && low >= LOW_SURROGATES) {
        utf8_add(out, FIRST_PAIRED + ((high - HIGH_SURROGATES) << 10) + (low - LOW_SURROGATES));
        return (size_t)2 * SURROGATE_SIZE;
    }
    uint32_t code_point = UTF8_REPLACEMENT;
    size_t size = utf8_read(text, &code_point); /* String.fromCharCode can produce a 4-byte character */
    utf8_add(out, code_point);
    if (high)
        return SURROGATE_SIZE;
    return size ? size : 1;
}

struct span cesu_from_utf8(struct span text, struct buffer *scratch)
{
    return transcode_text(text, scratch, split_pair);
}

struct span cesu_to_utf8(struct span text, struct buffer *scratch)
{
    return transcode_text(text, scratch, join_pair);
}
