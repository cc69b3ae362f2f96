#include "common/lib/base/redact.h"

#include <ctype.h>

#include "common/lib/base/buffer.h"

static bool is_word_at(const char *text, const char *cursor, const char *word)
{
    return span_starts_with(span_of(cursor), span_of(word)) &&
           (cursor == text || !isalnum((unsigned char)cursor[-1])) && !isalnum((unsigned char)cursor[strlen(word)]);
}

bool redact_has_word(const char *text, const char *word)
{
    for (const char *cursor = text; *cursor; cursor++)
        if (is_word_at(text, cursor, word))
            return true;
    return false;
}

void redact_message(struct string_list words, struct error *message)
{
    AUTO_BUFFER redacted = {};
    for (const char *cursor = message->text; *cursor;) {
        size_t max_size = 0;
        for (size_t i = 0; i < words.count; i++)
            if (is_word_at(message->text, cursor, words.items[i]) && strlen(words.items[i]) > max_size)
                max_size = strlen(words.items[i]);
        buffer_add(&redacted, max_size ? SPAN(HIDDEN_VALUE) : (struct span){cursor, 1});
        cursor += max_size ? max_size : 1;
    }
    error_set(message, "%s", buffer_text(&redacted));
}
