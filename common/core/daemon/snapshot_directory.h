/* snapshot_directory.h: The state subdirectory in which webr-dispatch writes its part of a backup for webrctl. */
#pragma once

#include "common/lib/base/error.h"

#define SNAPSHOT_DIRECTORY "snapshot"

/* Removes `path` and all below it, without following links. A path that does not exist is no error. */
[[nodiscard]] bool directory_remove_tree(const char *path, struct error *error);
