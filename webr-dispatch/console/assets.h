/* assets.h: this directory's HTML, CSS and JavaScript, which mk/console.mk embeds in the program. */
#pragma once

#include "common/lib/base/span.h"

/* Returns the file's contents, or SPAN_ABSENT. */
struct span assets_find_file(const char *name);
