/* source.h: A script's text with its includes expanded, and the origin of each line. A zeroed source is empty. */
#pragma once

#include "common/core/script/script.h"
#include "common/lib/base/arena.h"
#include "common/lib/base/buffer.h"
#include "common/lib/base/vector.h"

struct script_source {
    struct buffer text; /* UTF-8, with LF for every line end */
    struct buffer code; /* the same bytes, with spaces for comments and for string and pattern literals */
    VECTOR(struct line_origin) origins; /* one for each line */
    struct arena names;
    int includes;
};

/* Appends whole lines. `library` may be NULL. */
[[nodiscard]] bool source_add(struct script_source *source, const char *name, struct span text,
                              const struct script_library *library, struct error *error);
/* Frees the text and the code. Lines can still be located. */
void source_free_text(struct script_source *source);
void source_free(struct script_source *source);

size_t source_count_lines(const struct script_source *source);
/* Prefixes `error` with "line 3 of NAME" for the 1-based `line` of the expanded text. Returns false. */
[[nodiscard]] bool source_add_error_location(const struct script_source *source, size_t line, struct error *error);
