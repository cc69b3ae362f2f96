#include "webr-dispatch/history/preview.h"

#include <sys/param.h>

#include "common/core/config/routing.h"
#include "common/lib/base/memory.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"

enum { PREVIEW_SIZE = 200 };

static void add_gerrit_preview(struct buffer *out, struct span body)
{
    static const struct {
        const char *separator, *path;
    } parts[] = {
        {"", "change.number"},    {",", "patchSet.number"},   {" ", "change.project"},    {" ", "change.branch"},
        {": ", "change.subject"}, {" ", "refUpdate.project"}, {" ", "refUpdate.refName"}, {" ", "refUpdate.newRev"},
    };
    AUTO_BUFFER scratch = {};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        struct span text =
            span_head(json_get_text(json_get_path(body, span_of(parts[i].path)), &scratch), PREVIEW_SIZE + 1);
        if (text.size > 0 && out->size > 0)
            buffer_add_text(out, parts[i].separator);
        buffer_add(out, text);
    }
}

static struct span truncate_utf8(struct span text)
{
    size_t size = MIN(text.size, PREVIEW_SIZE);
    while (size > 0 && size < text.size && (text.data[size] & 0xc0) == 0x80)
        size--;
    return span_head(text, size);
}

struct span preview_format(const struct event *event, struct buffer *scratch)
{
    buffer_clear(scratch);
    if (event_name_has_gerrit_prefix(event->name))
        add_gerrit_preview(scratch, json_validate(event->body, nullptr));
    return truncate_utf8(scratch->size > 0 ? buffer_span(scratch) : event->body);
}

struct preview_search preview_search_create(struct span text, bool matches_whole_numbers)
{
    struct preview_search search = {.phrase = text_search_create(text, matches_whole_numbers)};
    const char *folded = buffer_text(&search.phrase.text), *word = folded + strspn(folded, ",: ");
    search.first_word =
        text_search_create((struct span){word, strpbrk(folded, ",: ") ? strcspn(word, ",: ") : 0}, false);
    return search;
}

void preview_search_free(struct preview_search *search)
{
    text_search_free(&search->phrase);
    text_search_free(&search->first_word);
    buffer_free(&search->preview);
}

bool preview_search_matches(struct preview_search *search, const struct event *event)
{
    if (text_search_matches(&search->phrase, event->body))
        return true;
    /* Building a preview parses the body, so `first_word` is checked first to rule out most events. */
    return search->first_word.text.size > 0 && event_name_has_gerrit_prefix(event->name) &&
           text_search_matches(&search->first_word, event->body) &&
           text_search_matches(&search->phrase, preview_format(event, &search->preview));
}
