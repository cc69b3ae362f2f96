/* big_integers.h: Preserves integers too large for JavaScript through a script. Each gets a placeholder, the nearest
 * unused double in the same order, whose digits are replaced by the original's in the output. So the script sees an
 * ordinary number, which survives concatenation and JSON.stringify. A zeroed table is empty. */
#pragma once

#include <duktape.h>

#include "common/lib/base/arena.h"
#include "common/lib/base/buffer.h"
#include "common/lib/base/map.h"
#include "common/lib/base/vector.h"

struct big_integers {
    struct map by_digits;
    struct map by_printed; /* also has the input's other long digit runs, which no placeholder may equal */
    VECTOR(struct span) found;
    struct arena arena;
};

/* Leaves an empty table. */
void big_integers_free(struct big_integers *integers);

/* Both return the input if it is unchanged, or else the contents of `scratch`. big_integers_replace may throw. */
struct span big_integers_replace(struct big_integers *integers, duk_context *context, struct span json,
                                 struct buffer *scratch);
struct span big_integers_restore(const struct big_integers *integers, struct span text, struct buffer *scratch);
