#include "common/core/script/source.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/core/script/literals.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/utf8.h"

#define INCLUDE SPAN("$include$")

enum { MAX_TEXT_SIZE = 1 << 20, MAX_INCLUDES = 1000, MAX_INCLUDE_DEPTH = 16 };

struct line_origin {
    const char *name;
    size_t line;
};

/* One script that is being copied into the source. */
struct include_frame {
    struct line_origin origin;
    struct span stored_name; /* absent unless it was included */
    const struct include_frame *includer;
    const struct script_library *library;
    int depth;
};

static bool add_location(struct line_origin origin, struct error *error)
{
    return error_prefix(error, "line %zu of %s", origin.line, origin.name);
}

static bool normalize_text(struct buffer *out, struct span text, struct line_origin origin, struct error *error)
{
    for (text = utf8_skip_bom(text); text.size > 0;) {
        size_t size = span_starts_with(text, SPAN("\r\n")) ? 2 : utf8_read(text, nullptr);
        if (size == 0 || text.data[0] == '\0') {
            error_set(error, "this is not UTF-8 text; save the script as UTF-8");
            return add_location(origin, error);
        }
        bool ends_line = text.data[0] == '\r' || text.data[0] == '\n';
        buffer_add(out, ends_line ? SPAN("\n") : span_head(text, size));
        origin.line += ends_line;
        text = span_after(text, size);
    }
    return true;
}

static void add_line(struct script_source *source, struct span text, const char *code, struct line_origin origin)
{
    buffer_add(&source->text, text);
    buffer_add_byte(&source->text, '\n');
    buffer_add(&source->code, (struct span){code, text.size});
    buffer_add_byte(&source->code, '\n');
    vector_push(&source->origins, origin);
}

static struct span get_leading_name(struct span code)
{
    size_t size = 0;
    while (size < code.size && (isalnum((unsigned char)code.data[size]) || strchr("_-.", code.data[size])))
        size++;
    return span_head(code, size);
}

static bool add_script(struct script_source *source, struct include_frame *frame, struct span text,
                       struct error *error);

static bool include_script(struct script_source *source, const struct include_frame *frame, struct span name,
                           struct error *error)
{
    const struct script_library *library = frame->library;
    struct span text = library && library->find ? library->find(library->context, name) : SPAN_ABSENT;
    const struct include_frame *cycle = frame;
    while (cycle && !span_equals(cycle->stored_name, name))
        cycle = cycle->includer;

    if (!text.data) {
        error_set(error, "$include$%.*s: there is no stored script of that name", SPAN_PRINT(name));
    } else if (cycle) {
        error_set(error, "$include$%.*s: that script would include itself", SPAN_PRINT(name));
    } else if (frame->depth == MAX_INCLUDE_DEPTH || ++source->includes > MAX_INCLUDES) {
        error_set(error, "includes may be %d deep, and %d in all", MAX_INCLUDE_DEPTH, MAX_INCLUDES);
    } else {
        struct include_frame inner = {{arena_copy(&source->names, name), 1}, name, frame, library, frame->depth + 1};
        return add_script(source, &inner, text, error);
    }
    return add_location(frame->origin, error);
}

/* An included script gets its own lines, so that a comment at its end cannot swallow the code after the directive. */
static bool expand_line(struct script_source *source, const struct include_frame *frame, struct span line,
                        const char *code, struct error *error)
{
    for (const char *found; (found = memmem(code, line.size, INCLUDE.data, INCLUDE.size));) {
        size_t before = (size_t)(found - code);
        struct span name = get_leading_name(span_after(line, before + INCLUDE.size));
        add_line(source, span_head(line, before), code, frame->origin);
        if (!include_script(source, frame, name, error))
            return false;
        line = span_after(line, before + INCLUDE.size + name.size);
        code = found + INCLUDE.size + name.size;
    }
    add_line(source, line, code, frame->origin);
    return true;
}

static bool add_script(struct script_source *source, struct include_frame *frame, struct span text, struct error *error)
{
    if (source->text.size + text.size > MAX_TEXT_SIZE)
        return error_set(error, "%s: a script may be 1 MiB, with all that it includes", frame->origin.name);
    AUTO_BUFFER normalized = {};
    bool is_valid = normalize_text(&normalized, text, frame->origin, error);
    struct span whole = buffer_span(&normalized);
    AUTO_FREE char *code = span_copy(whole);
    literals_blank(code);
    for (struct span rest = whole; is_valid && rest.size > 0; frame->origin.line++) {
        struct span line = span_split(&rest, '\n');
        is_valid = expand_line(source, frame, line, code + (line.data - whole.data), error);
    }
    return is_valid;
}

bool source_add(struct script_source *source, const char *name, struct span text, const struct script_library *library,
                struct error *error)
{
    struct include_frame frame = {.origin = {arena_copy(&source->names, span_of(name)), 1}, .library = library};
    return add_script(source, &frame, text, error);
}

void source_free_text(struct script_source *source)
{
    buffer_free(&source->text);
    buffer_free(&source->code);
}

void source_free(struct script_source *source)
{
    source_free_text(source);
    vector_free(&source->origins);
    arena_free(&source->names);
}

size_t source_count_lines(const struct script_source *source)
{
    return source->origins.count;
}

bool source_add_error_location(const struct script_source *source, size_t line, struct error *error)
{
    size_t count = source_count_lines(source);
    if (line == 0 || count == 0)
        return false;
    return add_location(source->origins.items[MIN(line, count) - 1], error);
}
