#include "common/core/filter/regexp.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <sys/param.h>

#include "common/core/filter/regexp_translate.h"
#include "common/core/filter/work_budget.h"
#include "common/lib/base/memory.h"

/* A search makes one attempt at each position in the text. A step takes about 5 ns in JIT-compiled code. */
enum {
    ATTEMPT_BASE_STEPS = 200000,
    ATTEMPT_STEPS_PER_BYTE = 8,
    SEARCH_BASE_STEPS = 2000000,
    SEARCH_STEPS_PER_BYTE = 32,
    LONG_SEARCH_BASE_STEPS = 16000000,
    LONG_SEARCH_STEPS_PER_BYTE = 8,
    BYTES_PER_STEP = 2,
    WORK_PER_STEP = 8,
    BACKTRACKING_MEMORY = 32 << 20,
};

struct regexp_searcher {
    pcre2_match_context *context;
    pcre2_match_data *data;
    size_t steps, max_steps, steps_before_attempt;
    size_t attempt_start, position;
    size_t max_remaining[REGEXP_MAX_SKIPS]; /* per skip: most remaining text at any attempt, plus one */
};

static bool set_pcre2_error(struct error *error, int code)
{
    PCRE2_UCHAR message[sizeof error->text];
    pcre2_get_error_message(code, message, sizeof message);
    return error_set(error, "%s", (const char *)message);
}

struct regexp *regexp_compile(struct span pattern, bool is_any_case, struct error *error)
{
    uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_DOTALL | PCRE2_DOLLAR_ENDONLY | PCRE2_AUTO_CALLOUT |
                       (is_any_case ? PCRE2_CASELESS : 0);
    AUTO_BUFFER translated = {};
    pcre2_code *code = nullptr;
    if (regexp_translate(&translated, pattern, error)) {
        int cause;
        size_t offset;
        /* PCRE2 10.42 counts a lookahead's letter toward the minimum length, so (?=a)b*a would need two characters. */
        if (pattern.size > 0 && memmem(pattern.data, pattern.size, "(?=", 3))
            options |= PCRE2_NO_START_OPTIMIZE;
        code = pcre2_compile((PCRE2_SPTR)buffer_text(&translated), translated.size, options, &cause, &offset, nullptr);
        if (!code)
            set_pcre2_error(error, cause);
        else
            pcre2_jit_compile(code, PCRE2_JIT_COMPLETE); /* if JIT is unavailable, PCRE2 interprets the pattern */
    }
    if (!code)
        error_prefix(error, "bad regular expression");
    return (struct regexp *)code;
}

void regexp_destroy(struct regexp *regexp)
{
    pcre2_code_free((pcre2_code *)regexp);
}

static bool is_skip_redundant(struct regexp_searcher *searcher, const pcre2_callout_block *step)
{
    if (step->callout_number >= REGEXP_MAX_SKIPS)
        return false;
    size_t rest = step->subject_length - step->current_position + 1;
    if (rest <= searcher->max_remaining[step->callout_number])
        return true;
    searcher->max_remaining[step->callout_number] = rest;
    return false;
}

/* PCRE2's own match limit restarts at each position in the text, and ignores the bytes that a repeat consumes. */
static int count_step(pcre2_callout_block *step, void *context)
{
    struct regexp_searcher *searcher = context;
    size_t advanced = step->current_position > searcher->position ? step->current_position - searcher->position : 0;
    searcher->position = step->current_position;
    searcher->steps += 1 + advanced / BYTES_PER_STEP;
    if (step->start_match != searcher->attempt_start) {
        searcher->attempt_start = step->start_match;
        searcher->steps_before_attempt = searcher->steps;
    }
    size_t attempt_steps = searcher->steps - searcher->steps_before_attempt;
    bool has_overrun = searcher->steps > searcher->max_steps ||
                       attempt_steps > ATTEMPT_BASE_STEPS + ATTEMPT_STEPS_PER_BYTE * step->subject_length;
    return has_overrun ? PCRE2_ERROR_MATCHLIMIT : is_skip_redundant(searcher, step);
}

struct regexp_searcher *regexp_searcher_create(void)
{
    struct regexp_searcher *searcher = memory_new(sizeof *searcher);
    searcher->context = pcre2_match_context_create(nullptr);
    searcher->data = pcre2_match_data_create(1, nullptr);
    if (!searcher->context || !searcher->data)
        abort();
    pcre2_set_callout(searcher->context, count_step, searcher);
    pcre2_set_match_limit(searcher->context, UINT32_MAX);
    pcre2_set_heap_limit(searcher->context, BACKTRACKING_MEMORY >> 10);
    return searcher;
}

void regexp_searcher_destroy(struct regexp_searcher *searcher)
{
    if (!searcher)
        return;
    pcre2_match_context_free(searcher->context);
    pcre2_match_data_free(searcher->data);
    free(searcher);
}

static int run_match(struct regexp_searcher *searcher, const struct regexp *regexp, struct span text,
                     pcre2_jit_stack *stack)
{
    memset(searcher->max_remaining, 0, sizeof searcher->max_remaining);
    pcre2_jit_stack_assign(searcher->context, nullptr, stack);
    return pcre2_match((const pcre2_code *)regexp, (PCRE2_SPTR)text.data, text.size, 0, PCRE2_NO_UTF_CHECK,
                       searcher->data, searcher->context);
}

static size_t get_max_steps(struct span text)
{
    size_t short_text_limit = SEARCH_BASE_STEPS + SEARCH_STEPS_PER_BYTE * text.size;
    size_t long_text_limit = LONG_SEARCH_BASE_STEPS + LONG_SEARCH_STEPS_PER_BYTE * text.size;
    return MIN(short_text_limit, long_text_limit);
}

bool regexp_search(struct regexp_searcher *searcher, const struct regexp *regexp, struct span text, bool *is_found,
                   int64_t *quota, struct error *error)
{
    struct work_budget budget = work_budget_open(quota, WORK_PER_STEP * (int64_t)get_max_steps(text));
    *searcher = (struct regexp_searcher){
        .context = searcher->context, .data = searcher->data, .max_steps = (size_t)budget.remaining / WORK_PER_STEP};
    int result = run_match(searcher, regexp, text, nullptr);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT) {
        /* Each repetition of a group needs stack. Few searches need a large stack, so it is freed after use. */
        pcre2_jit_stack *stack = pcre2_jit_stack_create(BACKTRACKING_MEMORY, BACKTRACKING_MEMORY, nullptr);
        result = run_match(searcher, regexp, text, stack);
        pcre2_jit_stack_free(stack);
    }
    *is_found = result >= 0;
    budget.remaining -= WORK_PER_STEP * (int64_t)searcher->steps;
    return (work_budget_close(&budget) && result >= PCRE2_ERROR_NOMATCH) ||
           error_set(error, "the regular expression took too much work on this text; anchor it, and avoid repeats "
                            "within repeats");
}
