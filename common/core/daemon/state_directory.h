/* state_directory.h: A daemon's locked directory under state_dir, and its recovery if deleted or moved in use. */
#pragma once

#include "common/lib/base/error.h"

struct state_directory;

/* Creates and locks `path`. */
[[nodiscard]] struct state_directory *state_directory_open(const char *path, struct error *error);
/* Accepts NULL. */
void state_directory_close(struct state_directory *directory);

/* Whether the path no longer leads to the lock file that this process holds. */
bool state_directory_is_detached(const struct state_directory *directory);
/* The path (caller frees) of an open but deleted `.db` file, or NULL. Searches only if the directory has changed. */
char *state_directory_find_deleted_database(struct state_directory *directory);
/* Creates and locks the path again. */
[[nodiscard]] bool state_directory_recreate(struct state_directory *directory, struct error *error);

/* Duplicates the process's open descriptors in the directory, because a deleted file exists only while open. */
void state_directory_retain_files(struct state_directory *directory);
/* Copies the retained files back to their paths, without overwriting. Call after their users have closed them. */
[[nodiscard]] bool state_directory_restore_files(struct state_directory *directory, struct error *error);
