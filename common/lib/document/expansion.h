/* expansion.h: Expands ${NAME}, ${file:PATH} and paths in a configuration file. Errors never quote expanded values. */
#pragma once

#include "common/lib/base/buffer.h"
#include "common/lib/base/error.h"

/* Appends `text`, expanding ${...} and replacing $${ by ${. A file's BOM and surrounding white space are removed. An
 * unset or empty value is an error. With `is_url`, URL delimiters in a user or password are percent-encoded. */
[[nodiscard]] bool expansion_add(struct buffer *out, const char *text, const char *directory, bool is_url,
                                 struct error *error);
/* Appends the absolute path. ~ is the home directory, and a relative path is resolved against `directory`. */
[[nodiscard]] bool expansion_add_path(struct buffer *out, const char *path, const char *directory, struct error *error);
