#include "common/core/script/literals.h"

#include <ctype.h>

#include "common/lib/base/span.h"

/* Returns the position after the closing quote or slash, or the end of the line if that comes first. */
static char *find_literal_end(char *start)
{
    bool is_in_class = false;
    char *cursor = start + 1;
    for (; *cursor && *cursor != '\n'; cursor++) {
        if (*cursor == '\\' && cursor[1])
            cursor++;
        else if (*start == '/' && (*cursor == '[' || *cursor == ']'))
            is_in_class = *cursor == '[';
        else if (*cursor == *start && !is_in_class)
            return cursor + 1;
    }
    return cursor;
}

static char *find_comment_end(char *start)
{
    if (start[1] == '/')
        return strchrnul(start, '\n');
    char *cursor = start + 2;
    while (*cursor && !(cursor[0] == '*' && cursor[1] == '/'))
        cursor++;
    return *cursor ? cursor + 2 : cursor;
}

/* A slash is a division after a value, and starts a regular expression anywhere else. */
static bool expects_value(struct span before)
{
    return before.size == 0 || strchr("(,=:[!&|?{};+-*%<>~^", before.data[before.size - 1]) ||
           span_ends_with(before, SPAN("return"));
}

void literals_blank(char *text)
{
    const char *token_end = text;
    for (char *cursor = text; *cursor;) {
        char *end = cursor + 1;
        if (cursor[0] == '/' && (cursor[1] == '/' || cursor[1] == '*')) {
            end = find_comment_end(cursor);
            memset(cursor, ' ', (size_t)(end - cursor));
        } else if (*cursor == '"' || *cursor == '\'' ||
                   (*cursor == '/' && expects_value(span_between(text, token_end)))) {
            token_end = end = find_literal_end(cursor);
            memset(cursor, ' ', (size_t)(end - cursor));
        } else if (!isspace((unsigned char)*cursor)) {
            token_end = end;
        }
        cursor = end;
    }
}
