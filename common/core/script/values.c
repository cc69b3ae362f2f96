#include "common/core/script/values.h"

#include "common/core/script/cesu.h"
#include "common/lib/base/utf8.h"

void values_reset(struct script_values *values)
{
    big_integers_free(&values->integers);
    buffer_clear(&values->digits);
    buffer_clear(&values->characters);
    arena_free(&values->arena);
    values->output_size = 0;
}

void values_push_text(struct script_values *values, duk_context *context, struct span text)
{
    text = cesu_from_utf8(text, &values->characters);
    duk_push_lstring(context, text.data, text.size);
}

static duk_ret_t decode_json(duk_context *context, void *)
{
    duk_json_decode(context, -1);
    return 1;
}

void values_push_document(struct script_values *values, duk_context *context, struct span text)
{
    text = utf8_skip_bom(text);
    values_push_text(values, context, big_integers_replace(&values->integers, context, text, &values->digits));
    if (duk_safe_call(context, decode_json, nullptr, 1, 1) == DUK_EXEC_SUCCESS)
        return;
    if (!duk_is_syntax_error(context, -1))
        (void)duk_throw(context);
    duk_pop(context);
    values_push_text(values, context, text);
}

struct span values_pop_text(struct script_values *values, duk_context *context)
{
    struct span text = SPAN_ABSENT;
    if (!duk_is_null_or_undefined(context, -1)) {
        text.data = duk_to_lstring(context, -1, &text.size);
        text = big_integers_restore(&values->integers, cesu_to_utf8(text, &values->characters), &values->digits);
        values->output_size += text.size;
        if (values->output_size > values->limit)
            (void)duk_range_error(context, "the script puts out more than its memory limit");
        text.data = arena_copy(&values->arena, text);
    }
    duk_pop(context);
    return text;
}

struct span values_pop_document(struct script_values *values, duk_context *context, bool *is_json)
{
    *is_json = !duk_is_string(context, -1) && !duk_is_undefined(context, -1);
    if (*is_json && !duk_json_encode(context, -1))
        (void)duk_type_error(context, "a function cannot be sent as JSON");
    return values_pop_text(values, context);
}
