/* variables.h: the $ variables of a script. All of these may throw. */
#pragma once

#include "common/core/script/pool.h"
#include "common/core/script/run_context.h"

/* Sets their initial values. $inmessage, $inheader and $event are built on first read. */
void variables_define(duk_context *context);
/* Called just before and just after the program runs, respectively. */
void variables_prepare(duk_context *context);
void variables_collect(duk_context *context, struct script_result *result);
