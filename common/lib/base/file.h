/* file.h: Operations on whole files and directories. Error messages include the path. */
#pragma once

#include "common/lib/base/buffer.h"
#include "common/lib/base/error.h"

/* Appends the file to `out`. A file larger than `limit` is an error, and a missing one ERROR_NOT_FOUND. */
[[nodiscard]] bool file_read(const char *path, size_t limit, struct buffer *out, struct error *error);
/* Replaces the file durably and atomically, with mode 0600. */
[[nodiscard]] bool file_replace(const char *path, struct span contents, struct error *error);
/* Like file_replace, with the contents of the open file `source`. */
[[nodiscard]] bool file_copy(const char *path, int source, struct error *error);
/* Creates the directory and its parents, with mode 0700. */
[[nodiscard]] bool file_create_directory(const char *path, struct error *error);
/* Locks the file and returns its descriptor, or -1. Closing the descriptor or exiting releases the lock. */
[[nodiscard]] int file_lock(const char *path, struct error *error);
