/* database_reader.h: reads an SQLite file that another connection may be writing, without migrating or changing it. */
#pragma once

#include <stdint.h>

#include "common/lib/base/error.h"

/* Copies one committed state of `path` to the new or empty file `copy_path`, and checks the copy's structure. */
[[nodiscard]] bool database_copy(const char *path, const char *copy_path, struct error *error);
/* As database_copy, for a file that another process, never this one, may hold in exclusive locking mode. */
[[nodiscard]] bool database_copy_unlocked(const char *path, const char *copy_path, struct error *error);
/* Runs a query that returns one row of `count` integers. NULL reads as 0. */
[[nodiscard]] bool database_read_integers(const char *path, const char *sql, int64_t *values, int count,
                                          struct error *error);
