#include "webrctl/printout.h"

#include <stdio.h>

#include "common/lib/base/headers.h"
#include "common/lib/base/utf8.h"

static bool is_control(uint32_t character)
{
    bool is_bidi_control = (character >= 0x202a && character <= 0x202e) || (character >= 0x2066 && character <= 0x2069);
    return is_bidi_control || (character < ' ' && character != '\t') || (character >= 0x7f && character < 0xa0);
}

void printout_escape(struct buffer *out, struct span text)
{
    while (text.size) {
        uint32_t character = 0;
        size_t size = utf8_read(text, &character);
        if (size && !is_control(character)) {
            buffer_add(out, span_head(text, size));
        } else {
            buffer_format(out, "\\x%02x", (unsigned char)*text.data);
            size = 1;
        }
        text = span_after(text, size);
    }
}

void printout_escape_flat(struct buffer *out, struct span text)
{
    while (text.size) {
        size_t size = 0;
        while (size < text.size && text.data[size] != '\t' && text.data[size] != '\r' && text.data[size] != '\n')
            size++;
        printout_escape(out, span_head(text, size));
        text = span_trim(span_after(text, size));
        buffer_add_text(out, text.size ? " " : "");
    }
}

static void print_escaped(int indent, struct span text)
{
    AUTO_BUFFER line = {};
    printout_escape(&line, text);
    printf("%*s%s\n", line.size ? indent : 0, "", buffer_text(&line));
}

void printout_line(const char *format, ...)
{
    AUTO_BUFFER line = {};
    BUFFER_FORMAT_VARARGS(&line, format);
    print_escaped(0, buffer_span(&line));
}

void printout_block(int indent, struct span text)
{
    while (text.size) {
        struct span line = span_split(&text, '\n');
        line.size -= text.data && span_ends_with(line, SPAN("\r"));
        print_escaped(indent, line);
    }
}

void printout_message(int indent, struct span headers, struct span body)
{
    struct header header;
    while (headers_next(&headers, &header))
        printout_line("%*s%.*s: %.*s", indent, "", SPAN_PRINT(header.name), SPAN_PRINT(header.value));
    if (body.size)
        putchar('\n');
    printout_block(indent, body);
}
