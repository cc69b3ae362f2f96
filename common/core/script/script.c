#include "common/core/script/script.h"

#include "common/core/script/cesu.h"
#include "common/core/script/heap.h"
#include "common/core/script/program.h"
#include "common/core/script/source.h"
#include "common/lib/base/memory.h"

enum { COMPILER_MEMORY = 64 << 20 };

struct script {
    const char *name;
    struct script_source source; /* the script's lines, then the init script's */
    struct script_program program;
    const char *calling_text; /* the whole source if it calls out, or NULL */
    struct arena arena;
};

static duk_ret_t compile_and_dump(duk_context *context, void *argument)
{
    const struct span *text = argument;
    duk_push_literal(context, PROGRAM_FILE);
    duk_compile_lstring_filename(context, 0, text->data, text->size);
    duk_dump_function(context);
    return 1;
}

/* A Duktape message looks like "SyntaxError: parse error (line 3, end of input)". */
static bool explain_compile_error(const struct script *script, struct script_heap *heap, struct error *error)
{
    const char *message = duk_safe_to_string(heap_get_context(heap), -1);
    const char *location = strstr(message, " (line ");
    if (heap_has_hit_limit(heap) || !location || !span_starts_with(span_of(message), SPAN("SyntaxError")))
        return error_set(error, "%s: too large or too deeply nested to compile", script->name);
    error_set(error, "%.*s%s (scripts are ES5: no let, =>, `templates`, class, ... or for-of)",
              SPAN_PRINT(span_between(message, location)), strstr(location, "end of input") ? " at the end" : "");
    script_add_error_location(script, strtoul(location + strlen(" (line "), nullptr, 10), error);
    return false;
}

/* Each part is compiled separately, so that "use strict" in one does not affect the other. */
static bool add_part(struct script *script, const char *name, struct span original,
                     const struct script_library *library, struct span *bytecode, struct error *error)
{
    size_t lines_before = source_count_lines(&script->source);
    size_t size_before = script->source.text.size;
    if (!source_add(&script->source, name, original, library, error))
        return false;

    AUTO_BUFFER padded = {};
    AUTO_BUFFER scratch = {};
    while (padded.size < lines_before)
        buffer_add_byte(&padded, '\n');
    buffer_add(&padded, cesu_from_utf8(span_after(buffer_span(&script->source.text), size_before), &scratch));
    struct span text = buffer_span(&padded);

    struct script_heap *heap = heap_create(COMPILER_MEMORY, nullptr);
    duk_context *context = heap_get_context(heap);
    bool is_valid = duk_safe_call(context, compile_and_dump, &text, 0, 1) == DUK_EXEC_SUCCESS ||
                    explain_compile_error(script, heap, error);
    if (is_valid) {
        bytecode->data = duk_get_buffer(context, -1, &bytecode->size);
        bytecode->data = arena_copy(&script->arena, *bytecode);
    }
    heap_destroy(heap);
    return is_valid;
}

static bool has_endpoint_call(const char *text)
{
    static const char *const names[] = {"webGet", "webPost", "webPut", "webPatch", "webDelete", "ctf_get"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strstr(text, names[i]))
            return true;
    return false;
}

static bool only_fills_message(const char *code)
{
    const struct span name = SPAN("$outmessage");
    bool names_member = false;
    for (const char *cursor = code, *end = code + strlen(code);
         (cursor = memmem(cursor, (size_t)(end - cursor), name.data, name.size));) {
        cursor += name.size;
        cursor += strspn(cursor, " \t\n");
        if (cursor[0] == '=' && cursor[1] != '=')
            return false;
        names_member |= *cursor == '.' || *cursor == '[';
    }
    return names_member;
}

struct script *script_compile(const char *name, struct span source, const struct script_library *library,
                              struct error *error)
{
    struct script *script = memory_new(sizeof *script);
    script->name = arena_copy(&script->arena, span_of(name));
    struct script_program *program = &script->program;
    bool has_init = library && library->init.size > 0;
    if (!add_part(script, name, source, library, &program->main, error) ||
        (has_init && !add_part(script, "the init script", library->init, library, &program->init, error))) {
        script_destroy(script);
        return nullptr;
    }
    program->calls_out = has_endpoint_call(buffer_text(&script->source.text));
    program->fills_message = only_fills_message(buffer_text(&script->source.code));
    if (program->calls_out)
        script->calling_text = arena_copy(&script->arena, buffer_span(&script->source.text));
    source_free_text(&script->source);
    return script;
}

void script_destroy(struct script *script)
{
    if (!script)
        return;
    source_free(&script->source);
    arena_free(&script->arena);
    free(script);
}

bool script_calls_out(const struct script *script)
{
    return script->program.calls_out;
}

bool script_references_endpoint(const struct script *script, const char *endpoint)
{
    const char *text = script->calling_text;
    if (!text)
        return false;
    size_t size = strlen(endpoint);
    for (const char *quote = text; (quote = strpbrk(quote, "'\"")); quote++)
        if (strncmp(quote + 1, endpoint, size) == 0 && quote[size + 1] == *quote)
            return true;
    return strcmp(endpoint, "ctf") == 0 && strstr(text, "ctf_get");
}

const struct script_program *script_get_program(const struct script *script)
{
    return &script->program;
}

void script_add_error_location(const struct script *script, size_t line, struct error *error)
{
    if (line > 0)
        (void)source_add_error_location(&script->source, line, error);
    else
        error_prefix(error, "%s", script->name);
}
