/* native_functions.h: the native functions that a script can call. All of these may throw. */
#pragma once

#include "common/core/script/run_context.h"

/* Defines console and Math.random. Deletes the Duktape object, whose finalizers and coroutines are not part of ES5. */
void native_functions_define(duk_context *context);
/* Defines webGet, webPost, webPut, webPatch, webDelete and ctf_get. */
void native_functions_define_calls(duk_context *context);
/* Replaces the top value with a readable string. */
void native_functions_describe_value(duk_context *context);
