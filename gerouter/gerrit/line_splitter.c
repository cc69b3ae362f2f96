#include "gerouter/gerrit/line_splitter.h"

void line_splitter_free(struct line_splitter *splitter)
{
    buffer_free(&splitter->unfinished);
    splitter->size = 0;
}

bool line_splitter_next(struct line_splitter *splitter, struct span *input, struct line *line)
{
    if (splitter->size == 0)
        buffer_clear(&splitter->unfinished);
    if (input->size == 0)
        return false;
    struct span piece = span_split(input, '\n');
    bool is_ended = input->data != nullptr;
    bool is_whole = is_ended && splitter->size == 0;
    splitter->size += piece.size;
    if (!is_whole)
        buffer_add(&splitter->unfinished, span_head(piece, splitter->limit - splitter->unfinished.size));
    if (!is_ended)
        return false;
    struct span text = is_whole ? span_head(piece, splitter->limit) : buffer_span(&splitter->unfinished);
    *line = (struct line){text, splitter->size, splitter->size > splitter->limit};
    splitter->size = 0;
    return true;
}
