/* script.h: a user's ES5 script, checked and ready to be run by a pool. */
#pragma once

#include "common/lib/base/error.h"
#include "common/lib/base/span.h"

struct script;

struct script_library {
    /* The source of a stored script, for $include$NAME; or absent. */
    struct span (*find)(void *context, struct span name);
    void *context;
    struct span init; /* runs before every script; may be absent */
};

/* Resolves includes and checks syntax only. Errors give the line in `source`, and `name`. `library` may be NULL. */
[[nodiscard]] struct script *script_compile(const char *name, struct span source, const struct script_library *library,
                                            struct error *error);
/* Accepts NULL. */
void script_destroy(struct script *script);

/* False if the script never names webGet or another call function. Such a script does not get those functions, so it
 * has no side effects and can be run in advance. */
bool script_calls_out(const struct script *script);
/* Whether the script makes calls and has `endpoint` as a string literal, including in its includes and the init script.
 * A computed name is not detected. */
bool script_references_endpoint(const struct script *script, const char *endpoint);
