/* program.h: a compiled script, as the pool and its children see it. */
#pragma once

#include "common/core/script/script.h"

/* The file name of all compiled code. It distinguishes a script's lines from those of code passed to eval. */
#define PROGRAM_FILE "script"

struct script_program {
    struct span init, main; /* Duktape bytecode; `init` may be empty */
    bool calls_out;
    bool fills_message; /* it sets members of $outmessage, and never $outmessage itself */
};

const struct script_program *script_get_program(const struct script *script);
/* Prefixes `error` with "line 3 of NAME" for that `line` of the bytecode, or with the script's name if `line` is 0. */
void script_add_error_location(const struct script *script, size_t line, struct error *error);
