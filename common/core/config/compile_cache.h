/* compile_cache.h: Compiled filters and scripts, shared by all live models of one configuration file. Each registration
 * builds a new model, which therefore compiles only what changed. A zeroed cache is valid and empty. */
#pragma once

#include "common/core/script/script.h"
#include "common/lib/base/buffer.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/map.h"
#include "common/lib/base/vector.h"

struct compile_cache {
    struct map entries;
};

enum language { LANGUAGE_FILTER, LANGUAGE_KEY, LANGUAGE_GRID_FILTER, LANGUAGE_SCRIPT };

struct compile_input {
    enum language language;
    const char *text;
    /* The remaining members apply only to scripts. */
    const char *name;
    const struct script_library *library;
    struct sha256 library_digest; /* changes whenever an included script does */
};

typedef VECTOR(struct compile_cache_entry *) compile_cache_references;

/* Returns the struct filter or struct script, or NULL on error. Appends a reference to `references`; the result is
 * valid until compile_cache_release. */
[[nodiscard]] const void *compile_cache_acquire(struct compile_cache *cache, compile_cache_references *references,
                                                const struct compile_input *source, struct error *error);
/* Also frees the vector. */
void compile_cache_release(struct compile_cache *cache, compile_cache_references *references);
/* All references must have been released. */
void compile_cache_free(struct compile_cache *cache);
